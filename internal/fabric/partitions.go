package fabric

import "slices"

// fullMember is the bit of a P_Key that says so.
const fullMember = 0x8000

// pkeyTableOf returns the whole table of a CA's port, in wire format.
func (f *Fabric) pkeyTableOf(id PortID) (table [2 * caPKeys]byte) {
	for i := range len(table) / attributeSize {
		b := f.block(blockKey{id, attrPKeys, uint16(i)})
		copy(table[i*attributeSize:], b[:])
	}
	return table
}

// classifyPKeys gives a port the set of its P_Keys. Most ports share theirs with many.
func (f *Fabric) classifyPKeys(id PortID) {
	table := f.pkeyTableOf(id)
	set, known := f.pkeySetOf[table]
	if !known {
		var pkeys []uint16
		for pkey := range slices.Chunk(table[:], 2) {
			if be.Uint16(pkey)&^fullMember != 0 {
				pkeys = append(pkeys, be.Uint16(pkey))
			}
		}
		set = int32(len(f.pkeySets))
		f.pkeySets, f.pkeySetOf[table] = append(f.pkeySets, pkeys), set
		if int(set) < len(f.pkeyLists) {
			copy(f.pkeyLists[set][:], pkeys)
		}
	}
	before := f.pkeySets[f.ports[id].pkeySet]
	if f.ports[id].pkeySet != set {
		f.changes.addresses++
	}
	f.ports[id].pkeySet = set
	if !slices.Equal(before, f.pkeySets[set]) {
		f.report(id, PKeyChange)
	}
}

// sharePartition reports whether two CA ports may talk: they are in one partition, and not both as limited members.
func (f *Fabric) sharePartition(a, b PortID) bool {
	for _, mine := range f.pkeySets[f.ports[a].pkeySet] {
		for _, theirs := range f.pkeySets[f.ports[b].pkeySet] {
			if mine|fullMember == theirs|fullMember && (mine|theirs)&fullMember != 0 {
				return true
			}
		}
	}
	return false
}

// FirstThatSeesAll returns the index of the first of some CA ports that shares a partition with all, or -1.
// The SA tells a port only of those with which it does. If pkey is not 0, all are the members of that partition.
func (f *Fabric) FirstThatSeesAll(candidates []PortID, pkey uint16) int {
	if pkey != 0 {
		return slices.IndexFunc(candidates, func(id PortID) bool {
			return slices.Contains(f.pkeySets[f.ports[id].pkeySet], pkey|fullMember)
		})
	}
	example := map[int32]PortID{}
	for id := range f.caPorts() {
		example[f.ports[id].pkeySet] = id
	}
	return slices.IndexFunc(candidates, func(id PortID) bool {
		for _, other := range example {
			if !f.sharePartition(id, other) {
				return false
			}
		}
		return true
	})
}
