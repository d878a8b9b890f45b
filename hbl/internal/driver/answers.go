package driver

import "structs"

// The structs here are the leading parts of C structs that queries fill. The C
// stub of the tests declares them again, with their offsets asserted.

// QPState is enum ibv_qp_state.
type QPState uint32

// The states that a QP passes through, in order.
const (
	Reset QPState = iota
	Init
	RTR
	RTS
)

// CQType is enum hbldv_cq_type.
type CQType uint32

// The types of CQ.
const (
	ForWork CQType = iota
	ForCongestion
)

const (
	// PortActive is the state of a usable port. On Gaudi it does not mean that the link is up.
	PortActive = 4
	// CapCongestion marks a device that has congestion-control CQs.
	CapCongestion = 1
	// EntrySize is the bytes of one entry of a Gaudi CQ.
	EntrySize = 16
	// HabanaVendor is the PCI vendor of every Gaudi.
	HabanaVendor = 0x1da3
)

// DeviceAttr is struct ibv_device_attr.
type DeviceAttr struct {
	_            structs.HostLayout
	Firmware     [64]byte
	_            [32]byte
	Vendor, Part uint32
	_            uint32
	MaxQP        int32
	MaxSends     int32
	_            [12]byte
	MaxCQs       int32
	MaxEntries   int32
	_            [91]byte
	Ports        uint8
}

// DeviceCaps is struct hbldv_device_attr. What follows Caps differs between
// releases in size and meaning, so we read none of it.
type DeviceCaps struct {
	_    structs.HostLayout
	Caps uint64
}

// PortAttr is struct ibv_port_attr.
type PortAttr struct {
	_     structs.HostLayout
	State uint32
	_     [8]byte
	GIDs  int32 // the length of its table; 1 on a Gaudi's internal port
	_     [18]byte
	LID   uint16
}

// PortLimits is struct hbldv_query_port_attr.
type PortLimits struct {
	_ structs.HostLayout
	// MaxQP includes number 0, which is Ethernet's.
	MaxQP uint32
	// QPCount also counts destroyed QPs that the driver has yet to release.
	QPCount          uint32
	_                uint32
	MaxCQBytes       uint32
	_                [20]byte
	Advanced         uint8
	MaxCQs, MaxFIFOs uint8
}

// CQInfo is struct hbldv_query_cq_attr.
type CQInfo struct {
	_             structs.HostLayout
	CQ            Handle
	Memory        uintptr
	_             [2]uintptr
	Bytes, Number uint32
	_             uint32
	Type          CQType
}

// QPInfo is struct hbldv_query_qp_attr.
type QPInfo struct {
	_      structs.HostLayout
	Number uint32
}
