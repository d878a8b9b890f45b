package hbl

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

var errOneContext = errors.New("a Gaudi has one context, which that cycle closes")

// reopens reports whether a load needs the session's own contexts out of its way.
func (s *Session) reopens(ops []Op) bool { return !s.options.Generic && slices.Contains(ops, Context) }

// admit makes room for a load beside those that are running, until leave.
func (s *Session) admit(ctx context.Context, c *Config) (leave func() error, err error) {
	if s.reopens(c.Ops) {
		if !s.using.TryLock() {
			return nil, errors.Join(errors.New("another load is running"), errOneContext)
		}
		leave = func() error {
			defer s.using.Unlock()
			return s.reopen()
		}
		if err := s.closeContexts(ctx); err != nil {
			return nil, errors.Join(err, leave())
		}
		return leave, nil
	}
	if !s.using.TryRLock() {
		return nil, errors.Join(errors.New("a load of --ops context is running"), errOneContext)
	}
	need := int64(s.mappingsFor(c))
	leave = func() error {
		s.promised.Add(-need)
		s.using.RUnlock()
		return nil
	}
	if err := s.checkMappings(int(s.promised.Add(need))); err != nil {
		return nil, errors.Join(err, leave())
	}
	return leave, nil
}

// closeContexts keeps the accel nodes open, so that no card resets. Closing a
// context frees its QPs, so those that have leaked are counted first.
func (s *Session) closeContexts(ctx context.Context) error {
	calls, unlock := s.thread()
	defer unlock()
	for _, b := range s.awaitRelease(calls, s.ports, func() bool { return ctx.Err() != nil }) {
		if ctx.Err() == nil {
			b.port.leaked += b.left
		}
	}
	openLock.Lock()
	defer openLock.Unlock()
	var errs []error
	for _, d := range s.devices {
		errs = append(errs, d.closeContext(calls))
	}
	return errors.Join(errs...)
}

// reopen undoes closeContexts. A device that does not open again leaves the session.
func (s *Session) reopen() error {
	calls, unlock := s.thread()
	defer unlock()
	openLock.Lock()
	defer openLock.Unlock()
	var errs []error
	for _, d := range s.devices {
		if len(d.ports) == 0 {
			continue
		}
		err := s.openContext(calls, d, func() error {
			for _, p := range d.ports {
				if err := s.openPort(calls, p); err != nil && !errors.Is(err, unix.ENODEV) {
					return err
				}
			}
			return nil
		})
		if err != nil {
			errs, d.ports = append(errs, err), nil
			s.ports = slices.DeleteFunc(s.ports, func(p *port) bool { return p.device == d })
		}
	}
	return errors.Join(errs...)
}
