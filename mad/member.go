package mad

// The components of an MCMemberRecord.
const (
	MemberMGID Mask = 1 << iota
	MemberPortGID
	MemberQKey
	MemberMLID
	MemberMTUSelector
	MemberMTU
	MemberTClass
	MemberPKey
	MemberRateSelector
	MemberRate
	MemberLifeSelector
	MemberLife
	MemberSL
	MemberFlowLabel
	MemberHopLimit
	MemberScope
	MemberJoinState
	MemberProxy

	// JoinMask is what a join or a leave needs, and CreateMask what a join that may create the group needs.
	JoinMask   = MemberMGID | MemberPortGID | MemberJoinState
	CreateMask = JoinMask | MemberQKey | MemberTClass | MemberPKey | MemberSL | MemberFlowLabel
)

// The bits of a join state.
const (
	FullMember = 1 << iota
	NonMember
	SendOnlyNonMember
	SendOnlyFullMember
)

// Selectors, in the top two bits of an MTU, rate or packet life byte.
const (
	GreaterThan = iota << 6
	LessThan
	Exactly
	Best
)

// MemberSize is the size of an MCMemberRecord, without padding.
const MemberSize = 52

// Member is an MCMemberRecord. MTU, Rate and Life include their selectors.
type Member struct {
	MGID, PortGID           GID
	QKey, FlowLabel         uint32
	MLID, PKey              uint16
	MTU, Rate, Life, TClass uint8
	SL, HopLimit            uint8
	Scope, JoinState        uint8
	Proxy                   bool
}

// Put writes the record at the start of b.
func (r *Member) Put(b []byte) {
	_ = b[MemberSize-1]
	*MemberMGIDOf(b), *MemberPortOf(b) = r.MGID, r.PortGID
	be.PutUint32(b[32:], r.QKey)
	be.PutUint16(b[36:], r.MLID)
	b[38], b[39] = r.MTU, r.TClass
	be.PutUint16(b[40:], r.PKey)
	b[42], b[43] = r.Rate, r.Life
	be.PutUint32(b[44:], uint32(r.SL)<<28|r.FlowLabel&0xfffff<<8|uint32(r.HopLimit))
	b[48], b[49], b[50], b[51] = r.Scope<<4|r.JoinState&0xf, 0, 0, 0
	if r.Proxy {
		b[49] = 0x80
	}
}

// proxyBits is ProxyJoin, and the bit in which OpenSM sends it from a little-endian host.
const proxyBits = 0x80 | 0x01

// ParseMember reads the record at the start of b, which has MemberSize bytes or more.
func ParseMember(b []byte) Member {
	word := be.Uint32(b[44:])
	return Member{
		MGID: *MemberMGIDOf(b), PortGID: *MemberPortOf(b), QKey: be.Uint32(b[32:]), MLID: MemberMLIDOf(b),
		MTU: b[38], TClass: b[39], PKey: be.Uint16(b[40:]), Rate: b[42], Life: b[43],
		SL: uint8(word >> 28), FlowLabel: word >> 8 & 0xfffff, HopLimit: uint8(word),
		Scope: b[48] >> 4, JoinState: MemberStateOf(b), Proxy: b[49]&proxyBits != 0,
	}
}

// MemberMGIDOf returns the MGID field of the record b, to read or to patch.
func MemberMGIDOf(b []byte) *GID { return (*GID)(b[:16]) }

// MemberPortOf returns the PortGID field of the record b, to read or to patch.
func MemberPortOf(b []byte) *GID { return (*GID)(b[16:32]) }

// MemberMLIDOf returns the MLID of the record b.
func MemberMLIDOf(b []byte) uint16 { return be.Uint16(b[36:]) }

// MemberStateOf returns the join state of the record b.
func MemberStateOf(b []byte) uint8 { return b[48] & 0xf }

// PutMemberState sets the join state of the record b.
func PutMemberState(b []byte, state uint8) { b[48] = b[48]&0xf0 | state&0xf }
