package hbl

import (
	"errors"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"ibstress/hbl/internal/driver"
	"ibstress/internal/human"
)

// The reasons for which Open commonly fails. Test for them with errors.Is.
var (
	ErrNoLibrary  = driver.ErrNoLibrary
	ErrNoDevice   = errors.New("no device")
	ErrBusy       = errors.New("device busy")
	ErrPermission = errors.New("no permission")
)

// CallError is a call that failed. It unwraps to its errno.
type CallError struct {
	// Step is the name that the call has in a result, such as qp-init.
	Step string
	// Where is the device, and the port if the call has one.
	Where string
	Errno syscall.Errno
	// Live is how many objects of the step's kind the port held then.
	Live int64
	noun string
}

func (e *CallError) Error() string {
	text := fmt.Sprintf("%s on %s: %s", e.Step, e.Where, errnoName(e.Errno))
	if e.noun != "" {
		text += ", with " + human.Plural(e.Live, e.noun) + " alive"
	}
	if e.Errno == unix.ENOMEM && e.Step == stepNames[qpRTS] {
		text += "; a QP in RTS may need memory mappings, which vm.max_map_count limits"
	}
	return text
}

func (e *CallError) Unwrap() error { return e.Errno }

// failed returns the error of a call outside the cycles; nil for errno 0.
func failed(call, where string, errno syscall.Errno) error {
	if errno == 0 {
		return nil
	}
	return &CallError{Step: call, Where: where, Errno: errno}
}

func errnoName(errno syscall.Errno) string {
	if errno == 0 {
		return "success"
	}
	if name := unix.ErrnoName(errno); name != "" {
		return fmt.Sprintf("%s (%v)", name, errno)
	}
	return errno.Error()
}

// contextError explains why a context could not be opened. libibverbs answers
// ENOENT when it may not open the node and has then tried another path in vain.
func contextError(name string, errno syscall.Errno) error {
	devices, _ := Devices() // without the list, errno has to do
	for _, d := range devices {
		if d.Name == name && errno == unix.ENOENT && unix.Access(d.Node, unix.R_OK|unix.W_OK) == unix.EACCES {
			return openError(d.Node, unix.EACCES)
		}
	}
	return openError(name, errno)
}

// openError explains why a node or a context could not be opened.
func openError(what string, errno syscall.Errno) error {
	switch errno {
	case unix.EBUSY:
		return fmt.Errorf("%w: open %s: %w. A Gaudi serves one process at a time: "+
			"wait for its job to end, or choose another with -C", ErrBusy, what, errno)
	case unix.EAGAIN:
		return fmt.Errorf("%w: open %s: %w. A Gaudi resets after each use: try again shortly", ErrBusy, what, errno)
	case unix.EACCES:
		return fmt.Errorf("%w: open %s: %w. Ask for read and write access to the device's nodes",
			ErrPermission, what, errno)
	case unix.EPERM:
		return fmt.Errorf("%w: open %s: %w. Either a container withholds the node "+
			"or the driver has disabled the device: see dmesg", ErrPermission, what, errno)
	case unix.ENOENT, unix.ENODEV, unix.ENXIO:
		return fmt.Errorf("%w: open %s: %w", ErrNoDevice, what, errno)
	}
	return fmt.Errorf("open %s: %s", what, errnoName(errno))
}
