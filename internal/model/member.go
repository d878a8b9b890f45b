package model

import (
	"encoding/binary"

	"ibstress/mad"
)

const (
	linkLocal = 2
	fullBits  = mad.FullMember | mad.SendOnlyFullMember
	// saSignature marks the MGIDs that the SA makes up.
	saSignature = 0xa01b
)

func (sa *SA) member(q *query) mad.Status {
	want := mad.ParseMember(q.record)
	writes := q.method == mad.Set || q.method == mad.Delete
	switch {
	case !writes && !q.reads():
		return mad.Unsupported
	case writes && !q.has(mad.JoinMask):
		return mad.TooFewComponents
	case q.has(mad.MemberMTUSelector|mad.MemberMTU) && !validMTU(want.MTU),
		q.has(mad.MemberRateSelector|mad.MemberRate) && !validRate(want.Rate):
		return mad.Invalid
	case !writes:
		sa.listMembers(q, &want)
		return mad.OK
	case want.PortGID.Prefix() != mad.DefaultPrefix:
		return mad.BadGID
	}
	node := sa.byGUID(want.PortGID.GUID())
	switch {
	case node == noNode, sa.noProxy && node != q.from:
		return mad.Invalid
	case q.method == mad.Set:
		return sa.join(q, &want, node)
	}
	return sa.leave(q, &want, node)
}

func (sa *SA) join(q *query, want *mad.Member, node int) mad.Status {
	if q.has(mad.MemberPKey) && want.PKey&^fullMembership == 0 {
		return mad.Invalid
	}
	g := sa.groups.find(&want.MGID)
	fresh := g == nil
	if fresh {
		var status mad.Status
		g, status = sa.create(q, *want)
		if g == nil {
			return status
		}
	}
	r, m := &g.record, g.membership(node)
	fitsGroup := (fresh || sameParameters(q, want, r)) && selects(q, want, r)
	fitsPort := linkCarries(code(r.MTU), code(r.Rate)) && inPartition(r.PKey)
	if !fitsGroup || !fitsPort || want.JoinState == 0 || !mayChange(m, node, q.from) {
		if fresh {
			sa.groups.dissolve(g)
		}
		return mad.Invalid
	}
	if want.JoinState&fullBits != 0 && m&fullBits == 0 {
		g.full++
	}
	if m == 0 && node != q.from {
		m = proxied
	}
	m |= membership(want.JoinState)
	sa.groups.set(g, node, m)
	if fresh {
		sa.notify(mad.TrapGroupCreated, r.MGID)
	}
	reply := *r
	reply.PortGID = want.PortGID
	reply.JoinState = m.state()
	reply.Proxy = want.Proxy
	reply.Put(q.add(mad.MemberSize))
	return mad.OK
}

// mayChange is the rule of ownership: what a port made itself, no other may change.
func mayChange(m membership, node, requester int) bool {
	return m == 0 || m&proxied != 0 || node == requester
}

func (sa *SA) create(q *query, want mad.Member) (*group, mad.Status) {
	switch {
	case want.JoinState&fullBits == 0:
		return nil, mad.Invalid
	case !q.has(mad.CreateMask):
		return nil, mad.TooFewComponents
	case want.MGID == mad.GID{}:
		sa.makeUpMGID(q, &want)
	case !sa.mayCreate(q, &want):
		return nil, mad.Invalid
	}
	mtu := fitMTU(q.has(mad.MemberMTUSelector|mad.MemberMTU), want.MTU)
	rate := fitRate(q.has(mad.MemberRateSelector|mad.MemberRate), want.Rate)
	if mtu == 0 || rate == 0 {
		return nil, mad.Invalid
	}
	want.MTU, want.Rate = mtu, rate
	makeExact(&want)
	return sa.groups.create(&want), mad.NoResources
}

func (sa *SA) makeUpMGID(q *query, want *mad.Member) {
	scope := uint8(linkLocal)
	if q.has(mad.MemberScope) {
		scope = want.Scope
	}
	for ok := false; !ok; ok = sa.groups.find(&want.MGID) == nil {
		want.MGID = mad.GID{0xff, 0x10 | scope, saSignature >> 8, saSignature & 0xff, 0xfe, 0x80}
		binary.LittleEndian.PutUint32(want.MGID[10:], sa.groups.serial)
		sa.groups.serial++
	}
}

// mayCreate reports whether a requester may choose this MGID for a new group.
func (sa *SA) mayCreate(q *query, want *mad.Member) bool {
	mgid := &want.MGID
	if !mgid.IsIPoIB() {
		return mgid.IsMulticast() && mgid[1]&0xe0 == 0 && (mgid.Signature() != saSignature || mgid[1]&0xf != linkLocal)
	}
	broadcast := mad.Broadcast
	broadcast[1] = 0x10 | mgid[1]&0xf // the scope
	copy(broadcast[4:6], mgid[4:6])   // the P_Key
	g := sa.groups.find(&broadcast)
	return *mgid == broadcast || g != nil && sameParameters(q, want, &g.record)
}

func (sa *SA) leave(q *query, want *mad.Member, node int) mad.Status {
	g := sa.groups.find(&want.MGID)
	if g == nil {
		return mad.Invalid
	}
	m := g.membership(node)
	if want.JoinState == 0 || want.JoinState&^m.state() != 0 || !mayChange(m, node, q.from) {
		return mad.Invalid
	}
	want.JoinState = sa.withdraw(g, node, want.JoinState)
	makeExact(want)
	want.Scope = g.record.Scope
	want.Put(q.add(mad.MemberSize))
	return mad.OK
}

// withdraw clears bits of a member's join state, and returns what is left.
//
// It has OpenSM's leak. A sole full member that gives up the full member bit is
// removed, whatever other bits it has. If one of those is "send-only full
// member", it is still counted, and so the group and its MLID stay for ever.
func (sa *SA) withdraw(g *group, node int, bits uint8) uint8 {
	before := g.membership(node)
	after := before &^ membership(bits)
	left := after
	if after.state() == 0 || after&mad.FullMember == 0 && g.full <= int(before&mad.FullMember) {
		left = 0
	}
	sa.groups.set(g, node, left)
	if before&fullBits != 0 && after&fullBits == 0 {
		g.full--
		if g.full == 0 {
			sa.groups.dissolve(g)
			if !g.exists {
				sa.notify(mad.TrapGroupDeleted, g.record.MGID)
			}
		}
	}
	return left.state()
}

// makeExact gives a record's MTU, rate and lifetime the selector that a reply has.
func makeExact(m *mad.Member) {
	m.MTU = mad.Exactly | code(m.MTU)
	m.Rate = mad.Exactly | code(m.Rate)
	m.Life = mad.Exactly | code(m.Life)
}

// sameParameters reports whether the masked fields that have no selector are the group's.
func sameParameters(q *query, want, group *mad.Member) bool {
	samePartition := (want.PKey^group.PKey)&^fullMembership == 0
	oneIsFull := (want.PKey|group.PKey)&fullMembership != 0
	return (!q.has(mad.MemberQKey) || want.QKey == group.QKey) &&
		(!q.has(mad.MemberPKey) || samePartition && oneIsFull) &&
		(!q.has(mad.MemberTClass) || want.TClass == group.TClass) &&
		(!q.has(mad.MemberSL) || want.SL == group.SL) &&
		(!q.has(mad.MemberFlowLabel) || want.FlowLabel == group.FlowLabel) &&
		(!q.has(mad.MemberHopLimit) || want.HopLimit == group.HopLimit)
}

// selects reports whether the masked selectors admit the group.
func selects(q *query, want, group *mad.Member) bool {
	return (!q.has(mad.MemberMTUSelector) || admitsMTU(want.MTU, group.MTU)) &&
		(!q.has(mad.MemberRateSelector) || admitsRate(want.Rate, group.Rate))
}
