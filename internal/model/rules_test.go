package model_test

import (
	"testing"
	"time"

	"ibstress/internal/model"
	"ibstress/mad"
	"ibstress/ring"
)

// TestRules holds the model and OpenSM to the rules that the loads rely on.
func TestRules(t *testing.T) {
	for name, connect := range map[string]func(testing.TB, int) *client{"model": modelClient, "OpenSM": labClient} {
		t.Run(name, func(t *testing.T) {
			c := connect(t, 8)
			groupLife(c)
			joinStates(c)
			hiddenMembers(c)
			silence(c)
			mlidLeak(c)
		})
	}
}

func groupLife(c *client) {
	g := mgid(1)
	c.expect("join a missing group", join(g, 2, 1), mad.TooFewComponents)
	c.expect("create as a non-member", create(g, 2, 2), mad.Invalid)
	c.expect("create for an unknown port", create(g, 99, 1), mad.Invalid)
	c.expect("create", create(g, 2, 1), mad.OK)
	c.expect("join twice", join(g, 2, 1), mad.OK)
	c.expect("join as a non-member", join(g, 3, 2), mad.OK)
	c.expect("leave without being a member", leave(g, 4, 1), mad.Invalid)
	c.expect("the last full member leaves", leave(g, 2, 1), mad.OK)
	c.expect("the group went with it", leave(g, 3, 2), mad.Invalid)

	c.expect("join the broadcast group", join(mad.Broadcast, 2, 1), mad.OK)
	c.expect("empty it", leave(mad.Broadcast, 2, 1), mad.OK)
	c.expect("it stays", member(mad.Get, mad.MemberMGID, mad.Broadcast, 0, 0), mad.OK)

	first := mad.ParseMember(c.expect("ask for an MGID", create(mad.GID{}, 2, 1), mad.OK).Data())
	second := mad.ParseMember(c.expect("ask again", create(mad.GID{}, 2, 1), mad.OK).Data())
	if first.MGID.Prefix()>>32 != 0xff12a01b || first.MGID == second.MGID || second.MLID != first.MLID+1 {
		c.t.Errorf("made up %+v and %+v", first, second)
	}
	c.expect("leave it", leave(first.MGID, 2, 1), mad.OK)
	c.expect("leave the other", leave(second.MGID, 2, 1), mad.OK)
	c.expect("create it again by name", create(first.MGID, 2, 1), mad.Invalid)

	var probe ring.MAD
	mad.SA{Local: gid(1)}.Probe(1, &probe)
	c.expect("the probe of the queue of writes", probe, mad.Invalid)
}

func joinStates(c *client) {
	g := mgid(2)
	for i, step := range []struct {
		request ring.MAD
		state   uint8
	}{{create(g, 2, 1), 1}, {join(g, 2, 2), 3}, {leave(g, 2, 2), 1}, {join(g, 2, 4), 5}, {join(g, 2, 2), 7}, {leave(g, 2, 2), 5}, {leave(g, 2, 5), 0}} {
		if got := mad.MemberStateOf(c.expect("change the state", step.request, mad.OK).Data()); got != step.state {
			c.t.Errorf("step %d left join state %d, want %d", i, got, step.state)
		}
	}
}

func hiddenMembers(c *client) {
	g := mgid(3)
	c.expect("create", create(g, 1, 1), mad.OK)
	c.expect("join by proxy", join(g, 2, 1), mad.OK)
	get := member(mad.Get, mad.MemberMGID|mad.MemberPortGID, g, 2, 0)
	if r := mad.ParseMember(c.expect("get a member", get, mad.OK).Data()); r.PortGID != (mad.GID{}) || r.JoinState != 0 {
		c.t.Errorf("without the key: %+v", r)
	}
	if r := mad.ParseMember(c.expect("get with the key", keyed(get, model.Key), mad.OK).Data()); r.PortGID != gid(2) || r.JoinState != 1 || !r.Proxy {
		c.t.Errorf("with the key: %+v", r)
	}
	c.expect("get a stranger", member(mad.Get, mad.MemberMGID|mad.MemberPortGID, g, 3, 0), mad.NoRecords)
	c.expect("get all members", keyed(member(mad.Get, mad.MemberMGID, g, 0, 0), model.Key), mad.TooManyRecords)
	c.expect("leave", leave(g, 1, 1), mad.OK)
	c.expect("leave by proxy", leave(g, 2, 1), mad.OK)
}

func silence(c *client) {
	for what, r := range map[string]ring.MAD{
		"a wrong key":          keyed(request(mad.Get, mad.AttrClassPortInfo, 0, nil), 7),
		"an unknown attribute": request(mad.Get, 0x77, 0, nil),
		"a Set of a node":      request(mad.Set, mad.AttrNode, 0, nil),
	} {
		if reply := c.await(r, 100*time.Millisecond); reply != nil {
			c.t.Errorf("%s was answered with %v", what, reply.Status())
		}
	}
}

func mlidLeak(c *client) {
	for i := range testMLIDs - 1 { // the broadcast group has one
		c.expect("create with states 1 and 8", create(mgid(100+i), 2, 9), mad.OK)
		c.expect("leave state 1", leave(mgid(100+i), 2, 1), mad.OK)
	}
	c.expect("create one more", create(mgid(4), 2, 1), mad.NoResources)
	c.expect("the port is out", member(mad.Get, mad.MemberMGID|mad.MemberPortGID, mgid(100), 2, 0), mad.NoRecords)
	c.expect("and cannot leave state 8", leave(mgid(100), 2, 8), mad.Invalid)
	c.expect("another join", join(mgid(100), 2, 1), mad.OK)
	c.expect("and leave", leave(mgid(100), 2, 1), mad.OK)
	stays := mad.ParseMember(c.expect("the group stays", member(mad.Get, mad.MemberMGID, mgid(100), 0, 0), mad.OK).Data())
	c.expect("and has its MLID", request(mad.Get, mad.AttrMCMember, mad.MemberMLID, (&mad.Member{MLID: stays.MLID}).Put), mad.OK)
	c.expect("the key hides it", keyed(member(mad.Get, mad.MemberMGID, mgid(100), 0, 0), model.Key), mad.NoRecords)
}
