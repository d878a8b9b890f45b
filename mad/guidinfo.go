package mad

// GUIDsInBlock is the entries of a port's table of GUIDs that one GUIDInfoRecord holds. Entry 0 is the port's own.
const GUIDsInBlock = 8

// GUIDInfoFirst is the component of a block's first GUID. The next bits are those of the others.
const GUIDInfoFirst Mask = 1 << 4

// GUIDInfoEntry returns the mask with which a Set or a Delete changes one entry of a port's table.
func GUIDInfoEntry(entry int) Mask { return GUIDInfoByKey | GUIDInfoFirst<<(entry%GUIDsInBlock) }

// PutGUIDInfo makes b the GUIDInfoRecord that has an entry of a port's table. The block's other GUIDs stay as they are.
func PutGUIDInfo(b []byte, lid uint16, entry int, guid uint64) {
	PutLID(b, lid)
	b[2] = uint8(entry / GUIDsInBlock)
	be.PutUint64(b[TableOffset+8*(entry%GUIDsInBlock):], guid)
}

// GUIDOf returns an entry of a port's table, from the GUIDInfoRecord that has it.
func GUIDOf(b []byte, entry int) uint64 { return be.Uint64(b[TableOffset+8*(entry%GUIDsInBlock):]) }
