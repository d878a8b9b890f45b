//go:build !noverbs && (amd64 || arm64)

package native

import (
	"structs"

	"ibstress/hbl/internal/driver"
)

// The structs here are the leading parts of C structs that the library reads.
// The C stub of the tests declares them again, with their offsets asserted.

const (
	portAdvanced = 1 // congestion-control CQs need it
	hostMemory   = 1

	reliableConnection = 2
	remoteWrite        = 2
	writeQueue         = 1
	mtu1024            = 3

	// The attributes that each transition of an RC QP requires.
	maskState = 0x1
	maskInit  = 0x39
	maskRTR   = 0x129181
	maskRTS   = 0x12e01

	// Gaudi2 takes no other encapsulation than UDP with a header of this size.
	encapUDP        = 2
	encapHeaderSize = 32
	vxlanPort       = 4789
)

// contextAttr is struct hbldv_ucontext_attr. No ports means all.
type contextAttr struct {
	_     structs.HostLayout
	_     uint64
	accel int32
}

// portSetup is struct hbldv_port_ex_attr, with the first of its five arrays of work queues.
type portSetup struct {
	_                       structs.HostLayout
	queues, entries, memory uint32
	_                       [68]byte
	caps                    uint64
	_                       [72]byte
	port                    uint32
}

// cqAttr is struct hbldv_cq_attr.
type cqAttr struct {
	_    structs.HostLayout
	port uint8
	kind driver.CQType
}

// qpInitAttr is struct ibv_qp_init_attr.
type qpInitAttr struct {
	_                                structs.HostLayout
	_                                uintptr
	sendCQ, recvCQ                   driver.Handle
	_                                uintptr
	sends, recvs, sendSGEs, recvSGEs uint32
	_                                uint32
	kind                             uint32
}

// qpAttr is struct ibv_qp_attr.
type qpAttr struct {
	_                                structs.HostLayout
	state                            driver.QPState
	_                                uint32
	mtu                              uint32
	_                                [16]byte
	peer, access                     uint32
	_                                [20]byte
	gid                              [16]byte
	_                                uint32
	gidIndex, hopLimit               uint8
	_                                uint16
	lid                              uint16
	_                                [3]byte
	global, pathPort                 uint8
	_                                [39]byte
	reads, peerReads                 uint8
	_                                uint8
	port, timeout, retries, rnrRetry uint8
}

// directQPAttr is struct hbldv_qp_attr.
type directQPAttr struct {
	_         structs.HostLayout
	_         [28]byte
	queueType uint32
	_         uint32
	priority  uint8
}

// qpHead is struct ibv_qp.
type qpHead struct {
	_      structs.HostLayout
	_      [52]byte
	number uint32
}

// fifoAttr is struct hbldv_usr_fifo_attr, for a doorbell FIFO of any number.
type fifoAttr struct {
	_    structs.HostLayout
	port uint32
}

// encapAttr is struct hbldv_encap_attr.
type encapAttr struct {
	_          structs.HostLayout
	header     uintptr
	headerSize uint32
	_          uint32
	port       uint32
	udpPort    uint16
	kind       uint32
}
