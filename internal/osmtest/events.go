package osmtest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"ibstress/internal/human"
	"ibstress/internal/lab"
	"ibstress/internal/sa"
	"ibstress/mad"
)

// eventChecks subscribes to traps, and waits for their Reports.
type eventChecks struct{ *session }

func (c *eventChecks) subscriptionSteps() []step {
	return []step{
		{"validate", "subscribe and unsubscribe", func() {
			// Subscribing twice makes one subscription.
			if !c.cannotUnsubscribe() && c.subscribe(mad.TrapPortUp, mad.TrapPortUp) && c.unsubscribe(mad.TrapPortUp) {
				c.expectRefusal(trial{"unsubscribing again", c.subscription(mad.TrapPortUp, false)})
			}
		}},
		{"validate", "list of subscriptions", c.listSubscriptions},
		{"validate", "Get of InformInfo", func() {
			c.expectRefusal(trial{"the Get", sa.Get(mad.AttrInformInfo, 0, nil)})
		}},
	}
}

func (c *eventChecks) eventSteps() []step {
	return []step{
		{"events", "traps 66 and 67", c.listening(c.groupTraps)},
		{"events", "none after unsubscribing", c.listening(c.afterUnsubscribing)},
	}
}

func (c *eventChecks) trapSteps() []step {
	return []step{{"traps", "traps 65 and 64", c.listening(c.portTraps)}}
}

// mark tells the run's subscriptions from any that the host has. It is never 0 or 0xFFFF, as theirs are.
func (c *eventChecks) mark() uint16 { return uint16(c.Tag%0xfffe + 1) }

func (c *eventChecks) subscription(trap uint16, on bool) sa.Request {
	r := sa.GetLike(mad.AttrInformInfo, 0, &mad.Inform{Trap: trap, Subscribe: on, Mark: c.mark()}).As(mad.Set)
	r.Once = !on
	return r
}

func (c *eventChecks) subscribe(traps ...uint16) bool {
	if c.made.subscriptions == nil {
		c.made.subscriptions = map[uint16]bool{}
	}
	var trials []trial
	for _, trap := range traps {
		c.made.subscriptions[trap] = true
		trials = append(trials, trial{fmt.Sprintf("subscribing to trap %d", trap), c.subscription(trap, true)})
	}
	return c.expect(mad.OK, trials...)
}

// IbsimFault is why the end of a subscription cannot be checked through ibsim. Its library never
// sets the P_Key index of a request, and OpenSM knows a subscriber by all the bytes of its address.
const IbsimFault = "ibsim gives the SM an uninitialised P_Key index, so unsubscribing works only by chance"

// cannotUnsubscribe skips the check if its outcome would be up to IbsimFault.
func (c *eventChecks) cannotUnsubscribe() bool {
	if c.ViaIbsim {
		c.skip(IbsimFault)
	}
	return c.ViaIbsim
}

// unsubscribe reports whether the subscription is known to have ended.
func (c *eventChecks) unsubscribe(trap uint16) bool {
	if c.ViaIbsim { // the clean-up tries again
		c.ask(c.subscription(trap, false))
		return false
	}
	ok := c.expect(mad.OK, trial{fmt.Sprintf("unsubscribing from trap %d", trap), c.subscription(trap, false)})
	if ok {
		delete(c.made.subscriptions, trap)
	}
	return ok
}

// listed reports whether the SA lists the run's subscription to a trap, and whether that is known.
func (c *eventChecks) listed(trap uint16) (listed, known bool) {
	r := c.ask(sa.Get(mad.AttrInformInfoRecord, mad.BySubscriber, c.GID[:]).Table())
	if c.unsupported(r) || r.MayBeCut() && c.lacksRMPP() {
		return false, false
	}
	records, known := c.recordsOf("this port's subscriptions", r, mad.InformRecordSize)
	return slices.ContainsFunc(records, func(record []byte) bool {
		info := mad.ParseInform(record[mad.InformOffset:])
		return mad.GID(record) == c.GID && info.Trap == trap && info.Mark == c.mark()
	}), known
}

func (c *eventChecks) listSubscriptions() {
	const trap = mad.TrapPortUp
	if !c.subscribe(trap) {
		return
	}
	if listed, known := c.listed(trap); known && !listed {
		c.failf("the SA does not list the subscription to trap %d", trap)
	}
	if c.ViaIbsim {
		c.note("its end is not checked: " + IbsimFault)
	}
	if c.unsubscribe(trap) {
		if listed, _ := c.listed(trap); listed {
			c.failf("the SA still lists the subscription to trap %d after it was ended", trap)
		}
	}
}

// inbox takes the Reports that come during one check.
type inbox struct {
	*session
	reports *sa.Reports
	notices []mad.Notice
}

// listening makes a check that gets Reports. It ends the subscriptions that the check leaves.
func (c *eventChecks) listening(check func(*inbox)) func() {
	return func() {
		l, err := c.Listen()
		if err != nil {
			c.skip("cannot receive Reports: " + err.Error())
			return
		}
		defer l.Close()
		box := &inbox{session: c.session}
		box.reports, c.stopped = sa.NewReports(l)
		if c.stopped != nil {
			return
		}
		check(box)
		for trap := range c.made.subscriptions {
			c.unsubscribe(trap)
		}
		if c.stopped == nil {
			c.stopped = box.receive()
		}
	}
}

// receive takes and acknowledges the Reports that wait.
func (b *inbox) receive() error {
	return b.reports.Take(func(n mad.Notice) { b.notices = append(b.notices, n) })
}

// await takes Reports until done is true, for Wait at most.
func (b *inbox) await(done func() bool) bool {
	for end, overdue := time.Now().Add(b.Wait), false; b.stopped == nil && !overdue && !done(); {
		overdue = time.Now().After(end)
		b.stopped = cmp.Or(b.receive(), context.Cause(b.ctx))
	}
	return done()
}

func (b *inbox) has(trap uint16, gid mad.GID) bool {
	return slices.ContainsFunc(b.notices, func(n mad.Notice) bool { return n.Trap == trap && n.GID == gid })
}

// expectReport fails the check unless a trap is reported about a GID.
func (b *inbox) expectReport(trap uint16, gid mad.GID) bool {
	if !b.await(func() bool { return b.has(trap, gid) }) {
		return b.failf("no Report of trap %d about %v came within %v", trap, gid, b.Wait)
	}
	return true
}

func (c *eventChecks) groupTraps(b *inbox) {
	m := c.groups.numbered(reportedGroup)
	if !c.subscribe(mad.TrapGroupCreated, mad.TrapGroupDeleted) {
		return
	}
	if _, ok := c.groups.create(m); ok && b.expectReport(mad.TrapGroupCreated, m.MGID) && c.groups.destroy(&m) {
		b.expectReport(mad.TrapGroupDeleted, m.MGID)
	}
}

// afterUnsubscribing needs no wait for what must not come: trap 66 would be ahead of trap 67.
func (c *eventChecks) afterUnsubscribing(b *inbox) {
	m := c.groups.numbered(unreportedGroup)
	const created, deleted = mad.TrapGroupCreated, mad.TrapGroupDeleted
	if c.cannotUnsubscribe() || !c.subscribe(created, deleted) || !c.unsubscribe(created) {
		return
	}
	if _, ok := c.groups.create(m); !ok || !c.groups.destroy(&m) {
		return
	}
	if b.expectReport(deleted, m.MGID) && b.has(created, m.MGID) {
		c.failf("trap %d about %v was reported after its subscription ended", created, m.MGID)
	}
}

func (c *eventChecks) portTraps(b *inbox) {
	if !c.subscribe(mad.TrapPortUp, mad.TrapPortDown) {
		return
	}
	if !c.inLab() {
		c.awaitPorts(b)
		return
	}
	other, ok := c.view.otherCA()
	if sm, _ := c.view.nodeAt(c.SMLID); !ok || other.NodeGUID == sm.NodeGUID {
		c.skip("the fabric has no CA to unlink but this one and the SM's")
		return
	}
	node, _ := c.Fabric.NodeOf(other.PortGUID)
	for _, move := range []struct {
		kind string
		trap uint16
	}{{lab.Unlink, mad.TrapPortDown}, {lab.Relink, mad.TrapPortUp}} {
		// The cable goes back in even after an interrupt.
		_, err := c.Fabric.Do(context.WithoutCancel(c.ctx), lab.Action{Kind: move.kind, Node: node})
		if err != nil {
			c.failf("%v", err)
		} else if !c.failed() {
			b.expectReport(move.trap, c.gidOf(other.PortGUID))
		}
	}
	c.note("port " + human.GUID(other.PortGUID) + " was unlinked and linked again")
}

// awaitPorts waits for someone to pull a cable and plug it in.
func (c *eventChecks) awaitPorts(b *inbox) {
	var seen []string
	both := b.await(func() bool {
		seen = nil
		for _, trap := range []uint16{mad.TrapPortDown, mad.TrapPortUp} {
			if i := slices.IndexFunc(b.notices, func(n mad.Notice) bool { return n.Trap == trap }); i >= 0 {
				seen = append(seen, fmt.Sprintf("trap %d about %v", trap, b.notices[i].GID))
			}
		}
		return len(seen) == 2
	})
	switch {
	case both:
		c.note(strings.Join(seen, ", "))
	case c.Flow == All:
		c.skip(fmt.Sprintf("no port both went and came within %v", c.Wait))
	case seen == nil:
		c.failf("no Report came within %v: pull a host's cable and plug it in while the flow waits, or raise -w",
			c.Wait)
	default:
		c.failf("only %s came within %v", seen[0], c.Wait)
	}
}
