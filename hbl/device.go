package hbl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"ibstress/hbl/internal/driver"
	"ibstress/internal/human"
)

type device struct {
	name        string
	accel       int // -1 if it is not open
	context, pd driver.Handle
	attr        driver.DeviceAttr
	caps        driver.DeviceCaps
	ports       []*port
	// stuck is set once a destroy has failed: what that object uses stays busy
	// until the context is closed.
	stuck atomic.Bool
}

type port struct {
	*device
	address driver.Address
	limits  driver.PortLimits // as they were at the start
	setUp   time.Duration
	// live counts the objects that we hold, without qpCQ.
	live [opCount]atomic.Int64

	mu sync.Mutex // guards qpCQ
	// qpCQ is the CQ of the port's QPs. It is made when first needed and then
	// kept, since a destroyed QP may hold its CQ's place for seconds.
	qpCQ driver.Handle
}

func (p *port) String() string { return fmt.Sprintf("%s port %d", p.name, p.address.Port) }

// openDevice adds a device to the session at once, so that close finds whatever was opened of it.
func (s *Session) openDevice(ctx context.Context, calls driver.Calls, name string) error {
	d := &device{name: name, accel: -1}
	s.devices = append(s.devices, d)
	direct := !s.options.Generic
	if direct {
		if err := s.openAccel(ctx, d); err != nil {
			return err
		}
	}
	var errno driver.Errno
	if d.context, errno = calls.Open(name, d.accel); errno != 0 {
		return contextError(name, errno)
	}
	err := failed(stepNames[deviceQuery], name, calls.QueryDevice(d.context, &d.attr))
	if err == nil && direct {
		err = failed(stepNames[deviceQueryCaps], name, calls.QueryCaps(d.context, &d.caps))
	}
	if err == nil {
		err = s.openPorts(calls, d)
	}
	if err != nil {
		return err
	}
	d.pd, errno = calls.AllocPD(d.context)
	return failed("pd-alloc", name, errno)
}

// longestReset is how long to wait for a Gaudi that its last user has left resetting.
const longestReset = time.Minute

// openAccel opens the node with the device's own number, and waits out a reset.
func (s *Session) openAccel(ctx context.Context, d *device) error {
	path := cmp.Or(s.options.Accel, DefaultAccel)
	if info, err := os.Stat(path); path == DefaultAccel || err == nil && info.IsDir() {
		if path = accelIn(path, d.name); path == "" {
			return fmt.Errorf("%w: the name %s does not tell its accel node: give that with --accel", ErrNoDevice, d.name)
		}
	} else if len(s.devices) > 1 {
		return errors.New("each device has an accel node of its own: give --accel their folder")
	}
	for deadline := time.Now().Add(longestReset); ; time.Sleep(50 * time.Millisecond) {
		fd, errno := s.library.OpenAccel(path)
		switch {
		case errno == 0:
			d.accel = fd
			return nil
		case errno != unix.EAGAIN || time.Now().After(deadline):
			return openError(path, errno)
		case ctx.Err() != nil:
			return context.Cause(ctx)
		}
	}
}

// openPorts sets up the ports that were asked for, or else all that are active.
func (s *Session) openPorts(calls driver.Calls, d *device) error {
	wanted := s.options.Ports
	for _, number := range wanted {
		if number < 1 || number > int(d.attr.Ports) {
			return fmt.Errorf("%w: %s has no port %d: it has %s, from 1", ErrNoDevice, d.name, number, human.Plural(int(d.attr.Ports), "port"))
		}
	}
	var down []string
	for number := 1; number <= int(d.attr.Ports); number++ {
		if len(wanted) > 0 && !slices.Contains(wanted, number) {
			continue
		}
		p := &port{device: d, address: driver.Address{Port: uint8(number), GIDIndex: s.options.GIDIndex}}
		switch err := s.openPort(calls, p); {
		case err == nil:
			d.ports = append(d.ports, p)
		case !errors.Is(err, unix.ENODEV):
			return err
		case len(wanted) > 0:
			return fmt.Errorf("%w: %s is down", ErrNoDevice, p)
		default:
			down = append(down, fmt.Sprint(number))
		}
	}
	if len(d.ports) == 0 {
		return fmt.Errorf("%w: no port of %s is active", ErrNoDevice, d.name)
	}
	if len(down) > 0 {
		s.warnings = append(s.warnings, fmt.Sprintf("%s: left out the ports that are down: %s", d.name, strings.Join(down, ", ")))
	}
	s.ports = append(s.ports, d.ports...)
	return nil
}

// openPort returns ENODEV for a port that is down, as the driver does.
func (s *Session) openPort(calls driver.Calls, p *port) error {
	number := p.address.Port
	var attr driver.PortAttr
	if errno := calls.QueryPort(p.context, number, &attr); errno != 0 {
		return failed(stepNames[portQuery], p.String(), errno)
	}
	if attr.State != driver.PortActive {
		return unix.ENODEV
	}
	// Only RTR needs a GID, and then reports the lack of one itself.
	_ = calls.QueryGID(p.context, number, p.address.GIDIndex, &p.address.GID)
	if s.options.Generic {
		p.address.LID = attr.LID
		return nil
	}
	start := time.Now()
	if errno := calls.SetPort(p.context, number, uint32(s.options.WorkQueues)); errno != 0 {
		return failed("port-setup", p.String(), errno)
	}
	p.setUp = time.Since(start)
	return failed(stepNames[portQueryLimits], p.String(), calls.QueryLimits(p.context, number, &p.limits))
}

// sharedCQ returns the CQ that the port's QPs use, and makes it the first time.
func (p *port) sharedCQ(calls driver.Calls) (driver.Handle, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var errno driver.Errno
	if p.qpCQ == 0 {
		p.qpCQ, errno = calls.CreateCQ(p.context, p.address.Port, DefaultEntries, driver.ForWork)
	}
	return p.qpCQ, failed("cq-create (for the QPs)", p.String(), errno)
}

// alive counts the objects of a kind that the port holds for us.
func (p *port) alive(op Op) int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if op == CQ && p.qpCQ != 0 {
		return p.live[op].Load() + 1
	}
	return p.live[op].Load()
}

// settle waits until a Gaudi has released the QPs that we destroyed, and returns its count of QPs.
func (p *port) settle(calls driver.Calls, giveUp func() bool) (uint32, error) {
	for ; ; time.Sleep(time.Millisecond) {
		var now driver.PortLimits
		if errno := calls.QueryLimits(p.context, p.address.Port, &now); errno != 0 {
			return 0, failed(stepNames[portQueryLimits], p.String(), errno)
		}
		if int64(now.QPCount) <= int64(p.limits.QPCount)+p.live[QP].Load() || giveUp() {
			return now.QPCount, nil
		}
	}
}

// close goes from the inside out. The accel node is last: closing it while it
// is in use forces a hard reset.
func (d *device) close(library driver.Library, calls driver.Calls) error {
	var errs []error
	note := func(call, where string, errno driver.Errno) {
		if errno != unix.EBUSY || !d.stuck.Load() {
			errs = append(errs, failed(call, where, errno))
		}
	}
	for _, p := range d.ports {
		if p.qpCQ != 0 {
			note("cq-destroy (for the QPs)", p.String(), calls.DestroyCQ(p.qpCQ))
		}
	}
	if d.pd != 0 {
		note("pd-dealloc", d.name, calls.DeallocPD(d.pd))
	}
	if d.context != 0 {
		note("close", d.name, calls.Close(d.context))
	}
	if d.accel >= 0 {
		note("accel-close", d.name, library.CloseAccel(d.accel))
	}
	return errors.Join(errs...)
}
