package osmtest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"ibstress/engine"
	"ibstress/internal/human"
	"ibstress/internal/lab"
	"ibstress/internal/sa"
	"ibstress/mad"
	"ibstress/ring"
)

var subscriptionSteps = []step{
	{"validate", "subscribe and unsubscribe", func(s *session) {
		// Subscribing twice makes one subscription.
		if !s.cannotUnsubscribe() && s.subscribe(mad.TrapPortUp, mad.TrapPortUp) && s.unsubscribe(mad.TrapPortUp) {
			s.expectRefusal(trial{"unsubscribing again", s.subscription(mad.TrapPortUp, false)})
		}
	}},
	{"validate", "list of subscriptions", (*session).listSubscriptions},
	{"validate", "Get of InformInfo", func(s *session) { s.expectRefusal(trial{"the Get", sa.Get(mad.AttrInformInfo, 0, nil)}) }},
}

var eventSteps = []step{
	{"events", "traps 66 and 67", listening((*session).groupTraps)},
	{"events", "none after unsubscribing", listening((*session).afterUnsubscribing)},
}

var trapSteps = []step{{"traps", "traps 65 and 64", listening((*session).portTraps)}}

// mark tells the run's subscriptions from any that the host has. It is never 0 or 0xFFFF, as theirs are.
func (s *session) mark() uint16 { return uint16(s.Tag%0xfffe + 1) }

func (s *session) subscription(trap uint16, on bool) sa.Request {
	r := sa.GetLike(mad.AttrInformInfo, 0, &mad.Inform{Trap: trap, Subscribe: on, Mark: s.mark()}).As(mad.Set)
	r.Once = !on
	return r
}

func (s *session) subscribe(traps ...uint16) bool {
	if s.made.subscriptions == nil {
		s.made.subscriptions = map[uint16]bool{}
	}
	var trials []trial
	for _, trap := range traps {
		s.made.subscriptions[trap] = true
		trials = append(trials, trial{fmt.Sprintf("subscribing to trap %d", trap), s.subscription(trap, true)})
	}
	return s.expect(mad.OK, trials...)
}

// IbsimFault is why the end of a subscription cannot be checked through ibsim. Its library never
// sets the P_Key index of a request, and OpenSM knows a subscriber by all the bytes of its address.
const IbsimFault = "ibsim gives the SM an uninitialised P_Key index, so unsubscribing works only by chance"

// cannotUnsubscribe skips the check if its outcome would be up to IbsimFault.
func (s *session) cannotUnsubscribe() bool {
	if s.ViaIbsim {
		s.skip(IbsimFault)
	}
	return s.ViaIbsim
}

// unsubscribe reports whether the subscription is known to have ended.
func (s *session) unsubscribe(trap uint16) bool {
	if s.ViaIbsim { // the clean-up tries again
		s.ask(s.subscription(trap, false))
		return false
	}
	ok := s.expect(mad.OK, trial{fmt.Sprintf("unsubscribing from trap %d", trap), s.subscription(trap, false)})
	if ok {
		delete(s.made.subscriptions, trap)
	}
	return ok
}

// listed reports whether the SA lists the run's subscription to a trap, and whether that is known.
func (s *session) listed(trap uint16) (listed, known bool) {
	r := s.ask(sa.Get(mad.AttrInformInfoRecord, mad.BySubscriber, s.GID[:]).Table())
	if s.unsupported(r) || r.MayBeCut() && s.lacksRMPP() {
		return false, false
	}
	records, known := s.recordsOf("this port's subscriptions", r, mad.InformRecordSize)
	return slices.ContainsFunc(records, func(record []byte) bool {
		info := mad.ParseInform(record[mad.InformOffset:])
		return mad.GID(record) == s.GID && info.Trap == trap && info.Mark == s.mark()
	}), known
}

func (s *session) listSubscriptions() {
	const trap = mad.TrapPortUp
	if !s.subscribe(trap) {
		return
	}
	if listed, known := s.listed(trap); known && !listed {
		s.failf("the SA does not list the subscription to trap %d", trap)
	}
	if s.ViaIbsim {
		s.note("its end is not checked: " + IbsimFault)
	}
	if s.unsubscribe(trap) {
		if listed, _ := s.listed(trap); listed {
			s.failf("the SA still lists the subscription to trap %d after it was ended", trap)
		}
	}
}

// inbox takes the Reports that come during one check.
type inbox struct {
	*session
	listener engine.Transport
	in       *ring.Inbox
	out      *ring.Outbox
	notices  []mad.Notice
}

// listening makes a check that gets Reports. It ends the subscriptions that the check leaves.
func listening(check func(*session, *inbox)) func(*session) {
	return func(s *session) {
		l, err := s.Listen()
		if err != nil {
			s.skip("cannot receive Reports: " + err.Error())
			return
		}
		defer l.Close()
		const batch = 64
		box := &inbox{session: s, listener: l, in: ring.NewInbox(batch), out: ring.NewOutbox(batch)}
		if s.stopped = l.Reserve(1); s.stopped != nil {
			return
		}
		check(s, box)
		for trap := range s.made.subscriptions {
			s.unsubscribe(trap)
		}
		if s.stopped == nil {
			_, s.stopped = box.receive()
		}
	}
}

// receive takes and acknowledges the Reports that wait.
func (b *inbox) receive() (more bool, err error) {
	if more, err = b.listener.Receive(b.in); err != nil {
		return false, err
	}
	for _, a := range b.in.Arrivals {
		m := mad.Message(a.MAD)
		if a.Expired || !mad.Holds(m, mad.NoticeSize) || m.Method() != mad.Report || m.Attribute() != mad.AttrNotice {
			continue
		}
		if n := mad.ParseNotice(m.Data()); n.Generic {
			b.notices = append(b.notices, n)
		}
		if !b.out.Full() { // else the SA will repeat it
			answer := b.out.Add(ring.Envelope{})
			*answer = ring.MAD{}
			copy(answer[:], m)
			mad.Message(answer[:]).SetMethod(mad.Report.Reply())
		}
	}
	if b.out.Len == 0 {
		return more, nil
	}
	n, err := b.listener.Send(b.out)
	b.out.Drop(n)
	return more, err
}

// await takes Reports until done is true, for Wait at most.
func (b *inbox) await(done func() bool) bool {
	const longestWait = 25 * time.Millisecond
	for end := time.Now().Add(b.Wait); b.stopped == nil; {
		overdue := time.Now().After(end)
		var more bool
		if more, b.stopped = b.receive(); done() || overdue {
			break
		}
		if b.stopped == nil && !more {
			b.stopped = b.listener.Wait(longestWait)
		}
		if b.stopped == nil {
			b.stopped = context.Cause(b.ctx)
		}
	}
	return done()
}

func (b *inbox) has(trap uint16, gid mad.GID) bool {
	return slices.ContainsFunc(b.notices, func(n mad.Notice) bool { return n.Trap == trap && n.GID == gid })
}

// expectReport fails the check unless a trap is reported about a GID.
func (b *inbox) expectReport(trap uint16, gid mad.GID) bool {
	return b.await(func() bool { return b.has(trap, gid) }) || b.failf("no Report of trap %d about %v came within %v", trap, gid, b.Wait)
}

func (s *session) destroy(m *mad.Member) bool {
	return s.expect(mad.OK, trial{"leaving " + m.MGID.String(), s.leave(m.MGID, s.GID, mad.FullMember)})
}

func (s *session) groupTraps(b *inbox) {
	m := s.ownGroup(reportedGroup)
	if !s.subscribe(mad.TrapGroupCreated, mad.TrapGroupDeleted) {
		return
	}
	if _, ok := s.create(m); ok && b.expectReport(mad.TrapGroupCreated, m.MGID) && s.destroy(&m) {
		b.expectReport(mad.TrapGroupDeleted, m.MGID)
	}
}

// afterUnsubscribing needs no wait for what must not come: trap 66 would be ahead of trap 67.
func (s *session) afterUnsubscribing(b *inbox) {
	m := s.ownGroup(unreportedGroup)
	if s.cannotUnsubscribe() || !s.subscribe(mad.TrapGroupCreated, mad.TrapGroupDeleted) || !s.unsubscribe(mad.TrapGroupCreated) {
		return
	}
	if _, ok := s.create(m); ok && s.destroy(&m) && b.expectReport(mad.TrapGroupDeleted, m.MGID) && b.has(mad.TrapGroupCreated, m.MGID) {
		s.failf("trap %d about %v was reported after its subscription ended", mad.TrapGroupCreated, m.MGID)
	}
}

func (s *session) portTraps(b *inbox) {
	if !s.subscribe(mad.TrapPortUp, mad.TrapPortDown) {
		return
	}
	if _, ours := s.Fabric.NodeOf(s.GID.GUID()); !ours {
		s.awaitPorts(b)
		return
	}
	other, ok := s.otherCA()
	if sm, _ := s.nodeAt(s.SMLID); !ok || other.NodeGUID == sm.NodeGUID {
		s.skip("the fabric has no CA to unlink but this one and the SM's")
		return
	}
	node, _ := s.Fabric.NodeOf(other.PortGUID)
	for _, move := range []struct {
		kind string
		trap uint16
	}{{lab.Unlink, mad.TrapPortDown}, {lab.Relink, mad.TrapPortUp}} {
		// The cable goes back in even after an interrupt.
		if _, err := s.Fabric.Do(context.WithoutCancel(s.ctx), lab.Action{Kind: move.kind, Node: node}, nil); err != nil {
			s.failf("%v", err)
		} else if !s.failed() {
			b.expectReport(move.trap, s.gidOf(other.PortGUID))
		}
	}
	s.note("port " + human.GUID(other.PortGUID) + " was unlinked and linked again")
}

// awaitPorts waits for someone to pull a cable and plug it in.
func (s *session) awaitPorts(b *inbox) {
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
		s.note(strings.Join(seen, ", "))
	case s.Flow == All:
		s.skip(fmt.Sprintf("no port both went and came within %v", s.Wait))
	case seen == nil:
		s.failf("no Report came within %v: pull a host's cable and plug it in while the flow waits, or raise -w", s.Wait)
	default:
		s.failf("only %s came within %v", seen[0], s.Wait)
	}
}
