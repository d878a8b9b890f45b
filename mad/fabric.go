package mad

import "strings"

// The classes of subnet management: an SMP is routed by its LID, or by its path and to the PermissiveLID.
const (
	ClassSMP         = 0x01
	ClassDirectedSMP = 0x81
	PermissiveLID    = 0xffff
)

// ByLID is the component mask that selects node, port, switch and link records
// by the LID that they begin with.
const ByLID Mask = 1

// Further components of the records that describe the fabric.
const (
	NodeByType     Mask = 1 << 4
	NodeByPortGUID Mask = 1 << 8
	PortByNumber   Mask = 1 << 1
	LinkByFromPort Mask = 1 << 1
)

// Sizes of records, without padding.
const (
	ClassPortInfoSize = 72
	NodeSize          = 108
	PortInfoSize      = 68
	SwitchInfoSize    = 24
	LinkSize          = 6
	ServiceSize       = 176
)

// The types of node.
const (
	NodeCA = iota + 1
	NodeSwitch
	NodeRouter
)

// LIDOf returns the LID that a node, port, switch or link record begins with.
func LIDOf(record []byte) uint16 { return be.Uint16(record) }

// PutLID sets the LID that a node, port, switch or link record begins with.
func PutLID(record []byte, lid uint16) { be.PutUint16(record, lid) }

// LinearTopOf returns the highest LID that the switch of a SwitchInfoRecord forwards.
func LinearTopOf(record []byte) uint16 { return be.Uint16(record[10:]) }

// Node is the fields of a NodeRecord that ibstress uses.
type Node struct {
	LID                uint16
	Type, Ports, Port  uint8
	NodeGUID, PortGUID uint64
}

// Put writes the record at the start of b, whose other fields stay as they are.
func (r *Node) Put(b []byte) {
	PutLID(b, r.LID)
	b[6], b[7], b[40] = r.Type, r.Ports, r.Port
	be.PutUint64(b[16:], r.NodeGUID)
	be.PutUint64(b[24:], r.PortGUID)
}

// NodeDescOf returns a NodeRecord's description.
func NodeDescOf(b []byte) string {
	desc, _, _ := strings.Cut(string(b[44:44+64]), "\x00")
	return desc
}

// ParseNode reads the record at the start of b, which has NodeSize bytes or more.
func ParseNode(b []byte) Node {
	return Node{LID: LIDOf(b), Type: b[6], Ports: b[7], Port: b[40], NodeGUID: be.Uint64(b[16:]), PortGUID: be.Uint64(b[24:])}
}
