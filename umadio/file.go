package umadio

import (
	"errors"
	"fmt"
	"math"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"ibstress/ring"
)

// File is an open umad device. It moves one MAD at a time, for one goroutine.
type File struct {
	port    Port
	fd      int
	ioctl   func(fd int, request uintptr, arg unsafe.Pointer) unix.Errno
	in, out []byte
}

// Open opens the port's umad device.
func (p Port) Open() (*File, error) {
	fd, err := unix.Open(p.Node, unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	switch {
	case errors.Is(err, unix.EACCES):
		return nil, fmt.Errorf("%w to open %s for %s", ErrPermission, p.Node, p)
	case errors.Is(err, unix.EPERM):
		return nil, fmt.Errorf("%w to open %s: %s is outside this container or network namespace", ErrPermission, p.Node, p)
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENXIO), errors.Is(err, unix.ENODEV):
		return nil, fmt.Errorf("%w: open %s for %s: %w", ErrNoDevice, p.Node, p, err)
	case err != nil:
		return nil, fmt.Errorf("open %s: %w", p.Node, err)
	}
	f := &File{port: p, fd: fd, ioctl: ioctl}
	// This selects the 64-byte header, and works only before the first registration.
	if errno := f.ioctl(fd, ioctlEnablePKey, nil); errno != 0 {
		return nil, errors.Join(f.fail("enable P_Key indexes", errno), f.Close())
	}
	return f, nil
}

// CheckAccess returns the error that Open would.
func (p Port) CheckAccess() error {
	f, err := p.Open()
	if err != nil {
		return err
	}
	return f.Close()
}

// Close closes the device, and so unregisters its agents.
func (f *File) Close() error {
	fd := f.fd
	f.fd = -1
	return unix.Close(fd)
}

// fail names a failed call, or the removal of the device if that is its cause.
func (f *File) fail(what string, err error) error {
	if errors.Is(err, unix.EIO) || errors.Is(err, unix.EPIPE) || f.port.gone() {
		return fmt.Errorf("%s: %w", f.port, ErrRemoved)
	}
	return fmt.Errorf("%s: %s: %w", f.port, what, err)
}

// Message is one MAD, or all of a message that RMPP carries in several.
type Message struct {
	Agent AgentID
	Route Route
	// Timeout is how long a request waits for its reply; 0 means that none is wanted.
	Timeout time.Duration
	// Expired means that MAD is the start of a request whose Timeout has passed.
	Expired bool
	MAD     []byte
}

// Write sends a message.
func (f *File) Write(m Message) error {
	var head [ring.HeadSize]byte
	h := headerOf(&head)
	*h = m.Route.header()
	if len(m.MAD) > 1 { // else the kernel refuses it
		h.qpn[3] = queuePair(m.MAD[1])
	}
	h.id.set(uint32(m.Agent))
	h.timeoutMS.set(milliseconds(m.Timeout))
	f.out = append(append(f.out[:0], head[:]...), m.MAD...)
	if _, err := unix.Write(f.fd, f.out); err != nil {
		return f.fail("send", err)
	}
	return nil
}

// Read returns the next message, and whether one came within the time given.
// Its MAD is valid until the next Read.
func (f *File) Read(wait time.Duration) (Message, bool, error) {
	if f.in == nil {
		f.in = make([]byte, ring.FrameSize)
	}
	for deadline := time.Now().Add(wait); ; {
		n, err := unix.Read(f.fd, f.in)
		h := headerOf((*[ring.HeadSize]byte)(f.in))
		switch {
		case err == nil:
			return Message{Agent: AgentID(h.id.get()), Route: h.route(), Expired: h.status.get() != 0, MAD: f.in[ring.HeadSize:n]}, true, nil
		case errors.Is(err, unix.ENOSPC):
			f.in = make([]byte, h.length.get())
		case !errors.Is(err, unix.EAGAIN):
			return Message{}, false, f.fail("receive", err)
		case !time.Now().Before(deadline):
			return Message{}, false, nil
		default:
			if err := poll([]unix.PollFd{{Fd: int32(f.fd), Events: unix.POLLIN}}, time.Until(deadline)); err != nil {
				return Message{}, false, f.fail("wait", err)
			}
		}
	}
}

// milliseconds rounds up, because the kernel discards the reply to a request with a timeout of 0.
func milliseconds(d time.Duration) uint32 {
	return uint32(min((d+time.Millisecond-1)/time.Millisecond, math.MaxInt32))
}

// poll is engine.Poll for a goroutine that is no worker, and must leave its processor to others.
func poll(fds []unix.PollFd, d time.Duration) error {
	timeout := unix.NsecToTimespec(int64(max(d, 0)))
	if _, err := unix.Ppoll(fds, &timeout, nil); err != nil && !errors.Is(err, unix.EINTR) {
		return err
	}
	return nil
}
