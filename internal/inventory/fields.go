package inventory

import (
	"fmt"

	"ibstress/mad"
)

// form is how a field's value is written.
type form uint8

const (
	number   form = iota // 0x1F
	guid                 // 0x and 16 digits
	secret               // as a GUID, but always written as zero and never compared
	gid                  // two GUIDs
	nodeType             // a number, with its name in a comment
	state                // a word
)

// field is a key of the file, and the bits of a wire record that it stands for.
type field struct {
	key       string
	bit, bits int // counted from the record's first, most significant bit
	form      form
	// comment says that the field is written as a comment, and so compared only if someone removes the #.
	comment bool
	// identifies says that the field is part of the record's key.
	identifies bool
}

func bytesAt(key string, offset, size int) field { return bitsAt(key, offset, 0, 8*size) }

func bitsAt(key string, offset, skip, bits int) field {
	return field{key: key, bit: 8*offset + skip, bits: bits}
}

func (f field) as(form form) field { f.form = form; return f }
func (f field) asComment() field   { f.comment = true; return f }
func (f field) id() field          { f.identifies = true; return f }

// layout describes a kind of record. The fields are in the order of the file.
type layout struct {
	name, opening string
	attribute     mad.Attribute
	size          int
	fields        []field
}

const (
	descriptionKey    = "node_desc"
	descriptionOffset = 44
	// portInfo is where a PortInfoRecord holds its PortInfo.
	portInfo = 4
)

var layouts = [kinds]layout{
	Node: {"node", "DEFINE_NODE", mad.AttrNode, mad.NodeSize, []field{
		bytesAt("lid", 0, 2).id(),
		bytesAt("base_version", 4, 1),
		bytesAt("class_version", 5, 1),
		bytesAt("node_type", 6, 1).as(nodeType),
		bytesAt("num_ports", 7, 1),
		bytesAt("sys_guid", 8, 8).as(guid),
		bytesAt("node_guid", 16, 8).as(guid),
		bytesAt("port_guid", 24, 8).as(guid),
		bytesAt("partition_cap", 32, 2),
		bytesAt("device_id", 34, 2),
		bytesAt("revision", 36, 4),
		bytesAt("port_num", 40, 1).asComment(),
		bytesAt("vendor_id", 41, 3).asComment(),
	}},
	Port: {"port", "DEFINE_PORT", mad.AttrPortInfo, mad.PortInfoSize, []field{
		bytesAt("lid", 0, 2).id(),
		bytesAt("port_num", 2, 1).id(),
		bytesAt("m_key", portInfo, 8).as(secret),
		bytesAt("subnet_prefix", portInfo+8, 8).as(guid),
		bytesAt("base_lid", portInfo+16, 2),
		bytesAt("master_sm_base_lid", portInfo+18, 2),
		bytesAt("capability_mask", portInfo+20, 4),
		bytesAt("diag_code", portInfo+24, 2),
		bytesAt("m_key_lease_period", portInfo+26, 2),
		bytesAt("local_port_num", portInfo+28, 1),
		bytesAt("link_width_enabled", portInfo+29, 1),
		bytesAt("link_width_supported", portInfo+30, 1),
		bytesAt("link_width_active", portInfo+31, 1),
		bitsAt("link_speed_supported", portInfo+32, 0, 4),
		bitsAt("port_state", portInfo+32, 4, 4).as(state),
		bytesAt("state_info2", portInfo+33, 1),
		bitsAt("mpb", portInfo+34, 0, 2),
		bitsAt("lmc", portInfo+34, 5, 3),
		bytesAt("link_speed", portInfo+35, 1),
		bytesAt("mtu_smsl", portInfo+36, 1),
		bytesAt("vl_cap", portInfo+37, 1),
		bytesAt("vl_high_limit", portInfo+38, 1),
		bytesAt("vl_arb_high_cap", portInfo+39, 1),
		bytesAt("vl_arb_low_cap", portInfo+40, 1),
		bytesAt("mtu_cap", portInfo+41, 1),
		bytesAt("vl_stall_life", portInfo+42, 1),
		bytesAt("vl_enforce", portInfo+43, 1),
		bytesAt("m_key_violations", portInfo+44, 2),
		bytesAt("p_key_violations", portInfo+46, 2),
		bytesAt("q_key_violations", portInfo+48, 2),
		bytesAt("guid_cap", portInfo+50, 1),
		bitsAt("subnet_timeout", portInfo+51, 3, 5),
		bytesAt("resp_time_value", portInfo+52, 1),
		bytesAt("error_threshold", portInfo+53, 1),
	}},
	Path: {"path", "DEFINE_PATH", mad.AttrPath, mad.PathSize, []field{
		bytesAt("dgid", 8, 16).as(gid),
		bytesAt("sgid", 24, 16).as(gid),
		bytesAt("dlid", 40, 2).id(),
		bytesAt("slid", 42, 2).id(),
		bytesAt("hop_flow_raw", 44, 4).asComment(),
		bytesAt("tclass", 48, 1).asComment(),
		bytesAt("num_path", 49, 1).asComment(),
		bytesAt("pkey", 50, 2),
		bitsAt("sl", 53, 4, 4).asComment(),
		bitsAt("qos_class", 52, 0, 12).asComment(),
		bytesAt("mtu", 54, 1).asComment(),
		bytesAt("rate", 55, 1).asComment(),
		bytesAt("pkt_life", 56, 1).asComment(),
		bytesAt("preference", 57, 1).asComment(),
	}},
	Link: {"link", "DEFINE_LINK", mad.AttrLink, mad.LinkSize, []field{
		bytesAt("from_lid", 0, 2).id(),
		bytesAt("from_port_num", 2, 1).id(),
		bytesAt("to_port_num", 3, 1),
		bytesAt("to_lid", 4, 2),
	}},
}

// value is a field's content. Only a GID uses the upper half.
type value struct{ upper, lower uint64 }

// span returns the bytes that hold a field of up to 64 bits, and how many of their bits follow it.
func (f *field) span(wire []byte) (span []byte, after int) {
	end := f.bit + f.bits
	return wire[f.bit/8 : (end+7)/8], -end & 7
}

func (f *field) most() uint64 { return ^uint64(0) >> max(64-f.bits, 0) }

func whole(span []byte) (n uint64) {
	for _, b := range span {
		n = n<<8 | uint64(b)
	}
	return n
}

func (f *field) get(wire []byte) value {
	span, after := f.span(wire)
	switch f.form {
	case secret:
		return value{}
	case gid:
		return value{whole(span[:8]), whole(span[8:])}
	}
	return value{lower: whole(span) >> after & f.most()}
}

func (f *field) set(wire []byte, v value) {
	span, after := f.span(wire)
	if f.form == gid {
		*(*mad.GID)(span) = mad.MakeGID(v.upper, v.lower)
		return
	}
	n := whole(span)&^(f.most()<<after) | v.lower<<after
	for i := len(span) - 1; i >= 0; i, n = i-1, n>>8 {
		span[i] = byte(n)
	}
}

// stateNames are the port states from 0.
var stateNames = []string{"No State Change (NOP)", "DOWN", "INIT", "ARMED", "ACTIVE", "ACTDEFER"}

func (f *field) format(v value) string {
	switch f.form {
	case guid, secret:
		return fmt.Sprintf("0x%016x", v.lower)
	case gid:
		return fmt.Sprintf("0x%016x 0x%016x", v.upper, v.lower)
	case state:
		if v.lower < uint64(len(stateNames)) {
			return stateNames[v.lower]
		}
	}
	return fmt.Sprintf("0x%X", v.lower)
}
