package model

import "ibstress/mad"

// listMembers answers a Get or GetTable of MCMemberRecords.
func (sa *SA) listMembers(q *query, want *mad.Member) {
	if q.has(mad.MemberMGID) {
		if g := sa.groups.find(&want.MGID); g != nil {
			sa.listGroup(q, want, g)
		}
		return
	}
	for i := 0; i < len(sa.groups.byMLID) && q.wantsMore(); i++ {
		if g := &sa.groups.byMLID[i]; g.exists {
			sa.listGroup(q, want, g)
		}
	}
}

func (sa *SA) listGroup(q *query, want *mad.Member, g *group) {
	r := &g.record
	switch {
	case q.has(mad.MemberMLID) && want.MLID != r.MLID, q.has(mad.MemberScope) && want.Scope != r.Scope,
		q.has(mad.MemberProxy) && want.Proxy != r.Proxy, !sameParameters(q, want, r), !selects(q, want, r):
	case q.has(mad.MemberPortGID):
		if node := sa.byGUID(want.PortGID.GUID()); node != noNode && g.membership(node) != 0 {
			sa.listMember(q, want, g, node, g.membership(node))
		}
	case q.key != 0:
		g.each(func(node int, m membership) bool {
			sa.listMember(q, want, g, node, m)
			return q.wantsMore()
		})
	default:
		sa.listMember(q, want, g, noNode, membership(r.JoinState))
	}
}

// listMember adds a record, which names the member only to a requester that has the key.
func (sa *SA) listMember(q *query, want *mad.Member, g *group, node int, m membership) {
	if q.has(mad.MemberJoinState) && want.JoinState != m.state() {
		return
	}
	r := g.record
	r.PortGID, r.JoinState = mad.GID{}, 0
	r.Proxy = false
	if q.key != 0 {
		r.PortGID, r.JoinState = sa.gid(node), m.state()
	}
	b := q.add(mad.MemberSize)
	r.Put(b)
	if q.key != 0 && m&proxied != 0 {
		b[49] = 1 // where OpenSM puts ProxyJoin on a little-endian host
	}
}
