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
	name, firmware string
	handle         driver.Handle // in the library's list
	accel          int           // -1 if it is not open
	context, pd    driver.Handle
	attr           driver.DeviceAttr
	caps           driver.DeviceCaps
	ports          []*port
	// stuck is set once a destroy has failed: what that object uses stays busy
	// until the context is closed.
	stuck atomic.Bool
}

type port struct {
	*device
	address driver.Address
	limits  driver.PortLimits // as they were at the start
	setUp   time.Duration
	// noGID says why the port's QPs cannot go to RTR, if so.
	noGID error
	// undestroyed counts the live QPs whose destroy failed, and leaked those that an earlier context never released.
	undestroyed atomic.Int64
	leaked      int64
	// live counts the objects that we hold, without qpCQ.
	live [opCount]atomic.Int64

	mu sync.Mutex // guards qpCQ
	// qpCQ is the CQ of the port's QPs. It is made when first needed and then
	// kept, since a destroyed QP may hold its CQ's number for seconds.
	qpCQ driver.Handle
}

func (p *port) String() string { return fmt.Sprintf("%s port %d", p.name, p.address.Port) }

// openDevice adds a device to the session at once, so that close finds whatever was opened of it.
func (s *Session) openDevice(ctx context.Context, calls driver.Calls, listed driver.Device) error {
	d := &device{name: listed.Name, handle: listed.Handle, accel: -1}
	s.devices = append(s.devices, d)
	if !s.options.Generic {
		if err := s.openAccel(ctx, d); err != nil {
			return err
		}
	}
	return s.openContext(calls, d, func() error { return s.openPorts(calls, d) })
}

func (s *Session) openContext(calls driver.Calls, d *device, openPorts func() error) error {
	var errno driver.Errno
	d.context, errno = calls.Open(d.handle, d.accel)
	if errno != 0 {
		return contextError(d.name, errno)
	}
	err := failed(stepNames[deviceQuery], d.name, calls.QueryDevice(d.context, &d.attr))
	if err == nil && !s.options.Generic {
		err = failed(stepNames[deviceQueryCaps], d.name, calls.QueryCaps(d.context, &d.caps))
	}
	if err == nil {
		err = openPorts()
	}
	if err != nil {
		return err
	}
	// Gaudi's library leaves the query's field empty.
	d.firmware = cmp.Or(unix.ByteSliceToString(d.attr.Firmware[:]), s.library.Firmware(d.name))
	d.pd, errno = calls.AllocPD(d.context)
	return failed("pd-alloc", d.name, errno)
}

// longestReset is how long to wait for a Gaudi that its last user has left resetting.
const longestReset = time.Minute

// openAccel opens the node with the device's own number, and waits out a reset.
func (s *Session) openAccel(ctx context.Context, d *device) error {
	path := cmp.Or(s.options.Accel, DefaultAccel)
	if info, err := os.Stat(path); path == DefaultAccel || err == nil && info.IsDir() {
		path = accelIn(path, d.name)
		if path == "" {
			return fmt.Errorf("%w: the name %s does not tell its accel node: give that with --accel",
				ErrNoDevice, d.name)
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
			return fmt.Errorf("%w: %s has no port %d: it has %s, from 1",
				ErrNoDevice, d.name, number, human.Plural(int(d.attr.Ports), "port"))
		}
	}
	var down []string
	internal := 0
	for number := 1; number <= int(d.attr.Ports); number++ {
		if len(wanted) > 0 && !slices.Contains(wanted, number) {
			continue
		}
		p := &port{device: d, address: driver.Address{Port: uint8(number), GIDIndex: s.options.GIDIndex}}
		switch err := s.openPort(calls, p); {
		case err == nil:
			d.ports = append(d.ports, p)
			if p.address.GIDIndex != s.options.GIDIndex {
				internal++
			}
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
		s.warnf("%s: left out the ports that are down: %s", d.name, strings.Join(down, ", "))
	}
	if internal > 0 {
		s.warnf("%s: --gid-index %d is for external ports; index 0, their only one, is used on %s",
			d.name, s.options.GIDIndex, human.Plural(internal, "internal port"))
	}
	if most := int(d.ports[0].limits.MaxQP); most > 0 && s.options.WorkQueues > most {
		s.warnf("%s: a port holds %s, however many work queues it has above %s",
			d.name, human.Plural(most-1, "QP"), human.Count(most))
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
	if s.options.Generic {
		p.address.LID = attr.LID
		p.findGID(calls, attr.GIDs)
		return nil
	}
	if attr.GIDs == 1 { // an internal port, which uses no address
		p.address.GIDIndex = 0
	}
	p.findGID(calls, attr.GIDs)
	start := time.Now()
	if errno := s.setPort(calls, p.context, p); errno != 0 {
		return failed(stepNames[portSetup], p.String(), errno)
	}
	p.setUp = max(p.setUp, time.Since(start))
	return failed(stepNames[portQueryLimits], p.String(), calls.QueryLimits(p.context, number, &p.limits))
}

func (s *Session) setPort(calls driver.Calls, context driver.Handle, p *port) driver.Errno {
	return calls.SetPort(context, p.address.Port, uint32(s.options.WorkQueues), uint32(s.options.WorkQueueEntries))
}

// findGID reads the GID from a table of the given length. Only RTR needs it, and only without a LID.
func (p *port) findGID(calls driver.Calls, length int32) {
	at := &p.address
	errno := calls.QueryGID(p.context, at.Port, at.GIDIndex, &at.GID)
	p.noGID = nil
	switch {
	case at.LID != 0 || at.GIDIndex == 0:
	case length > 0 && int32(at.GIDIndex) >= length:
		p.noGID = fmt.Errorf("--gid-index %d: the GIDs of %s end at index %d", at.GIDIndex, p, length-1)
	case errno != unix.ENOSYS && at.GID == [16]byte{}:
		p.noGID = fmt.Errorf("--gid-index %d: %s has no GID there; "+
			"give its interface an address, or choose a port with -P", at.GIDIndex, p)
	}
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

// close goes from the inside out. The accel node is last: closing it while it
// is in use forces a hard reset.
func (d *device) close(library driver.Library, calls driver.Calls) error {
	err := d.closeContext(calls)
	if d.accel >= 0 {
		err = errors.Join(err, failed("accel-close", d.name, library.CloseAccel(d.accel)))
	}
	return err
}

// closeContext also frees the objects that could not be destroyed.
func (d *device) closeContext(calls driver.Calls) error {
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
		p.qpCQ, p.live = 0, [opCount]atomic.Int64{}
		p.undestroyed.Store(0)
	}
	if d.pd != 0 {
		note("pd-dealloc", d.name, calls.DeallocPD(d.pd))
	}
	if d.context != 0 {
		note(stepNames[contextClose], d.name, calls.Close(d.context))
	}
	d.pd, d.context = 0, 0
	d.stuck.Store(false)
	return errors.Join(errs...)
}
