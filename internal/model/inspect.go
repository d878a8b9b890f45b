package model

import (
	"fmt"

	"ibstress/mad"
	"ibstress/ring"
)

// Group describes a multicast group.
type Group struct {
	MGID    mad.GID
	MLID    uint16
	Members int
}

// Groups returns the groups, in the order of their MLIDs. The broadcast group is the first.
func (sa *SA) Groups() []Group {
	sa.mu.Lock()
	defer sa.mu.Unlock()
	var list []Group
	for i := range sa.groups.byMLID {
		if g := &sa.groups.byMLID[i]; g.exists {
			list = append(list, Group{g.record.MGID, g.record.MLID, g.members})
		}
	}
	return list
}

// Members returns the join state of each member of a group, by port GUID; nil if there is no such group.
func (sa *SA) Members(mgid mad.GID) map[uint64]uint8 {
	sa.mu.Lock()
	defer sa.mu.Unlock()
	g := sa.groups.find(&mgid)
	if g == nil {
		return nil
	}
	members := make(map[uint64]uint8, g.members)
	g.each(func(node int, m membership) bool {
		members[sa.guid(node)] = m.state()
		return true
	})
	return members
}

// HostJoin has a port join a group as a full member by itself, as a live host
// does, whatever the faults. It creates a missing group with IPoIB's parameters.
func (sa *SA) HostJoin(guid uint64, mgid mad.GID) error {
	sa.mu.Lock()
	defer sa.mu.Unlock()
	node := sa.byGUID(guid)
	if node == noNode {
		return fmt.Errorf("the model has no port 0x%016x", guid)
	}
	q := query{method: mad.Set, mask: mad.JoinMask, from: node, reply: make([]byte, 0, ring.MADSize)}
	if sa.groups.find(&mgid) == nil {
		q.mask = mad.CreateMask
	}
	want := mad.Member{
		MGID: mgid, PortGID: sa.gid(node), JoinState: mad.FullMember, QKey: mad.IPoIBQKey, PKey: mad.DefaultPKey,
	}
	if status := sa.join(&q, &want, node); status != mad.OK {
		return fmt.Errorf("port 0x%016x cannot join %v: %v", guid, mgid, status)
	}
	return nil
}

// LoseMemberships empties every group, as a restart of the SM does.
func (sa *SA) LoseMemberships() {
	sa.mu.Lock()
	defer sa.mu.Unlock()
	for i := range sa.groups.byMLID {
		if g := &sa.groups.byMLID[i]; g.exists {
			sa.groups.dissolve(g)
			g.full = 0
		}
	}
}
