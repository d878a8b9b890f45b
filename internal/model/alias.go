package model

import "ibstress/mad"

// guidBlocks is the size of each host's table of GUIDs, as in a lab.
const guidBlocks = 4

// assignedGUIDs begins those that the SA makes up. A host's number and the entry follow.
const assignedGUIDs = 0x001405 << 40

type aliasEntry struct{ node, entry int }

// aliases has the hosts' further GUIDs. Paths, services and members know a host by each of them.
type aliases struct {
	guidAt map[aliasEntry]uint64
	nodeOf map[uint64]int
}

func (sa *SA) guidInfo(q *query) mad.Status {
	if !q.reads() {
		return sa.changeAliases(q)
	}
	return sa.eachNode(q, 0, func(node int) {
		last := guidBlocks - 1
		if sa.IsSwitch(node) {
			last = 0
		}
		blocks := q.narrow(0, last, bySecond, int(q.record[2]))
		for block := blocks.first; block < blocks.limit; block++ {
			sa.addGUIDs(q, node, block)
		}
	})
}

func (sa *SA) addGUIDs(q *query, node, block int) {
	record := q.add(mad.GUIDInfoSize)
	for entry := block * mad.GUIDsInBlock; entry < (block+1)*mad.GUIDsInBlock; entry++ {
		guid := sa.aliases.guidAt[aliasEntry{node, entry}]
		if entry == 0 {
			guid = sa.guid(node)
		}
		mad.PutGUIDInfo(record, sa.lid(node), entry, guid)
	}
}

func (sa *SA) changeAliases(q *query) mad.Status {
	node, block := sa.byLID(mad.LIDOf(q.record)), int(q.record[2])
	switch {
	case q.method != mad.Set && q.method != mad.Delete:
		return mad.Unsupported
	case !q.has(mad.GUIDInfoByKey):
		return mad.TooFewComponents
	case node == noNode || block >= guidBlocks:
		return mad.NoRecords
	case block == 0 && q.has(mad.GUIDInfoFirst):
		return mad.Invalid
	}
	for entry := block * mad.GUIDsInBlock; entry < (block+1)*mad.GUIDsInBlock; entry++ {
		at, guid := aliasEntry{node, entry}, mad.GUIDOf(q.record, entry)
		switch {
		case !q.has(mad.GUIDInfoEntry(entry)):
		case q.method == mad.Delete:
			sa.aliases.remove(at)
		case guid == 0 && sa.aliases.guidAt[at] == 0:
			sa.aliases.put(at, assignedGUIDs|uint64(node)<<8|uint64(entry))
		case guid != 0 && sa.numberOf(guid) == noNode:
			sa.aliases.put(at, guid)
		}
	}
	sa.addGUIDs(q, node, block)
	return mad.OK
}

func (a *aliases) remove(at aliasEntry) {
	delete(a.nodeOf, a.guidAt[at])
	delete(a.guidAt, at)
}

func (a *aliases) put(at aliasEntry, guid uint64) {
	if a.guidAt == nil {
		a.guidAt, a.nodeOf = map[aliasEntry]uint64{}, map[uint64]int{}
	}
	a.remove(at)
	a.guidAt[at], a.nodeOf[guid] = guid, at.node
}
