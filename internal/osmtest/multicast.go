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

// multicastChecks joins, creates and leaves groups.
type multicastChecks struct {
	*session
	groupsBefore []mad.Member
}

func (c *multicastChecks) steps() []step {
	steps := []step{
		{"multicast", "list of groups", c.groupList},
		{"multicast", "IPoIB broadcast group", c.broadcast},
		{"multicast", "groups that cannot exist", func() {
			c.expectRefusal(
				trial{"a Get of MLID 0", memberRequest(mad.MemberMLID, mad.Member{})},
				trial{"a Get of the zero MGID", memberRequest(mad.MemberMGID, mad.Member{})})
		}},
		{"multicast", "incomplete creates", c.incompleteCreates},
		{"multicast", "impossible creates", func() {
			c.impossible(mad.CreateMask, c.groups.numbered(impossibleGroup))
		}},
		{"multicast", "impossible joins", c.impossibleJoins},
		{"multicast", "selectors of a join", c.joinSelectors},
		{"multicast", "MGIDs that the SA chooses", c.chosenMGIDs},
		{"multicast", "named groups", c.namedGroups},
		{"multicast", "invalid creates", c.invalidCreates},
		{"multicast", "join states", c.joinStates},
		{"multicast", "repeated joins", c.repeatedJoins},
		{"multicast", "repeated joins of a second member", c.repeatedJoinsOfTwo},
		{"multicast", "leave without a join", func() {
			mgid := c.mgid(linkLocalGroups, foreignGroup)
			c.expect(mad.Invalid, trial{"the leave", c.groups.leave(mgid, c.GID, mad.FullMember)})
		}},
		{"multicast", "proxy", c.proxy},
	}
	if c.MulticastMode > 2 {
		steps = append(steps, step{"multicast", "all MLIDs", c.allMLIDs})
	}
	if c.MulticastMode%2 == 1 {
		steps = append(steps, step{"multicast", "other groups unchanged", c.otherGroups})
	}
	return steps
}

func (c *multicastChecks) groupList() {
	c.groupsBefore = c.groups.listAll()
	seen := map[mad.GID]bool{}
	for _, g := range c.groupsBefore {
		if seen[g.MGID] {
			c.failf("the SA lists group %v twice", g.MGID)
		}
		seen[g.MGID] = true
	}
	c.note(human.Plural(len(seen), "group"))
}

// otherGroups leaves out IPoIB's, which hosts make and drop at any time.
func (c *multicastChecks) otherGroups() {
	after := c.groups.listAll()
	lost := func(from, in []mad.Member, how string) {
		for _, g := range from {
			kept := slices.ContainsFunc(in, func(m mad.Member) bool { return m.MGID == g.MGID })
			if !kept && !g.MGID.IsIPoIB() && g.QKey != c.Tag {
				c.failf("group %v %s during the flow; if others use multicast here, give -M%d",
					g.MGID, how, c.MulticastMode+1)
			}
		}
	}
	if !c.failed() {
		lost(c.groupsBefore, after, "went")
		lost(after, c.groupsBefore, "came")
	}
}

func (c *multicastChecks) broadcast() {
	if c.Guarded {
		c.skip("it joins an IPoIB group: give --force")
		return
	}
	mgid := mad.Broadcast
	be.PutUint16(mgid[4:], c.PKey|0x8000)
	m := mad.Member{MGID: mgid, PortGID: c.GID, JoinState: mad.FullMember}
	known := c.askAll(memberRequest(mad.MemberMGID, m).WithKey(0), memberRequest(mad.MemberMGID|mad.MemberPortGID, m))
	if known[0].Is(mad.NoRecords) {
		c.skip("the SM has no group " + mgid.String())
		return
	}
	group, ok := c.groups.memberOf("group "+mgid.String(), known[0])
	if !ok {
		return
	}
	// A host that is in the group already, as IPoIB puts it, stays in it.
	if known[1].Is(mad.NoRecords) {
		c.made.broadcast = &mgid
	} else if _, ok := c.groups.memberOf("this port's membership", known[1]); !ok {
		return
	}
	m.MTU, m.Rate = mad.Exactly|group.MTU&codeBits, mad.Exactly|group.Rate&codeBits
	for _, t := range []trial{
		{"the join", memberRequest(mad.JoinMask, m).As(mad.Set)},
		{"a join with its MTU and rate", memberRequest(mad.JoinMask|byMTU|byRate, m).As(mad.Set)},
	} {
		if got, ok := c.groups.memberOf(t.what, c.ask(t.request)); ok {
			c.sameFields(t.what, groupFields(&group), groupFields(&got))
			c.sameFields(t.what, chosenFields(&group), chosenFields(&got))
		}
	}
}

func (c *multicastChecks) incompleteCreates() {
	var trials []trial
	for name, component := range map[string]mad.Mask{
		"MGID": mad.MemberMGID, "PortGID": mad.MemberPortGID, "JoinState": mad.MemberJoinState, "Q_Key": mad.MemberQKey,
		"P_Key": mad.MemberPKey, "TClass": mad.MemberTClass, "SL": mad.MemberSL, "FlowLabel": mad.MemberFlowLabel,
	} {
		create := c.groups.join(mad.CreateMask&^component, c.groups.numbered(incompleteGroup))
		trials = append(trials, trial{"a create without " + name, create})
	}
	c.expect(mad.TooFewComponents, trials...)
}

func (c *multicastChecks) impossible(mask mad.Mask, m mad.Member, more ...trial) {
	c.expect(mad.Invalid, append(more,
		trial{"a rate above 1,200 Gb/s", c.groups.selecting(mask, m, 0, mad.GreaterThan|rate1200G)},
		trial{"a rate below 2.5 Gb/s", c.groups.selecting(mask, m, 0, mad.LessThan|rate2G5)},
		trial{"an MTU above 4,096", c.groups.selecting(mask, m, mad.GreaterThan|mtu4096, 0)},
		trial{"an MTU below 256", c.groups.selecting(mask, m, mad.LessThan|mtu256, 0)})...)
}

func (c *multicastChecks) impossibleJoins() {
	m := c.groups.numbered(joinedGroup)
	if g, ok := c.groups.create(m); ok {
		c.impossible(mad.JoinMask, m,
			trial{"a rate above the group's", c.groups.selecting(mad.JoinMask, m, 0, mad.GreaterThan|g.Rate&codeBits)},
			trial{"an MTU below the group's", c.groups.selecting(mad.JoinMask, m, mad.LessThan|g.MTU&codeBits, 0)})
	}
}

func (c *multicastChecks) chosenMGIDs() {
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
	for _, want := range cases {
		requests = append(requests, c.groups.selecting(mad.CreateMask, c.groups.member(mad.GID{}), want.mtu, want.rate))
	}
	taken := map[uint16]mad.GID{}
	for i, r := range c.askAll(requests...) {
		want := cases[i]
		g, ok := c.groups.memberOf(want.what, r)
		if !ok {
			continue
		}
		c.groups.freshMLID(&g, taken)
		if g.MGID.Prefix()>>32 != saGroups {
			c.failf("%s: MGID %v does not begin ff12:a01b", want.what, g.MGID)
		}
		mtu, rate := g.MTU&codeBits, g.Rate&codeBits
		if mtu < want.leastMTU || mtu > want.mostMTU || want.rate != 0 && rate != want.rate&codeBits {
			c.failf("%s: the group has MTU code %d and rate code %d", want.what, mtu, rate)
		}
	}
}

func (c *multicastChecks) namedGroups() {
	var wanted []mad.Member
	var creates, gets []sa.Request
	for i, prefix := range []uint64{linkLocalGroups, wideGroups, wellKnownGroups} {
		m := c.groups.member(c.mgid(prefix, namedGroup))
		m.TClass, m.FlowLabel = uint8(i), uint32(i)
		wanted = append(wanted, m)
		creates = append(creates, c.groups.join(mad.CreateMask, m))
		gets = append(gets, memberRequest(mad.MemberMGID|mad.MemberPortGID, m))
	}
	created, taken := c.askAll(creates...), map[uint16]mad.GID{}
	for i, r := range c.askAll(gets...) {
		name := wanted[i].MGID.String()
		if g, ok := c.groups.memberOf("creating "+name, created[i]); ok {
			c.sameFields("creating "+name, groupFields(&wanted[i]), groupFields(&g))
			c.groups.freshMLID(&g, taken)
			if g, ok := c.groups.memberOf("a Get of "+name, r); ok {
				c.sameFields("a Get of "+name, groupFields(&wanted[i]), groupFields(&g))
			}
		}
	}
}

func (c *multicastChecks) invalidCreates() {
	var trials []trial
	// Not multicast, twice; a reserved flag; and the SA's own signature.
	for _, prefix := range []uint64{0xfa12_a01c << 32, 0xef12_a01c << 32, 0xff22_a01c << 32, saGroups << 32} {
		m := c.groups.member(c.mgid(prefix, invalidGroup))
		trials = append(trials, trial{"creating " + m.MGID.String(), c.groups.join(mad.CreateMask, m)})
	}
	for _, state := range []uint8{mad.NonMember, mad.SendOnlyNonMember} {
		m := c.groups.numbered(invalidGroup)
		m.JoinState = state
		what := fmt.Sprintf("a create with join state %d", state)
		trials = append(trials, trial{what, c.groups.join(mad.CreateMask, m)})
	}
	c.expect(mad.Invalid, trials...)
}

func (c *multicastChecks) joinStates() {
	const refused = 0xff
	m := c.groups.numbered(stateGroup)
	if _, ok := c.groups.create(m); !ok {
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
		t := trial{fmt.Sprintf("a join with %d in state %d", move.state, held), c.groups.join(mad.JoinMask, m)}
		if move.method == mad.Delete {
			t.what = fmt.Sprintf("a leave with %d in state %d", move.state, held)
			t.request = c.groups.leave(m.MGID, c.GID, move.state)
		}
		if move.gives == refused {
			c.expectRefusal(t)
		} else if got, ok := c.groups.memberOf(t.what, c.ask(t.request)); ok {
			held = got.JoinState
			if held != move.gives {
				c.failf("%s gives state %d, expected %d", t.what, held, move.gives)
			}
		}
		if c.failed() {
			return
		}
	}
}

func (c *multicastChecks) proxy() {
	other, ok := c.view.otherCA()
	if !ok {
		c.skip(noOtherCA)
		return
	}
	m := c.groups.numbered(proxyGroup)
	m.PortGID = c.gidOf(other.PortGUID)
	if _, ok := c.groups.create(m); !ok {
		return
	}
	c.note("for port " + human.GUID(other.PortGUID))
	ownLeave := c.groups.leave(m.MGID, c.GID, mad.FullMember)
	c.expect(mad.Invalid, trial{"a leave of this port, which is no member", ownLeave})
	c.expect(mad.OK, trial{"a Get of the other port's membership", memberRequest(mad.MemberMGID|mad.MemberPortGID, m)})
	c.expect(mad.OK, trial{"the other port's leave", c.groups.leave(m.MGID, m.PortGID, mad.FullMember)})
	c.expect(mad.NoRecords, trial{"a Get of the group after that", memberRequest(mad.MemberMGID, m)})
}

// allMLIDs creates groups until the SA has no MLID left, and gives them back at once.
func (c *multicastChecks) allMLIDs() {
	if c.Guarded {
		c.skip("it uses up the subnet's MLIDs: give --force")
		return
	}
	const atOnce = 256
	var held []mad.GID
	taken, full := map[uint16]mad.GID{}, false
	for first := 0; !full && !c.failed(); first += atOnce {
		filler := func(i int) mad.Member { return c.groups.numbered(fillerGroups + first + i) }
		create := func(i int) sa.Request { return c.groups.join(mad.CreateMask, filler(i)) }
		c.each(atOnce, create, func(i int, r sa.Reply) {
			if r.Is(mad.NoResources) {
				full = true
			} else if g, ok := c.groups.memberOf("creating "+filler(i).MGID.String(), r); ok {
				held = append(held, filler(i).MGID)
				c.groups.freshMLID(&g, taken) // so an SA that never refuses soon fails the check
			}
		})
	}
	leave := func(i int) sa.Request { return c.groups.leave(held[i], c.GID, mad.FullMember) }
	c.pipeline(sa.Batch{N: len(held), Once: true}, leave, func(i int, r sa.Reply) {
		c.groups.memberOf("leaving "+held[i].String(), r)
	})
	last := c.groups.join(mad.CreateMask, c.groups.numbered(lastGroup))
	c.expect(mad.OK, trial{"a create after the groups were left", last})
	c.note(human.Plural(len(held), "group") + " until the first refusal")
}
