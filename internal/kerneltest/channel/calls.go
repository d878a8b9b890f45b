package channel

import (
	"structs"
	"unsafe"

	"ibstress/internal/fabric"
	"ibstress/internal/lab"
	"ibstress/mad"
	"ibstress/ring"
)

// Call is one thing that the guest asks for.
type Call struct {
	// Start begins a new lab, in which the guest is the second host.
	Start *Lab
	// Do is an action. One that takes a node is done to the guest's.
	Do *lab.Action
	// Run is a tool to run on the SM's host.
	Run []string
	// Send has the packets that the guest's port has sent.
	Send []byte
	// Record is a recording of the guest's kernel. It fails if it differs from those that are kept.
	Record string
}

// Lab describes one. Partitions is the text of its partitions.conf, if it has one.
type Lab struct {
	Ports      int
	Partitions string
	SMOptions  []string
}

// Answer is what has come of a call.
type Answer struct {
	Failure string
	// GUIDs has the ports of a new lab, and Output what a tool has printed, with its exit status unless that is 0.
	GUIDs  []uint64
	Output string
	// Events and Packets have come to the guest's port since the last call.
	Events  []fabric.Event
	Packets []byte
}

// Packet is a MAD as the adapter's file has it. LID, and the GID of a GRH, are the far end's.
type Packet struct {
	_                  structs.HostLayout
	QP, LID, PKeyIndex uint16
	SL                 uint8
	HasGRH             bool
	GID                mad.GID
	MAD                ring.MAD
}

// PacketSize is that of a Packet in bytes.
const PacketSize = int(unsafe.Sizeof(Packet{}))

// Bytes returns the packet's memory.
func (p *Packet) Bytes() []byte { return unsafe.Slice((*byte)(unsafe.Pointer(p)), PacketSize) }

// Packets returns a copy of those in some bytes.
func Packets(data []byte) []Packet {
	packets := make([]Packet, len(data)/PacketSize)
	for i := range packets {
		copy(packets[i].Bytes(), data[i*PacketSize:])
	}
	return packets
}
