package osmtest

import (
	"fmt"

	"ibstress/mad"
)

// repeatedJoins sees that a port counts once among a group's full members, however often it joins.
func (c *multicastChecks) repeatedJoins() {
	cases := [][]uint8{{mad.FullMember, mad.FullMember}, {mad.FullMember, mad.FullMember | mad.NonMember}}
	if c.inLab() { // an SM need not know send-only full members
		cases = append(cases, []uint8{mad.SendOnlyFullMember, mad.SendOnlyFullMember}, []uint8{mad.FullMember, mad.SendOnlyFullMember})
	}
	for i, states := range cases {
		m := c.groups.numbered(rejoinedGroups + i)
		c.joinAndLeave(m, states...)
		c.expect(mad.NoRecords, groupAfter(fmt.Sprintf("its only member joined with the states %d, and left", states), m))
	}
}

// repeatedJoinsOfTwo sees that a group lasts until the second of its two full members has left, and no longer.
func (c *multicastChecks) repeatedJoinsOfTwo() {
	other, ok := c.view.otherCA()
	if !ok {
		c.skip(noOtherCA)
		return
	}
	first := c.groups.numbered(sharedGroup)
	create := c.groups.selecting(mad.CreateMask, first, mad.Exactly|mtu256, mad.Exactly|rate2G5) // which any port can join
	if !c.expect(mad.OK, trial{"creating " + first.MGID.String(), create}) {
		return
	}
	second := first
	second.PortGID = c.gidOf(other.PortGUID)
	c.joinAndLeave(second, mad.FullMember, mad.FullMember)
	if c.expect(mad.OK, groupAfter("a second member joined twice, and left", first)) && c.groups.destroy(&first) {
		c.expect(mad.NoRecords, groupAfter("a second member joined twice, and both left", first))
	}
}

// joinAndLeave joins with each of some states in turn, and then leaves all of them at once.
func (c *multicastChecks) joinAndLeave(m mad.Member, states ...uint8) {
	var held uint8
	for _, state := range states {
		held |= state
	}
	leave := trial{fmt.Sprintf("leaving %v with state %d", m.MGID, held), c.groups.leave(m.MGID, m.PortGID, held)}
	if held&mad.SendOnlyFullMember != 0 { // the clean-up of groups does not try this state
		c.made.undo = append(c.made.undo, leave)
	}
	for _, m.JoinState = range states {
		c.expect(mad.OK, trial{fmt.Sprintf("joining %v with state %d", m.MGID, m.JoinState), c.groups.join(mad.CreateMask, m)})
	}
	c.expect(mad.OK, leave)
}

// groupAfter asks for a group without the key, with which an SA lists members and so hides a group that has none.
func groupAfter(event string, m mad.Member) trial {
	return trial{fmt.Sprintf("a Get of group %v after %s", m.MGID, event), memberRequest(mad.MemberMGID, m).WithKey(0)}
}
