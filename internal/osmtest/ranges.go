package osmtest

import (
	"fmt"

	"ibstress/mad"
)

// rangeSteps is for labs: a subscription with a range of LIDs has no room for the run's mark.
func (c *eventChecks) rangeSteps() []step {
	return []step{{"reports", "ranges of LIDs", c.listening(c.lidRanges)}}
}

// lidRanges puts the SM, which issues the traps about groups, at each end of a range and just outside it.
func (c *eventChecks) lidRanges(b *inbox) {
	if c.Limited {
		c.skip("a limited member may not subscribe to the traps of ports that it cannot see")
		return
	}
	if c.cannotUnsubscribe() || !c.subscribe(mad.TrapGroupDeleted) {
		return
	}
	sm := c.SMLID
	for i, lids := range []mad.LIDRange{
		{Begin: sm, End: sm + 1}, {Begin: sm - 1, End: sm}, {Begin: sm, End: sm},
		{Begin: sm + 1, End: sm + 1}, {Begin: sm - 1, End: sm - 1},
	} {
		if !c.failed() {
			c.lidRange(b, lids, c.groups.numbered(rangeGroups+i))
		}
	}
}

// lidRange needs no wait for what must not come: trap 66 would be ahead of trap 67, which has no range.
func (c *eventChecks) lidRange(b *inbox, lids mad.LIDRange, m mad.Member) {
	const created, deleted = mad.TrapGroupCreated, mad.TrapGroupDeleted
	what := fmt.Sprintf("a subscription to the LIDs 0x%X to 0x%X", lids.Begin, lids.End)
	on, off := c.subscription(created, true), c.subscription(created, false)
	lids.Put(on.Record())
	lids.Put(off.Record())
	c.made.undo = append(c.made.undo, trial{what, off})
	inside := lids.Begin <= c.SMLID && c.SMLID <= lids.End
	r := c.ask(on)
	if r.Is(mad.Invalid) && (lids.Begin == 0 || !inside) { // an SA may refuse LIDs that no port has
		return
	}
	if _, ok := c.recordOf(what, r, mad.InformSize); !ok {
		return
	}
	if _, ok := c.groups.create(m); !ok || !c.groups.destroy(&m) || !b.expectReport(deleted, m.MGID) {
		return
	}
	reported := func() bool { return b.has(created, m.MGID) }
	if inside && !b.await(reported) {
		c.failf("%s got no Report of trap %d from the SM at LID 0x%X", what, created, c.SMLID)
	}
	if !inside && reported() {
		c.failf("%s got a Report of trap %d from the SM at LID 0x%X", what, created, c.SMLID)
	}
	c.expect(mad.OK, trial{"the end of " + what, off})
}
