package mad

// Components of a PathRecord.
const (
	PathServiceID  Mask = 3
	PathDGID       Mask = 1 << 2
	PathSGID       Mask = 1 << 3
	PathDLID       Mask = 1 << 4
	PathSLID       Mask = 1 << 5
	PathTClass     Mask = 1 << 10
	PathReversible Mask = 1 << 11
	PathNumbPath   Mask = 1 << 12
	PathPKey       Mask = 1 << 13
	PathQoSClass   Mask = 1 << 14

	PathMTUSelector  Mask = 1 << 16
	PathMTU          Mask = 1 << 17
	PathRateSelector Mask = 1 << 18
	PathRate         Mask = 1 << 19
	PathLifeSelector Mask = 1 << 20
	PathLife         Mask = 1 << 21
)

// PathSize is the size of a PathRecord.
const PathSize = 64

// Path is the fields of a PathRecord that ibstress uses. MTU, Rate and Life include their selectors.
type Path struct {
	ServiceID        uint64
	DGID, SGID       GID
	DLID, SLID, PKey uint16
	QoSClass         uint16
	TClass           uint8
	Reversible       bool
	NumbPath, SL     uint8
	MTU, Rate, Life  uint8
}

// Put writes the record at the start of b, whose other fields stay as they are.
func (r *Path) Put(b []byte) {
	_ = b[PathSize-1]
	be.PutUint64(b, r.ServiceID)
	*(*GID)(b[8:24]), *(*GID)(b[24:40]) = r.DGID, r.SGID
	be.PutUint16(b[40:], r.DLID)
	be.PutUint16(b[42:], r.SLID)
	b[48] = r.TClass
	if b[49] = r.NumbPath & 0x7f; r.Reversible {
		b[49] |= 0x80
	}
	be.PutUint16(b[50:], r.PKey)
	be.PutUint16(b[52:], r.QoSClass<<4|uint16(r.SL&0xf))
	b[54], b[55], b[56] = r.MTU, r.Rate, r.Life
}

// ParsePath reads the record at the start of b, which has PathSize bytes or more.
func ParsePath(b []byte) Path {
	return Path{
		DGID: GID(b[8:24]), SGID: GID(b[24:40]), DLID: be.Uint16(b[40:]), SLID: be.Uint16(b[42:]),
		Reversible: b[49]&0x80 != 0, NumbPath: b[49] & 0x7f, PKey: be.Uint16(b[50:]),
		ServiceID: be.Uint64(b), TClass: b[48], QoSClass: be.Uint16(b[52:]) >> 4,
		SL: PathSLOf(b), MTU: b[54], Rate: b[55], Life: b[56],
	}
}

// PathDGIDOf returns the DGID field of the record b, to read or to patch.
func PathDGIDOf(b []byte) *GID { return (*GID)(b[8:24]) }

// PathSGIDOf returns the SGID field of the record b, to read or to patch.
func PathSGIDOf(b []byte) *GID { return (*GID)(b[24:40]) }

// PathSLOf returns the service level of the record b.
func PathSLOf(b []byte) uint8 { return b[53] & 0xf }

// PathPKeyOf returns the P_Key of the record b.
func PathPKeyOf(b []byte) uint16 { return be.Uint16(b[50:]) }

// PathLIDsOf returns the source and destination LIDs of the record b.
func PathLIDsOf(b []byte) (slid, dlid uint16) { return be.Uint16(b[42:]), be.Uint16(b[40:]) }

// PutPathLIDs sets the source and destination LIDs of the record b.
func PutPathLIDs(b []byte, slid, dlid uint16) {
	be.PutUint16(b[40:], dlid)
	be.PutUint16(b[42:], slid)
}
