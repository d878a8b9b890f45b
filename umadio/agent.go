package umadio

import (
	"encoding/binary"
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"ibstress/mad"
)

// Methods is a set of MAD methods: bit n stands for method n.
type Methods [2]uint64

// MethodSet returns the set of the methods given, which are below 128.
func MethodSet(methods ...uint8) Methods {
	var set Methods
	for _, m := range methods {
		set[m/64] |= 1 << (m % 64)
	}
	return set
}

// Agent describes a user of the port's management queue pairs.
type Agent struct {
	Class        uint8
	ClassVersion uint8
	// Methods are the requests that it receives. Replies need none.
	Methods Methods
	// OUI is the vendor of a class from 0x30 to 0x4f.
	OUI uint32
	// RMPPVersion 1 has the kernel split and join long messages.
	RMPPVersion uint8
}

// queuePair returns the one that carries a class.
func queuePair(class uint8) uint8 {
	if class == mad.ClassSMP || class == mad.ClassDirectedSMP {
		return 0
	}
	return 1
}

// AgentID names an agent of one File.
type AgentID uint32

// Register registers an agent with REGISTER_AGENT2, or with REGISTER_AGENT on a
// kernel that lacks the former.
func (f *File) Register(a Agent) (AgentID, error) {
	id, err := f.RegisterNew(a)
	if errors.Is(err, unix.ENOTTY) || errors.Is(err, unix.EINVAL) {
		return f.RegisterOld(a)
	}
	return id, err
}

// RegisterNew registers an agent with REGISTER_AGENT2.
func (f *File) RegisterNew(a Agent) (AgentID, error) {
	r := registerRequest2{
		qpn: uint32(queuePair(a.Class)), class: a.Class, classVersion: a.ClassVersion,
		methods: a.Methods, oui: a.OUI, rmppVersion: a.RMPPVersion,
	}
	if errno := f.ioctl(f.fd, ioctlRegister2, unsafe.Pointer(&r)); errno != 0 {
		return 0, f.fail(fmt.Sprintf("register class %#02x with REGISTER_AGENT2", a.Class), errno)
	}
	return AgentID(r.id), nil
}

// RegisterOld registers an agent with REGISTER_AGENT.
func (f *File) RegisterOld(a Agent) (AgentID, error) {
	r := registerRequest{
		qpn: queuePair(a.Class), class: a.Class, classVersion: a.ClassVersion, rmppVersion: a.RMPPVersion,
		oui: [3]byte{byte(a.OUI >> 16), byte(a.OUI >> 8), byte(a.OUI)},
	}
	binary.NativeEndian.PutUint64(r.methods[:], a.Methods[0])
	binary.NativeEndian.PutUint64(r.methods[8:], a.Methods[1])
	errno := unix.EINVAL
	if a.OUI < 1<<24 { // the request has no room for more
		errno = f.ioctl(f.fd, ioctlRegister, unsafe.Pointer(&r))
	}
	if errno != 0 {
		return 0, f.fail(fmt.Sprintf("register class %#02x with REGISTER_AGENT", a.Class), errno)
	}
	return AgentID(r.id), nil
}

// Unregister removes an agent. Its pending requests end without a record.
func (f *File) Unregister(id AgentID) error {
	if errno := f.ioctl(f.fd, ioctlUnregister, unsafe.Pointer(&id)); errno != 0 {
		return f.fail("unregister an agent", errno)
	}
	return nil
}

// RefuseNew makes REGISTER_AGENT2 fail on this file as it does on a kernel that
// lacks it, so that the fall-back of Register can be tried on any kernel.
func (f *File) RefuseNew() {
	next := f.ioctl
	f.ioctl = func(fd int, request uintptr, arg unsafe.Pointer) unix.Errno {
		if request == ioctlRegister2 {
			return unix.ENOTTY
		}
		return next(fd, request, arg)
	}
}

func ioctl(fd int, request uintptr, arg unsafe.Pointer) unix.Errno {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(arg))
	return errno
}
