package mad

// The traps that an SM raises about ports and groups.
const (
	TrapPortUp       = 64
	TrapPortDown     = 65
	TrapGroupCreated = 66
	TrapGroupDeleted = 67
	// AnyTrap subscribes to all of them.
	AnyTrap = 0xffff
)

// Sizes of the event attributes, without padding.
const (
	InformSize       = 36
	InformRecordSize = InformOffset + InformSize
	NoticeSize       = 80
	// InformOffset is where an InformInfoRecord, which begins with the subscriber's GID, holds its InformInfo.
	InformOffset = 24
)

// BySubscriber selects InformInfoRecords by the GID that they begin with.
const BySubscriber Mask = 1

// Inform is an InformInfo for a generic trap of any type, from any LID and any producer.
type Inform struct {
	Trap      uint16
	Subscribe bool
	// Mark goes in LIDRangeEnd. That selects nothing when the range is "any",
	// but OpenSM tells a port's subscriptions apart by it.
	Mark uint16
}

// Put writes the attribute at the start of b.
func (r *Inform) Put(b []byte) {
	const qp1, responseTime = 1 << 8, 18 // about a second
	clear(b[:InformSize])
	LIDRange{AnyLID, r.Mark}.Put(b)
	if b[22] = 1; r.Subscribe {
		b[23] = 1
	}
	be.PutUint16(b[24:], 0xffff)
	be.PutUint16(b[26:], r.Trap)
	be.PutUint32(b[28:], qp1|responseTime)
	be.PutUint32(b[32:], 0xffffff)
}

// ParseInform reads the attribute at the start of b, which has InformSize bytes or more.
func ParseInform(b []byte) Inform {
	return Inform{Trap: be.Uint16(b[26:]), Subscribe: b[23] != 0, Mark: be.Uint16(b[18:])}
}

// LIDRange is the issuers whose traps an InformInfo asks for, with both ends. One that begins at AnyLID has all.
type LIDRange struct{ Begin, End uint16 }

// AnyLID begins the range of all issuers.
const AnyLID = 0xffff

// Put writes the range into the InformInfo b.
func (r LIDRange) Put(b []byte) {
	be.PutUint16(b[16:], r.Begin)
	be.PutUint16(b[18:], r.End)
}

// InformRangeOf returns the range of the InformInfo b.
func InformRangeOf(b []byte) LIDRange { return LIDRange{be.Uint16(b[16:]), be.Uint16(b[18:])} }

// Notice is what a Report of the traps 64 to 67 says.
type Notice struct {
	Generic         bool
	Trap, IssuerLID uint16
	// GID is the port or group that came or went.
	GID GID
}

// Put writes the attribute at the start of b, as a class manager's notice about the subnet.
func (r *Notice) Put(b []byte) {
	clear(b[:NoticeSize])
	if b[0], b[3] = 3, 4; r.Generic {
		b[0] |= 0x80
	}
	be.PutUint16(b[4:], r.Trap)
	be.PutUint16(b[6:], r.IssuerLID)
	copy(b[16:], r.GID[:])
}

// ParseNotice reads the attribute at the start of b, which has NoticeSize bytes or more.
func ParseNotice(b []byte) Notice {
	return Notice{Generic: b[0]&0x80 != 0, Trap: be.Uint16(b[4:]), IssuerLID: be.Uint16(b[6:]), GID: GID(b[16:32])}
}
