package mad

// Sizes of the records that copy a table of a port or switch. Each begins with
// a LID and further keys, and has its table at TableOffset.
const (
	TableOffset   = 8
	SLToVLSize    = TableOffset + 8
	VLArbSize     = TableOffset + 64
	GUIDInfoSize  = TableOffset + 64
	PKeyTableSize = TableOffset + 64
	LFTSize       = TableOffset + 64
	MFTSize       = TableOffset + 64
)

// TableKey is what such a record begins with. What follows the LID is:
//
//	SL-to-VL     input port, output port
//	VLArb        port, block (1 to 4)
//	GUIDInfo     block
//	P_Key table  block (2 bytes), port
//	LFT          block (2 bytes)
//	MFT          position (4 bits), 3 spare bits, block (9 bits)
type TableKey [TableOffset]byte

// MakeTableKey returns the key of a LID and the bytes after it.
func MakeTableKey(lid uint16, rest ...uint8) (k TableKey) {
	PutLID(k[:], lid)
	copy(k[2:], rest)
	return k
}

// The masks that select one such record by all of its key.
const (
	SLToVLByKey   Mask = 0b111
	VLArbByKey    Mask = 0b111
	GUIDInfoByKey Mask = 0b11
	LFTByKey      Mask = 0b11
	MFTByKey      Mask = 0b1011
)

// LFTBlock is the number of LIDs in one LFTRecord.
const LFTBlock = 64

// Further components, and the size of an SMInfoRecord without padding.
const (
	LinkByToLID      Mask = 1 << 3
	SMInfoByGUID     Mask = 1 << 2
	SMInfoByPriority Mask = 1 << 5
	SMInfoByState    Mask = 1 << 6
	SMInfoSize            = 25
)

// SMMaster is the state of the SM that runs the subnet.
const SMMaster = 3

// SMInfo is an SMInfoRecord, without its key and activity count.
type SMInfo struct {
	LID             uint16
	GUID            uint64
	Priority, State uint8
	// ActCount grows with the SM's work. Put leaves it alone.
	ActCount uint32
}

// Put writes the record at the start of b, whose other fields stay as they are.
func (r *SMInfo) Put(b []byte) {
	PutLID(b, r.LID)
	be.PutUint64(b[4:], r.GUID)
	b[24] = r.Priority<<4 | r.State&0xf
}

// ParseSMInfo reads the record at the start of b, which has SMInfoSize bytes or more.
func ParseSMInfo(b []byte) SMInfo {
	return SMInfo{LID: LIDOf(b), GUID: be.Uint64(b[4:]), Priority: b[24] >> 4, State: b[24] & 0xf, ActCount: be.Uint32(b[20:])}
}

// MulticastCapOf returns how many MLIDs the switch of a SwitchInfoRecord can forward.
func MulticastCapOf(record []byte) uint16 { return be.Uint16(record[8:]) }

// CapMultiPath is the bit of an SA's capabilities that promises MultiPathRecords.
const CapMultiPath = 1 << 10

// CapabilitiesOf returns the capability mask of a ClassPortInfo.
func CapabilitiesOf(record []byte) uint16 { return be.Uint16(record[2:]) }

// Components of a MultiPathRecord.
const (
	MultiPathNumbPath     Mask = 1 << 6
	MultiPathSources      Mask = 1 << 19
	MultiPathDestinations Mask = 1 << 20
)

// MultiPathGIDs is the most GIDs that a MultiPathRecord in one MAD holds.
const MultiPathGIDs = 11

// PutMultiPath writes a MultiPathRecord at the start of b, which is all zero.
func PutMultiPath(b []byte, paths uint8, sources, destinations []GID) {
	b[5], b[15], b[16] = paths, uint8(len(sources)), uint8(len(destinations))
	for i, g := range sources {
		copy(b[24+16*i:], g[:])
	}
	for i, g := range destinations {
		copy(b[24+16*(len(sources)+i):], g[:])
	}
}

// MultiPathCounts returns the numbers of paths, sources and destinations in a MultiPathRecord.
func MultiPathCounts(b []byte) (paths, sources, destinations int) {
	return int(b[5] & 0x7f), int(b[15]), int(b[16])
}

// MultiPathGID returns GID i of a MultiPathRecord. The sources come first.
func MultiPathGID(b []byte, i int) GID { return GID(b[24+16*i:]) }
