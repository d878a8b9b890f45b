package model

import (
	"math/bits"

	"ibstress/mad"
)

// membership is a port's place in a group: its join state, 0 for none, and proxied.
type membership uint8

// proxied marks a membership that another port made.
const proxied membership = 0x10

func (m membership) state() uint8 { return uint8(m &^ proxied) }

const pageSize = 1024

// page holds the memberships of neighbouring nodes. Small groups so take
// little memory, and large ones a byte for each member.
type page struct {
	members [pageSize]membership
	used    int
	next    *page // among the spare ones
}

type group struct {
	record    mad.Member // as its creator asked for it
	exists    bool
	permanent bool // it stays when it empties
	// full counts the full members, wrongly in the same way as OpenSM does.
	full    int
	members int
	pages   []*page
	next    *group // in its bucket
}

func (g *group) membership(node int) membership {
	if p := g.pages[node/pageSize]; p != nil {
		return p.members[node%pageSize]
	}
	return 0
}

// each visits the members in order, until visit returns false.
func (g *group) each(visit func(node int, m membership) bool) {
	for i, p := range g.pages {
		for j := 0; p != nil && j < pageSize; j++ {
			if p.members[j] != 0 && !visit(i*pageSize+j, p.members[j]) {
				return
			}
		}
	}
}

// groups is the multicast groups. It reuses all of its memory, which a map
// under churn does not.
type groups struct {
	byMLID  []group
	taken   []uint64 // a bit for each of byMLID
	buckets []*group // by the hash of the MGID
	pages   int      // of a group
	spare   *page
	serial  uint32 // of the MGIDs that the SA makes up
}

func newGroups(mlids, nodes int) groups {
	return groups{
		byMLID: make([]group, mlids), taken: make([]uint64, mlids/64+1),
		buckets: make([]*group, 2<<bits.Len(uint(mlids))), pages: nodes/pageSize + 1,
	}
}

// place returns the pointer that leads to a group, or the nil one at the end of its bucket.
func (gs *groups) place(mgid *mad.GID) **group {
	const mix = 0x9e3779b97f4a7c15
	hash := (bits.RotateLeft64(mgid.Prefix()*mix, 32) ^ mgid.GUID()) * mix
	bucket, _ := bits.Mul64(hash, uint64(len(gs.buckets)))
	at := &gs.buckets[bucket]
	for *at != nil && (*at).record.MGID != *mgid {
		at = &(*at).next
	}
	return at
}

func (gs *groups) find(mgid *mad.GID) *group { return *gs.place(mgid) }

// create adds a group on the record's MLID if that is free, else on the lowest
// free one. With none left it returns nil.
func (gs *groups) create(record *mad.Member) *group {
	i := int(record.MLID) - mad.FirstMLID
	if i < 0 || i >= len(gs.byMLID) || gs.byMLID[i].exists {
		word := 0
		for ^gs.taken[word] == 0 {
			word++
		}
		i = word*64 + bits.TrailingZeros64(^gs.taken[word])
		if i >= len(gs.byMLID) {
			return nil
		}
	}
	gs.taken[i/64] |= 1 << (i % 64)
	g := &gs.byMLID[i]
	if g.pages == nil {
		g.pages = make([]*page, gs.pages)
	}
	*g = group{record: *record, exists: true, pages: g.pages}
	g.record.MLID = uint16(mad.FirstMLID + i)
	*gs.place(&record.MGID) = g
	return g
}

// dissolve removes a group's members, and the group unless it is permanent.
func (gs *groups) dissolve(g *group) {
	if g.members > 0 {
		g.each(func(node int, _ membership) bool {
			gs.set(g, node, 0)
			return g.members > 0
		})
	}
	if g.permanent {
		return
	}
	*gs.place(&g.record.MGID) = g.next
	i := int(g.record.MLID) - mad.FirstMLID
	gs.taken[i/64] &^= 1 << (i % 64)
	g.exists = false
}

// set changes a node's membership; 0 removes it.
func (gs *groups) set(g *group, node int, m membership) {
	p := g.pages[node/pageSize]
	if p == nil {
		p = gs.spare
		if p == nil {
			p = new(page)
		}
		gs.spare = p.next
		g.pages[node/pageSize] = p
	}
	change := int(min(m, 1)) - int(min(p.members[node%pageSize], 1))
	p.members[node%pageSize] = m
	g.members += change
	p.used += change
	if p.used == 0 {
		g.pages[node/pageSize] = nil
		p.next = gs.spare
		gs.spare = p
	}
}
