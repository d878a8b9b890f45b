// Package mad reads and writes the MADs of the subnet administration class in
// place. Its types are views of wire bytes, and nothing in it allocates, apart
// from what makes text.
package mad

import (
	"encoding/binary"

	"ibstress/ring"
)

var be = binary.BigEndian

// The SA's management class, and the size of its headers and of what follows them in one MAD.
const (
	ClassSA      = 3
	ClassVersion = 2
	HeaderSize   = 56
	DataSize     = ring.MADSize - HeaderSize
)

// Method says what a MAD asks for.
type Method uint8

// The SA's methods.
const (
	Get      Method = 0x01
	Set      Method = 0x02
	Report   Method = 0x06
	GetTable Method = 0x12
	GetMulti Method = 0x14
	Delete   Method = 0x15
	// Response is the bit that marks a reply.
	Response Method = 0x80
)

// Reply returns the method that answers m.
func (m Method) Reply() Method {
	if m == Set {
		m = Get
	}
	return m | Response
}

// Attribute says what kind of record a MAD is about.
type Attribute = uint16

// The SA's attributes.
const (
	AttrClassPortInfo    Attribute = 0x01
	AttrNotice           Attribute = 0x02
	AttrInformInfo       Attribute = 0x03
	AttrNode             Attribute = 0x11
	AttrPortInfo         Attribute = 0x12
	AttrSLToVL           Attribute = 0x13
	AttrSwitchInfo       Attribute = 0x14
	AttrLFT              Attribute = 0x15
	AttrMFT              Attribute = 0x17
	AttrSMInfo           Attribute = 0x18
	AttrLink             Attribute = 0x20
	AttrGUIDInfo         Attribute = 0x30
	AttrService          Attribute = 0x31
	AttrPKeyTable        Attribute = 0x33
	AttrPath             Attribute = 0x35
	AttrVLArb            Attribute = 0x36
	AttrMCMember         Attribute = 0x38
	AttrMultiPath        Attribute = 0x3a
	AttrInformInfoRecord Attribute = 0xf3
)

// Mask is a component mask: the fields of a request's record that count.
type Mask = uint64

// Message is an SA request or reply of at least HeaderSize bytes. A table
// that the kernel has reassembled may have any length from there.
type Message []byte

// Request overwrites m with a request whose record is all zero, and returns it.
func Request(m *ring.MAD, method Method, attribute Attribute, mask Mask, key uint64) Message {
	*m = ring.MAD{1, ClassSA, ClassVersion, byte(method)}
	be.PutUint16(m[16:], attribute)
	be.PutUint64(m[36:], key)
	be.PutUint64(m[48:], mask)
	return m[:]
}

// Method returns the method, with Response set in a reply.
func (m Message) Method() Method { return Method(m[3]) }

// SetMethod sets the method.
func (m Message) SetMethod(method Method) { m[3] = byte(method) }

// Status returns a reply's status.
func (m Message) Status() Status { return Status(be.Uint16(m[4:])) }

// SetStatus sets the status.
func (m Message) SetStatus(s Status) { be.PutUint16(m[4:], uint16(s)) }

// TID returns the low half of the transaction id. The high half is the kernel's.
func (m Message) TID() uint32 { return be.Uint32(m[12:]) }

// SetTID sets the low half of the transaction id.
func (m Message) SetTID(tid uint32) { be.PutUint32(m[12:], tid) }

// Attribute returns the kind of record.
func (m Message) Attribute() Attribute { return be.Uint16(m[16:]) }

// SetAttribute sets the kind of record.
func (m Message) SetAttribute(a Attribute) { be.PutUint16(m[16:], a) }

// Key returns the SM_Key.
func (m Message) Key() uint64 { return be.Uint64(m[36:]) }

// SetKey sets the SM_Key.
func (m Message) SetKey(key uint64) { be.PutUint64(m[36:], key) }

// Mask returns the component mask.
func (m Message) Mask() Mask { return be.Uint64(m[48:]) }

// SetMask sets the component mask.
func (m Message) SetMask(mask Mask) { be.PutUint64(m[48:], mask) }

// Data returns what follows the headers.
func (m Message) Data() []byte { return m[HeaderSize:] }

// RecordSize returns the distance between a reply's records; 0 for an empty table.
func (m Message) RecordSize() int { return 8 * int(be.Uint16(m[44:])) }

// SetRecordSize sets the distance between records, rounded up to 8 bytes.
func (m Message) SetRecordSize(size int) { be.PutUint16(m[44:], uint16((size+7)/8)) }

// MarkRMPP marks a reply as data for the kernel to send in segments.
func (m Message) MarkRMPP() { m[24], m[25], m[26] = 1, 1, 1 }

// Records returns the number of whole records in a reassembled table.
func (m Message) Records() int {
	if size := m.RecordSize(); size > 0 {
		return len(m.Data()) / size
	}
	return 0
}

// Record returns record i of a table, for i below Records.
func (m Message) Record(i int) []byte {
	size := m.RecordSize()
	return m.Data()[i*size:][:size]
}

// Holds reports whether a reply of unknown length has the headers and a record of size bytes.
func Holds(reply []byte, size int) bool { return len(reply) >= HeaderSize+size }
