// Package driver says what the loads need of a verbs library, so that the real
// one and the fake can stand in for each other.
package driver

import (
	"errors"
	"syscall"
	"time"
)

// Errno is the outcome of a call; 0 is success.
type Errno = syscall.Errno

// Handle names a context or one of its objects. 0 is none.
type Handle uintptr

// ErrNoLibrary says that no usable library could be loaded.
var ErrNoLibrary = errors.New("no verbs library")

// Info describes a loaded library.
type Info struct {
	Path string
	// Prefix begins the names of the generic verbs: ibv_ or hlibv_.
	Prefix string
	// Encap says that the library has the two encapsulation functions.
	Encap bool
}

// Library is a verbs library, either Gaudi's (direct) or libibverbs (generic).
type Library interface {
	Info() Info
	// Thread returns the calls for a goroutine that is locked to its thread, for as long as it is.
	Thread() Calls
	// OpenAccel opens a Gaudi's accel node, and CloseAccel closes it.
	OpenAccel(path string) (fd int, errno Errno)
	CloseAccel(fd int) Errno

	// Firmware returns the version that a device's driver publishes outside the verbs, or "".
	Firmware(device string) string
	// DrainTime is how long the driver holds a destroyed QP that reached RTS; 0 if it does not say.
	DrainTime() time.Duration
	// Mappings counts the process's memory mappings, and gives vm.max_map_count; 0 if that is not known.
	Mappings() (used, limit int)
}

// Device is an entry of a library's list. Its handle lasts as long as the list.
type Device struct {
	Name   string
	Handle Handle
}

// The memory mappings that a Gaudi's library holds for each object. A QP has them from RTS on.
const (
	CQMappings           = 3
	CongestionCQMappings = 2
	QPMappings           = 2
	FIFOMappings         = 2
)

// Calls are a library's functions. Apart from Devices, each makes
// exactly one call and allocates nothing. A generic library has only those that
// are not marked direct, and ignores ports and types of CQs.
type Calls interface {
	// Devices lists the devices that Open can open, until FreeDevices.
	Devices() (list Handle, _ []Device, _ Errno)
	FreeDevices(list Handle)
	Open(device Handle, accel int) (Handle, Errno)
	Close(context Handle) Errno

	// Nothing calls a function that returns at once.
	Nothing()
	// Raw returns the buffer that the last query filled, or nil if there is no such thing.
	Raw() []byte

	QueryDevice(context Handle, into *DeviceAttr) Errno
	QueryCaps(context Handle, into *DeviceCaps) Errno // direct
	QueryPort(context Handle, port uint8, into *PortAttr) Errno
	QueryLimits(context Handle, port uint8, into *PortLimits) Errno // direct
	QueryGID(context Handle, port, index uint8, into *[16]byte) Errno
	SetPort(context Handle, port uint8, workQueues, entries uint32) Errno // direct

	AllocPD(context Handle) (Handle, Errno)
	DeallocPD(pd Handle) Errno

	CreateCQ(context Handle, port uint8, entries int, kind CQType) (Handle, Errno)
	QueryCQ(cq Handle, into *CQInfo) Errno // direct
	DestroyCQ(cq Handle) Errno

	CreateQP(pd, cq Handle, sends uint32) (Handle, Errno)
	// ModifyQP moves a QP one state on, and connects it to itself on the way.
	// A direct library needs the QP's number for that, from QueryQPInfo. A Gaudi
	// that fails RTR or RTS leaves the QP in Reset, without its number.
	ModifyQP(qp Handle, to QPState, at *Address, number uint32) Errno
	QueryQP(qp Handle, into *QPState) Errno
	QueryQPInfo(qp Handle, into *QPInfo) Errno // direct
	DestroyQP(qp Handle) Errno

	CreateFIFO(context Handle, port uint8) (Handle, Errno)  // direct
	DestroyFIFO(fifo Handle) Errno                          // direct
	CreateEncap(context Handle, port uint8) (Handle, Errno) // direct
	DestroyEncap(encap Handle) Errno                        // direct
}

// Address is a local port, as the destination of a QP.
type Address struct {
	Port, GIDIndex uint8
	// LID is 0 where the GID is the address.
	LID uint16
	GID [16]byte
}
