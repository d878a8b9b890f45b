package sa

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"ibstress/mad"
)

// Field is a part of a record.
type Field struct {
	Name string
	// offset and bits place it.
	offset, bits int
	form         form
	// identifies marks the fields that say which record it is.
	identifies bool
}

// form is how a field's value is written.
type form uint8

const (
	decimal form = iota
	hexadecimal
	gid
	text
	mtuCode
	rateCode
	// hidden is for keys, and for bits without a meaning.
	hidden
)

// layout has a record's first fields, in the order of their components.
type layout struct {
	name   string
	fields []Field
}

func newLayout(name string, fields ...Field) layout {
	offset := 0
	for i := range fields {
		fields[i].offset = offset
		offset += fields[i].bits
	}
	return layout{name, fields}
}

func field(name string, bits int, f form) Field { return Field{Name: name, bits: bits, form: f} }
func number(name string, bits int) Field        { return field(name, bits, decimal) }
func reserved(bits int) Field                   { return field("", bits, hidden) }

func key(name string, bits int, f form) Field {
	return Field{Name: name, bits: bits, form: f, identifies: true}
}

var lidKey = key("LID", 16, decimal)

var layouts = map[mad.Attribute]layout{
	mad.AttrPath: newLayout("PathRecord",
		field("ServiceID's first byte", 8, hexadecimal), field("ServiceID", 56, hexadecimal),
		key("DGID", 128, gid), key("SGID", 128, gid), number("DLID", 16), number("SLID", 16),
		number("RawTraffic", 1), reserved(3), number("FlowLabel", 20), number("HopLimit", 8), number("TClass", 8),
		number("Reversible", 1), number("NumbPath", 7), field("P_Key", 16, hexadecimal), number("QoSClass", 12),
		number("SL", 4), number("MTUSelector", 2), field("MTU", 6, mtuCode), number("RateSelector", 2),
		field("Rate", 6, rateCode), number("PacketLifeTimeSelector", 2), number("PacketLifeTime", 6)),
	mad.AttrMCMember: newLayout("MCMemberRecord",
		key("MGID", 128, gid), key("PortGID", 128, gid), field("Q_Key", 32, hexadecimal), field("MLID", 16, hexadecimal),
		number("MTUSelector", 2), field("MTU", 6, mtuCode), number("TClass", 8), field("P_Key", 16, hexadecimal),
		number("RateSelector", 2), field("Rate", 6, rateCode), number("PacketLifeTimeSelector", 2),
		number("PacketLifeTime", 6), number("SL", 4), number("FlowLabel", 20), number("HopLimit", 8),
		number("Scope", 4), number("JoinState", 4), reserved(24)),
	mad.AttrService: newLayout("ServiceRecord",
		key("ServiceID", 64, hexadecimal), key("ServiceGID", 128, gid), field("P_Key", 16, hexadecimal), reserved(16),
		number("Lease", 32), reserved(128), field("Name", 512, text), field("Data", 448, hexadecimal)),
	mad.AttrGUIDInfo: newLayout("GUIDInfoRecord",
		lidKey, key("Block", 8, decimal), reserved(8), reserved(32),
		field("GUID0", 64, hexadecimal), field("GUID1", 64, hexadecimal), field("GUID2", 64, hexadecimal),
		field("GUID3", 64, hexadecimal), field("GUID4", 64, hexadecimal), field("GUID5", 64, hexadecimal),
		field("GUID6", 64, hexadecimal), field("GUID7", 64, hexadecimal)),
	mad.AttrInformInfo: newLayout("InformInfo",
		field("GID", 128, gid), number("LIDRangeBegin", 16), key("LIDRangeEnd", 16, decimal), reserved(16),
		number("IsGeneric", 8), key("Subscribe", 8, decimal), number("Type", 16), key("TrapNumber", 16, decimal)),
	mad.AttrNode: newLayout("NodeRecord",
		lidKey, reserved(16), number("BaseVersion", 8), number("ClassVersion", 8), number("NodeType", 8),
		number("NumPorts", 8), field("SystemImageGUID", 64, hexadecimal), field("NodeGUID", 64, hexadecimal),
		field("PortGUID", 64, hexadecimal), number("PartitionCap", 16), field("DeviceID", 16, hexadecimal),
		number("Revision", 32), number("LocalPortNum", 8)),
	mad.AttrPortInfo: newLayout("PortInfoRecord",
		lidKey, key("PortNum", 8, decimal), reserved(8), reserved(64), field("GidPrefix", 64, hexadecimal),
		number("PortInfo's LID", 16), number("MasterSMLID", 16), field("CapabilityMask", 32, hexadecimal),
		number("DiagCode", 16), number("M_KeyLeasePeriod", 16), number("LocalPortNum", 8),
		number("LinkWidthEnabled", 8), number("LinkWidthSupported", 8), number("LinkWidthActive", 8)),
	mad.AttrLink: newLayout("LinkRecord",
		key("FromLID", 16, decimal), number("FromPort", 8), number("ToPort", 8), number("ToLID", 16)),
	mad.AttrSLToVL: newLayout("SLtoVLMappingTableRecord", lidKey, number("InputPortNum", 8), number("OutputPortNum", 8)),
	mad.AttrVLArb:  newLayout("VLArbitrationTableRecord", lidKey, number("OutputPortNum", 8), number("Block", 8)),

	mad.AttrPKeyTable:        newLayout("P_KeyTableRecord", lidKey, number("Block", 16), number("PortNum", 8)),
	mad.AttrLFT:              newLayout("LinearForwardingTableRecord", lidKey, number("Block", 16)),
	mad.AttrMFT:              newLayout("MulticastForwardingTableRecord", lidKey, number("Position", 4), reserved(3), number("Block", 9)),
	mad.AttrSwitchInfo:       newLayout("SwitchInfoRecord", lidKey),
	mad.AttrSMInfo:           newLayout("SMInfoRecord", lidKey),
	mad.AttrInformInfoRecord: newLayout("InformInfoRecord", key("SubscriberGID", 128, gid)),
	mad.AttrMultiPath:        newLayout("MultiPathRecord"),
	mad.AttrClassPortInfo:    newLayout("ClassPortInfo"),
}

// Difference returns the first field in which two records of one length differ. Beyond
// the fields that have names, that is a byte. It allocates nothing.
func Difference(attribute mad.Attribute, a, b []byte) (f Field, differs bool) {
	end := 0
	for _, f := range layouts[attribute].fields {
		if f.offset+f.bits > 8*len(a) {
			break
		}
		end = f.offset + f.bits
		if f.form != hidden && !f.same(a, b) {
			return f, true
		}
	}
	for at := end / 8; at < len(a); at++ {
		if a[at] != b[at] {
			return Field{offset: 8 * at, bits: 8, form: hexadecimal}, true
		}
	}
	return Field{}, false
}

func (f Field) same(a, b []byte) bool {
	if f.bits > 64 {
		return string(f.bytes(a)) == string(f.bytes(b))
	}
	return f.value(a) == f.value(b)
}

func (f Field) bytes(record []byte) []byte { return record[f.offset/8 : (f.offset+f.bits+7)/8] }

// value is for a field of up to 64 bits.
func (f Field) value(record []byte) (v uint64) {
	for _, b := range f.bytes(record) {
		v = v<<8 | uint64(b)
	}
	return v >> (-(f.offset + f.bits) & 7) & (1<<f.bits - 1)
}

func (f Field) String() string { return cmp.Or(f.Name, "byte "+strconv.Itoa(f.offset/8)) }

// In returns the field's value in a record, for people.
func (f Field) In(record []byte) string {
	switch {
	case f.form == gid:
		return mad.GID(f.bytes(record)).String()
	case f.form == text:
		return strconv.Quote(mad.Text(f.bytes(record)))
	case f.bits > 64:
		return fmt.Sprintf("%#x", f.bytes(record))
	}
	switch v := f.value(record); {
	case f.form == hexadecimal:
		return fmt.Sprintf("%#x", v)
	case f.form == mtuCode && v >= 1 && v <= 5:
		return fmt.Sprintf("%d (%d bytes)", v, 128<<v)
	case f.form == rateCode && mad.Mbps(uint8(v)) != 0:
		return fmt.Sprintf("%d (%g Gb/s)", v, float64(mad.Mbps(uint8(v)))/1000)
	default:
		return strconv.FormatUint(v, 10)
	}
}

// describe names a record by the fields that identify it, or with a mask by those that count.
func describe(attribute mad.Attribute, mask mad.Mask, record []byte) string {
	l := layouts[attribute]
	var parts []string
	for component, f := range l.fields {
		if f.form != hidden && (mask == 0 && f.identifies || mask>>component&1 != 0) {
			parts = append(parts, f.Name+" "+f.In(record))
		}
	}
	name := cmp.Or(l.name, fmt.Sprintf("attribute %#x", attribute))
	if parts == nil {
		return name
	}
	return name + " (" + strings.Join(parts, ", ") + ")"
}

// RecordName says which record it is. It must be padded to mad.DataSize.
func RecordName(attribute mad.Attribute, record []byte) string { return describe(attribute, 0, record) }

var methodNames = map[mad.Method]string{
	mad.Get: "Get", mad.Set: "Set", mad.GetTable: "GetTable", mad.GetMulti: "GetMulti", mad.Delete: "Delete",
}

// Describe puts a whole request into a line, without its keys.
func Describe(m mad.Message) string {
	method := cmp.Or(methodNames[m.Method()], fmt.Sprintf("method %#x of", uint8(m.Method())))
	if m.Mask() == 0 && m.Method() != mad.Set {
		return method + " " + cmp.Or(layouts[m.Attribute()].name, fmt.Sprintf("attribute %#x", m.Attribute()))
	}
	return method + " " + describe(m.Attribute(), m.Mask(), m.Data())
}
