package osmtest

import (
	"fmt"
	"slices"

	"ibstress/internal/human"
	"ibstress/internal/sa"
	"ibstress/mad"
)

// Codes of MTUs and rates, and the bits of a byte that hold one.
const (
	mtu256, mtu1024, mtu4096 = 1, 3, 5
	rate2G5, rate1200G       = 2, 24
	codeBits                 = 0x3f

	byMTU  = mad.MemberMTUSelector | mad.MemberMTU
	byRate = mad.MemberRateSelector | mad.MemberRate
)

func multicastSteps(mode int) []step {
	steps := []step{
		{"multicast", "list of groups", (*session).groupList},
		{"multicast", "IPoIB broadcast group", (*session).broadcast},
		{"multicast", "groups that cannot exist", func(s *session) {
			s.expectRefusal(
				trial{"a Get of MLID 0", memberRequest(mad.MemberMLID, mad.Member{})},
				trial{"a Get of the zero MGID", memberRequest(mad.MemberMGID, mad.Member{})})
		}},
		{"multicast", "incomplete creates", (*session).incompleteCreates},
		{"multicast", "impossible creates", func(s *session) { s.impossible(mad.CreateMask, s.ownGroup(impossibleGroup)) }},
		{"multicast", "impossible joins", (*session).impossibleJoins},
		{"multicast", "MGIDs that the SA chooses", (*session).chosenMGIDs},
		{"multicast", "named groups", (*session).namedGroups},
		{"multicast", "invalid creates", (*session).invalidCreates},
		{"multicast", "join states", (*session).joinStates},
		{"multicast", "leave without a join", func(s *session) {
			s.expect(mad.Invalid, trial{"the leave", s.leave(s.mgid(linkLocalGroups, foreignGroup), s.GID, mad.FullMember)})
		}},
		{"multicast", "proxy", (*session).proxy},
	}
	if mode > 2 {
		steps = append(steps, step{"multicast", "all MLIDs", (*session).allMLIDs})
	}
	if mode%2 == 1 {
		steps = append(steps, step{"multicast", "other groups unchanged", (*session).otherGroups})
	}
	return steps
}

func (s *session) groupList() {
	s.groupsBefore = s.listGroups()
	seen := map[mad.GID]bool{}
	for _, g := range s.groupsBefore {
		if seen[g.MGID] {
			s.failf("the SA lists group %v twice", g.MGID)
		}
		seen[g.MGID] = true
	}
	s.note(human.Plural(len(seen), "group"))
}

// otherGroups leaves out IPoIB's, which hosts make and drop at any time.
func (s *session) otherGroups() {
	after := s.listGroups()
	lost := func(from, in []mad.Member, how string) {
		for _, g := range from {
			if !g.MGID.IsIPoIB() && g.QKey != s.Tag && !slices.ContainsFunc(in, func(m mad.Member) bool { return m.MGID == g.MGID }) {
				s.failf("group %v %s during the flow; if others use multicast here, give -M%d", g.MGID, how, s.MulticastMode+1)
			}
		}
	}
	if !s.failed() {
		lost(s.groupsBefore, after, "went")
		lost(after, s.groupsBefore, "came")
	}
}

func (s *session) broadcast() {
	if s.Guarded {
		s.skip("it joins an IPoIB group: give --force")
		return
	}
	mgid := mad.Broadcast
	be.PutUint16(mgid[4:], s.PKey|0x8000)
	m := mad.Member{MGID: mgid, PortGID: s.GID, JoinState: mad.FullMember}
	known := s.askAll(memberRequest(mad.MemberMGID, m).WithKey(0), memberRequest(mad.MemberMGID|mad.MemberPortGID, m))
	if known[0].Is(mad.NoRecords) {
		s.skip("the SM has no group " + mgid.String())
		return
	}
	group, ok := s.memberOf("group "+mgid.String(), known[0])
	if !ok {
		return
	}
	// A host that is in the group already, as IPoIB puts it, stays in it.
	if known[1].Is(mad.NoRecords) {
		s.made.broadcast = &mgid
	} else if _, ok := s.memberOf("this port's membership", known[1]); !ok {
		return
	}
	m.MTU, m.Rate = mad.Exactly|group.MTU&codeBits, mad.Exactly|group.Rate&codeBits
	for _, t := range []trial{
		{"the join", memberRequest(mad.JoinMask, m).As(mad.Set)},
		{"a join with its MTU and rate", memberRequest(mad.JoinMask|byMTU|byRate, m).As(mad.Set)},
	} {
		if got, ok := s.memberOf(t.what, s.ask(t.request)); ok {
			s.sameFields(t.what, groupFields(&group), groupFields(&got))
		}
	}
}

func (s *session) incompleteCreates() {
	var trials []trial
	for name, component := range map[string]mad.Mask{
		"MGID": mad.MemberMGID, "PortGID": mad.MemberPortGID, "JoinState": mad.MemberJoinState, "Q_Key": mad.MemberQKey,
		"P_Key": mad.MemberPKey, "TClass": mad.MemberTClass, "SL": mad.MemberSL, "FlowLabel": mad.MemberFlowLabel,
	} {
		trials = append(trials, trial{"a create without " + name, s.join(mad.CreateMask&^component, s.ownGroup(incompleteGroup))})
	}
	s.expect(mad.TooFewComponents, trials...)
}

// selecting returns a join that selects an MTU or a rate, whichever is not zero.
func (s *session) selecting(mask mad.Mask, m mad.Member, mtu, rate uint8) sa.Request {
	if m.MTU, m.Rate = mtu, rate; mtu != 0 {
		mask |= byMTU
	}
	if rate != 0 {
		mask |= byRate
	}
	return s.join(mask, m)
}

func (s *session) impossible(mask mad.Mask, m mad.Member, more ...trial) {
	s.expect(mad.Invalid, append(more,
		trial{"a rate above 1,200 Gb/s", s.selecting(mask, m, 0, mad.GreaterThan|rate1200G)},
		trial{"a rate below 2.5 Gb/s", s.selecting(mask, m, 0, mad.LessThan|rate2G5)},
		trial{"an MTU above 4,096", s.selecting(mask, m, mad.GreaterThan|mtu4096, 0)},
		trial{"an MTU below 256", s.selecting(mask, m, mad.LessThan|mtu256, 0)})...)
}

func (s *session) impossibleJoins() {
	m := s.ownGroup(joinedGroup)
	if g, ok := s.create(m); ok {
		s.impossible(mad.JoinMask, m,
			trial{"a rate above the group's", s.selecting(mad.JoinMask, m, 0, mad.GreaterThan|g.Rate&codeBits)},
			trial{"an MTU below the group's", s.selecting(mad.JoinMask, m, mad.LessThan|g.MTU&codeBits, 0)})
	}
}

func (s *session) chosenMGIDs() {
	cases := []struct {
		what              string
		mtu, rate         uint8
		leastMTU, mostMTU uint8
	}{
		{"a create without selectors", 0, 0, mtu256, mtu4096},
		{"a create with an MTU of 256", mad.Exactly | mtu256, 0, mtu256, mtu256},
		{"a create with an MTU above 256", mad.GreaterThan | mtu256, 0, mtu256 + 1, mtu4096},
		{"a create with an MTU below 1,024", mad.LessThan | mtu1024, 0, mtu256, mtu1024 - 1},
		{"a create at 2.5 Gb/s", 0, mad.Exactly | rate2G5, mtu256, mtu4096},
	}
	var requests []sa.Request
	for _, c := range cases {
		requests = append(requests, s.selecting(mad.CreateMask, s.member(mad.GID{}), c.mtu, c.rate))
	}
	taken := map[uint16]mad.GID{}
	for i, r := range s.askAll(requests...) {
		c := cases[i]
		g, ok := s.memberOf(c.what, r)
		if !ok {
			continue
		}
		s.freshMLID(&g, taken)
		if g.MGID.Prefix()>>32 != saGroups {
			s.failf("%s: MGID %v does not begin ff12:a01b", c.what, g.MGID)
		}
		if mtu := g.MTU & codeBits; mtu < c.leastMTU || mtu > c.mostMTU || c.rate != 0 && g.Rate&codeBits != c.rate&codeBits {
			s.failf("%s: the group has MTU code %d and rate code %d", c.what, mtu, g.Rate&codeBits)
		}
	}
}

func (s *session) namedGroups() {
	var wanted []mad.Member
	var creates, gets []sa.Request
	for i, prefix := range []uint64{linkLocalGroups, wideGroups, wellKnownGroups} {
		m := s.member(s.mgid(prefix, namedGroup))
		m.TClass, m.FlowLabel = uint8(i), uint32(i)
		wanted = append(wanted, m)
		creates, gets = append(creates, s.join(mad.CreateMask, m)), append(gets, memberRequest(mad.MemberMGID|mad.MemberPortGID, m))
	}
	created, taken := s.askAll(creates...), map[uint16]mad.GID{}
	for i, r := range s.askAll(gets...) {
		name := wanted[i].MGID.String()
		if g, ok := s.memberOf("creating "+name, created[i]); ok {
			s.sameFields("creating "+name, groupFields(&wanted[i]), groupFields(&g))
			s.freshMLID(&g, taken)
			if g, ok = s.memberOf("a Get of "+name, r); ok {
				s.sameFields("a Get of "+name, groupFields(&wanted[i]), groupFields(&g))
			}
		}
	}
}

func (s *session) invalidCreates() {
	var trials []trial
	// Not multicast, twice; a reserved flag; and the SA's own signature.
	for _, prefix := range []uint64{0xfa12_a01c << 32, 0xef12_a01c << 32, 0xff22_a01c << 32, saGroups << 32} {
		m := s.member(s.mgid(prefix, invalidGroup))
		trials = append(trials, trial{"creating " + m.MGID.String(), s.join(mad.CreateMask, m)})
	}
	for _, state := range []uint8{mad.NonMember, mad.SendOnlyNonMember} {
		m := s.ownGroup(invalidGroup)
		m.JoinState = state
		trials = append(trials, trial{fmt.Sprintf("a create with join state %d", state), s.join(mad.CreateMask, m)})
	}
	s.expect(mad.Invalid, trials...)
}

func (s *session) joinStates() {
	const refused = 0xff
	m := s.ownGroup(stateGroup)
	if _, ok := s.create(m); !ok {
		return
	}
	held := m.JoinState
	for _, move := range []struct {
		method       mad.Method
		state, gives uint8
	}{
		{mad.Set, 2, 3}, {mad.Delete, 6, refused}, {mad.Delete, 2, 1}, {mad.Set, 4, 5}, {mad.Set, 2, 7},
		{mad.Delete, 2, 5}, {mad.Delete, 5, 0}, {mad.Set, 2, refused},
	} {
		m.JoinState = move.state
		t := trial{fmt.Sprintf("a join with %d in state %d", move.state, held), s.join(mad.JoinMask, m)}
		if move.method == mad.Delete {
			t = trial{fmt.Sprintf("a leave with %d in state %d", move.state, held), s.leave(m.MGID, s.GID, move.state)}
		}
		if move.gives == refused {
			s.expectRefusal(t)
		} else if got, ok := s.memberOf(t.what, s.ask(t.request)); ok {
			if held = got.JoinState; held != move.gives {
				s.failf("%s gives state %d, expected %d", t.what, held, move.gives)
			}
		}
		if s.failed() {
			return
		}
	}
}

func (s *session) proxy() {
	other, ok := s.otherCA()
	if !ok {
		s.skip("the SA shows this port no other CA")
		return
	}
	m := s.ownGroup(proxyGroup)
	m.PortGID = s.gidOf(other.PortGUID)
	if _, ok := s.create(m); !ok {
		return
	}
	s.note("for port " + human.GUID(other.PortGUID))
	s.expect(mad.Invalid, trial{"a leave of this port, which is no member", s.leave(m.MGID, s.GID, mad.FullMember)})
	s.expect(mad.OK, trial{"a Get of the other port's membership", memberRequest(mad.MemberMGID|mad.MemberPortGID, m)})
	s.expect(mad.OK, trial{"the other port's leave", s.leave(m.MGID, m.PortGID, mad.FullMember)})
	s.expect(mad.NoRecords, trial{"a Get of the group after that", memberRequest(mad.MemberMGID, m)})
}

// allMLIDs creates groups until the SA has no MLID left, and gives them back at once.
func (s *session) allMLIDs() {
	if s.Guarded {
		s.skip("it uses up the subnet's MLIDs: give --force")
		return
	}
	const atOnce = 256
	var held []mad.GID
	taken, full := map[uint16]mad.GID{}, false
	for first := 0; !full && !s.failed(); first += atOnce {
		filler := func(i int) mad.Member { return s.ownGroup(fillerGroups + first + i) }
		s.each(atOnce, func(i int) sa.Request { return s.join(mad.CreateMask, filler(i)) }, func(i int, r sa.Reply) {
			if r.Is(mad.NoResources) {
				full = true
			} else if g, ok := s.memberOf("creating "+filler(i).MGID.String(), r); ok {
				held = append(held, filler(i).MGID)
				s.freshMLID(&g, taken) // so an SA that never refuses soon fails the check
			}
		})
	}
	s.pipeline(sa.Batch{N: len(held), Once: true}, func(i int) sa.Request { return s.leave(held[i], s.GID, mad.FullMember) }, func(i int, r sa.Reply) {
		s.memberOf("leaving "+held[i].String(), r)
	})
	s.expect(mad.OK, trial{"a create after the groups were left", s.join(mad.CreateMask, s.ownGroup(lastGroup))})
	s.note(human.Plural(len(held), "group") + " until the first refusal")
}
