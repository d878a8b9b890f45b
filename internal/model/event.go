package model

import (
	"fmt"
	"os"
	"slices"
	"time"

	"ibstress/engine"
	subnet "ibstress/internal/fabric"
	"ibstress/mad"
	"ibstress/ring"
)

// maxReports is the most Reports that wait for a listener.
const maxReports = 1 << 14

// events is the subscriptions, and the Reports on their way to the client.
type events struct {
	subscriptions []subscription
	listener      *Listener
	reportTID     uint32
	unanswered    map[uint32]bool
}

type subscription struct {
	node int
	info [mad.InformSize]byte
}

func (s *subscription) wants(trap, issuerLID uint16) bool {
	wanted, lids := mad.ParseInform(s.info[:]).Trap, mad.InformRangeOf(s.info[:])
	inRange := lids.Begin == mad.AnyLID || lids.Begin <= issuerLID && issuerLID <= lids.End
	return inRange && (wanted == trap || wanted == mad.AnyTrap)
}

func (sa *SA) inform(q *query) mad.Status {
	const subscribe = 23
	switch {
	case q.method != mad.Set:
		return mad.Unsupported
	case q.record[subscribe] > 1:
		return mad.Invalid
	}
	s := subscription{q.from, [mad.InformSize]byte(q.record)}
	s.info[subscribe] = 1
	switch at, wanted := slices.Index(sa.subscriptions, s), q.record[subscribe] == 1; {
	case wanted && at < 0:
		sa.subscriptions = append(sa.subscriptions, s)
	case !wanted && at < 0:
		return mad.Invalid
	case !wanted:
		sa.subscriptions = slices.Delete(sa.subscriptions, at, at+1)
	}
	copy(q.add(mad.InformSize), q.record[:mad.InformSize])
	return mad.OK
}

func (sa *SA) informRecord(q *query) mad.Status {
	for i := range sa.subscriptions {
		s := &sa.subscriptions[i]
		if gid := sa.gid(s.node); !q.has(mad.BySubscriber) || gid == mad.GID(q.record) {
			r := q.add(mad.InformRecordSize)
			copy(r, gid[:])
			copy(r[mad.InformOffset:], s.info[:])
		}
	}
	return mad.OK
}

// notify sends the listener a Report for each of the client's subscriptions to a trap.
func (sa *SA) notify(trap uint16, gid mad.GID) {
	for i := 0; i < len(sa.subscriptions) && sa.listener != nil && len(sa.unanswered) < maxReports; i++ {
		s := &sa.subscriptions[i]
		if s.node != sa.client() || !s.wants(trap, sa.lid(smNode)) {
			continue
		}
		var report ring.MAD
		m := mad.Request(&report, mad.Report, mad.AttrNotice, 0, 0)
		sa.reportTID++
		m.SetTID(sa.reportTID)
		(&mad.Notice{Generic: true, Trap: trap, IssuerLID: sa.lid(smNode), GID: gid}).Put(m.Data())
		sa.unanswered[sa.reportTID] = true
		sa.listener.reports = append(sa.listener.reports, report)
	}
}

// awaitsListener reports whether the SA takes no requests for now, so that a listener which is slower than it loses no Report.
func (sa *SA) awaitsListener() bool { return sa.listener != nil && len(sa.unanswered) >= maxReports/2 }

// UnansweredReports returns how many Reports the latest listener has not acknowledged.
func (sa *SA) UnansweredReports() int {
	sa.mu.Lock()
	defer sa.mu.Unlock()
	return len(sa.unanswered)
}

// Unlink pulls the cable of a host other than the SM's and the client's. Its memberships stay.
func (sa *SA) Unlink(guid uint64) error {
	sa.mu.Lock()
	defer sa.mu.Unlock()
	node := sa.byGUID(guid)
	if node <= sa.client() || sa.IsSwitch(node) {
		return fmt.Errorf("the model has no port 0x%016x to unlink", guid)
	}
	if sa.unlinked == nil {
		sa.unlinked = map[int]bool{}
	}
	sa.unlinked[node] = true
	sa.notify(mad.TrapPortDown, sa.gid(node))
	sa.raise(subnet.LinkDown, node)
	return nil
}

// Relink undoes Unlink.
func (sa *SA) Relink(guid uint64) error {
	sa.mu.Lock()
	defer sa.mu.Unlock()
	for node := range sa.unlinked {
		if sa.guid(node) == guid {
			delete(sa.unlinked, node)
			sa.notify(mad.TrapPortUp, sa.gid(node))
			sa.raise(subnet.PortActive, node)
			return nil
		}
	}
	return fmt.Errorf("port 0x%016x of the model is not unlinked", guid)
}

// Listener receives the client's Reports, and takes the answers to them.
type Listener struct {
	sa      *SA
	reports []ring.MAD // guarded by the SA's lock
}

var _ engine.Transport = (*Listener)(nil)

// Listen returns a new listener, which takes the place of any earlier one.
func (sa *SA) Listen() *Listener {
	sa.mu.Lock()
	defer sa.mu.Unlock()
	sa.listener, sa.unanswered = &Listener{sa: sa}, map[uint32]bool{}
	return sa.listener
}

// Limits implements engine.Transport.
func (*Listener) Limits() engine.Limits { return engine.Limits{MaxWindow: 1, OpenWindow: 1} }

// Reserve has nothing to do.
func (*Listener) Reserve(int) error { return nil }

// Refresh does nothing: the model never moves.
func (*Listener) Refresh() {}

// Close stops the Reports.
func (l *Listener) Close() error {
	l.sa.mu.Lock()
	defer l.sa.mu.Unlock()
	if l.sa.listener == l {
		l.sa.listener = nil
	}
	return nil
}

// Send takes answers to Reports.
func (l *Listener) Send(out *ring.Outbox) (int, error) {
	l.sa.mu.Lock()
	defer l.sa.mu.Unlock()
	if l.sa.listener != l {
		return 0, os.ErrClosed
	}
	for i := range out.Len {
		if m := mad.Message(out.Frames[i].MAD[:]); m.Method() == mad.Report.Reply() && m.Attribute() == mad.AttrNotice {
			delete(l.sa.unanswered, m.TID())
		}
	}
	return out.Len, nil
}

// Receive implements engine.Transport.
func (l *Listener) Receive(in *ring.Inbox) (more bool, err error) {
	l.sa.mu.Lock()
	defer l.sa.mu.Unlock()
	in.Arrivals = in.Arrivals[:0]
	if l.sa.listener != l {
		return false, os.ErrClosed
	}
	n := min(len(l.reports), len(in.Frames))
	for i := range n {
		in.Frames[i].MAD = l.reports[i]
		in.Arrivals = append(in.Arrivals, ring.Arrival{MAD: in.Frames[i].MAD[:]})
	}
	l.reports = slices.Delete(l.reports, 0, n)
	return len(l.reports) > 0, nil
}

// Wait sleeps for a moment, since any goroutine may cause a Report.
func (*Listener) Wait(d time.Duration) error {
	time.Sleep(min(d, time.Millisecond))
	return nil
}
