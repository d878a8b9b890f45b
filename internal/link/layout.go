package link

import (
	"structs"
	"sync/atomic"
	"unsafe"

	"ibstress/internal/fabric"
	"ibstress/mad"
	"ibstress/ring"
)

// These are the constants and structures of c/link.h.
const (
	chunk        = 1 << 16
	chunks       = 1 << 13
	sessionSize  = (1 + 2*chunks) * chunk
	sessionMagic = 0x1b5a0002
)

// head is the kernel's struct ib_user_mad. Its arrays are big-endian.
type head struct {
	_                                         structs.HostLayout
	agent, status, timeoutMS, retries, length uint32
	qpn, qkey                                 [4]byte
	lid                                       [2]byte
	sl, pathBits                              uint8
	hasGRH, gidIndex, hopLimit, trafficClass  uint8
	gid                                       mad.GID
	flowLabel                                 [4]byte
	pkeyIndex, _                              uint16
	// ticket is ours, in bytes that the kernel reserves: the record's place in the queue of an SA.
	ticket uint32
}

// record is a ring.Frame, with its header spelled out.
type record struct {
	_ structs.HostLayout
	head
	mad ring.MAD
}

func recordIn(frame *ring.Frame) *record { return (*record)(unsafe.Pointer(frame)) }

type sharedQueue struct {
	_       structs.HostLayout
	written atomic.Uint64
	_       [56]byte
	read    atomic.Uint64
	_       [56]byte
	asleep  atomic.Uint32
	_       [60]byte
	chunks  [chunks]uint16
}

// sharedSession begins a session's memory. The process that has made it writes to up, and reads from down.
type sharedSession struct {
	_              structs.HostLayout
	magic, _       uint32
	droppedReplies atomic.Uint64
	_              [48]byte
	up, down       sharedQueue
}

// inbox is a port's entry on the board.
type inbox struct {
	_ structs.HostLayout
	// program is the one that is the SA there, or 0.
	program atomic.Uint32
	// arrived is the next ticket, and taken the first that the SA has not read.
	arrived atomic.Uint32
	_       [56]byte
	taken   atomic.Uint32
	_       [60]byte
}

func (b *inbox) unread() int { return max(int(int32(b.arrived.Load()-b.taken.Load())), 0) }

// admit returns the first ticket of as many of n MADs as the queue has room for.
func (b *inbox) admit(n int) (ticket uint32, admitted int) {
	admitted = max(min(n, MaxUnread-b.unread()), 0)
	return b.arrived.Add(uint32(admitted)) - uint32(admitted), admitted
}

type callKind uint32

const (
	callDescribe callKind = iota + 1
	callOpen
	callRegister
	callUnregister
)

type call struct {
	_              structs.HostLayout
	magic          uint32
	kind           callKind
	program, agent uint32
	methods        [2]uint64
	// port is 0 for the host's first with a cable.
	port, class, classVersion, rmppVersion uint8
	host                                   [220]byte
}

type answer struct {
	_     structs.HostLayout
	errno int32
	// id is the number of a program or of an agent.
	id      uint32
	port    fabric.PortID
	adapter fabric.Adapter
}

// Offsets in a MAD, and bits there.
const (
	madClass        = 1
	madClassVersion = 2
	madMethod       = 3
	madStatus       = 4
	madTID          = 8
	madReserved     = 18
	madHeaderSize   = 24

	rmppVersion, rmppType, rmppFlags, rmppSegment, rmppPayload = 24, 25, 26, 28, 32
	rmppHeadersSize                                            = 36
	rmppActive, rmppFirst, rmppLast                            = 1, 2, 4
)
