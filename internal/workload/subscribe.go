package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"ibstress/internal/exit"
	"ibstress/internal/human"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/sa"
	"ibstress/mad"
	"ibstress/results"
	"ibstress/ring"
)

func init() {
	register[Subscribe]("subscribe to events, cause some, and count their Reports",
		"In a round, every port subscribes to a trap, finds that listed, creates and deletes a temporary group,\n"+
			"unsubscribes, and finds that gone. The local port must get a Report of each group's coming and going.")
}

// Subscribe is the load subscribe: subscriptions come and go, and so do groups, whose Reports the local port awaits.
type Subscribe struct{}

func (*Subscribe) options() option.List { return nil }

// Kind implements job.Load. Its window bounds the groups that there are at once.
func (Subscribe) Kind() job.Kind { return job.Kind{Name: "subscribe", Window: 128} }

var errNoUnsubscribing = errors.New("through ibsim, unsubscribing works only by chance: use a lab's direct link")

// Check implements job.Checker.
func (Subscribe) Check(s *job.Session) error {
	switch {
	case s.Plan.OnIbsim():
		return errNoUnsubscribing
	case s.Plan.Rank.Of > 1:
		return errors.New("subscribe runs in one process, which gets all Reports")
	}
	return nil
}

// Prepare implements job.Load.
func (Subscribe) Prepare(ctx context.Context, s *job.Session) (job.Work, error) {
	if !s.Run.Target.RMPP {
		return job.Work{}, exit.Unavailable(errNoUnsubscribing)
	}
	ports, err := findPorts(ctx, s)
	if err != nil {
		return job.Work{}, err
	}
	w := &reportWatch{portSet: ports}
	if w.groups, err = s.TemporaryGroups(min(len(ports.mine), s.Pace.Window)); err != nil {
		return job.Work{}, err
	}
	if err := cmp.Or(ports.needLIDs(), w.listen(ctx)); err != nil {
		return job.Work{}, err
	}
	unsubscribe := subscriptionOp("unsubscribe", false)
	remove := w.groupOp("delete", mad.Delete, mad.JoinMask, &w.deleted)
	ports.cleanUp(unsubscribe.perhaps(mad.Invalid), remove.perhaps(mad.Invalid))
	s.Finally(w.verify)
	work := ports.work(inTurn(
		subscriptionOp("subscribe", true), listOp(s, "list", true),
		w.groupOp("create", mad.Set, mad.CreateMask, &w.created), remove,
		unsubscribe, listOp(s, "list-ended", false),
	)...)
	if work.SA != nil {
		work.SA.Workload = subscribers{portSteps{ports}, &w.backlog}
		work.SA.Wake = w.backlog.admit
	}
	return work, nil
}

// subscriptionOf returns a port's. Its mark tells it from the others, where the local port makes them all.
func subscriptionOf(port Port, on bool) mad.Inform {
	return mad.Inform{Trap: mad.TrapPortUp, Subscribe: on, Mark: uint16(port.Index%mad.MaxLID + 1)}
}

func subscriptionOp(name string, on bool) Op {
	put := func(record []byte, port, _ Port) {
		info := subscriptionOf(port, on)
		info.Put(record)
	}
	return Op{Name: name, Method: mad.Set, Attribute: mad.AttrInformInfo, FromPort: true, Fill: put, Size: mad.InformSize, Want: put, Undoes: !on}
}

func listOp(s *job.Session, name string, listed bool) Op {
	const paddedSize = (mad.InformRecordSize + 7) &^ 7
	local, ownLIDs := s.LocalGID(), s.Run.Target.OwnLIDs
	return Op{
		Name: name, Method: mad.GetTable, Attribute: mad.AttrInformInfoRecord, Mask: mad.BySubscriber, FromPort: true,
		Fill: func(record []byte, port, _ Port) {
			if !ownLIDs {
				port.GID = local
			}
			copy(record, port.GID[:])
		},
		Check: func(table []byte, port, _ Port) bool {
			for at := 0; at+mad.InformRecordSize <= len(table); at += paddedSize {
				if mad.ParseInform(table[at+mad.InformOffset:]) == subscriptionOf(port, true) {
					return listed
				}
			}
			return !listed
		},
	}
}

// reportWatch counts what happens to each port's group, and the Reports of that.
type reportWatch struct {
	*portSet
	groups           job.Groups
	created, deleted []reportCount
	received         atomic.Int64
	backlog          reportBacklog
}

type reportCount struct{ caused, reported atomic.Int64 }

func (w *reportWatch) groupOp(name string, method mad.Method, mask mad.Mask, counts *[]reportCount) Op {
	member := mad.Member{QKey: mad.IPoIBQKey, PKey: w.session.PKey(), JoinState: mad.FullMember}
	ends := func(record []byte, port, _ Port) {
		*mad.MemberMGIDOf(record), *mad.MemberPortOf(record) = w.groups.MGID(int64(port.Index)), port.GID
	}
	return Op{
		Name: name, Method: method, Attribute: mad.AttrMCMember, Mask: mask, FromPort: true, Size: mad.MemberSize, Want: ends,
		Fill: func(record []byte, port, peer Port) {
			member.Put(record)
			ends(record, port, peer)
		},
		Check: func(_ []byte, port, _ Port) bool {
			(*counts)[port.Index].caused.Add(1)
			return true
		},
	}
}

// listen subscribes the local port, and takes its Reports until the run ends.
func (w *reportWatch) listen(ctx context.Context) error {
	s := w.session
	w.created, w.deleted = make([]reportCount, w.listed), make([]reportCount, w.listed)
	listener, err := s.Run.Target.Listen()
	if err != nil {
		return exit.Unavailable(fmt.Errorf("cannot receive Reports: %w", err))
	}
	var stop atomic.Bool
	ended := make(chan error, 1)
	go func() {
		reports, err := sa.NewReports(listener)
		for take := w.take; err == nil && !stop.Load(); {
			err = reports.Take(take)
		}
		ended <- errors.Join(err, listener.Close())
	}()
	s.Finally(func(ctx context.Context, _ bool) error {
		err := w.subscribe(ctx, "cleanup", false)
		stop.Store(true)
		return cmp.Or(err, exit.Unavailable(<-ended))
	})
	return w.subscribe(ctx, "setup", true)
}

func (w *reportWatch) subscribe(ctx context.Context, phase string, on bool) error {
	for _, trap := range []uint16{mad.TrapGroupCreated, mad.TrapGroupDeleted} {
		var request ring.MAD
		info := mad.Inform{Trap: trap, Subscribe: on, Mark: job.PrivateSignature}
		info.Put(w.session.Request(&request, mad.Set, mad.AttrInformInfo, 0))
		reply, err := w.session.Ask(ctx, phase, "subscription", &request)
		switch {
		case err != nil:
			return err
		case reply == nil:
			return exit.Unavailable(fmt.Errorf("the SA does not answer about the subscription to trap %d", trap))
		case on && reply.Status() != mad.OK:
			return fmt.Errorf("the SA refuses a subscription to trap %d with %v", trap, reply.Status())
		}
	}
	return nil
}

func (w *reportWatch) take(n mad.Notice) {
	index := n.GID.GUID() - w.groups.MGID(0).GUID()
	switch {
	case !w.groups.Has(n.GID) || index >= uint64(w.listed):
		return
	case n.Trap == mad.TrapGroupCreated:
		w.created[index].reported.Add(1)
	case n.Trap == mad.TrapGroupDeleted:
		w.deleted[index].reported.Add(1)
	}
	w.received.Add(1)
	w.backlog.take()
}

// missing counts the Reports of a trap that have yet to come. One that the SA has sent again may stand in for another.
func (w *reportWatch) missing(counts []reportCount) (n int64) {
	for i, port := range w.mine {
		if _, failed := w.failures.at(i); !failed {
			c := &counts[port.index]
			n += max(c.caused.Load()-c.reported.Load(), 0)
		}
	}
	return n
}

// reportPatience is how long the next Report may take, once the load is over.
const reportPatience = 3 * time.Second

func (w *reportWatch) verify(ctx context.Context, whole bool) error {
	s := w.session
	if !whole {
		return nil
	}
	if s.Run.SMChanges() > 0 {
		s.Find(results.FindingUnverified, 1, "the Reports were not counted: a new SM starts without subscriptions")
		return nil
	}
	for received, since := int64(-1), time.Now(); w.missing(w.created)+w.missing(w.deleted) > 0 && time.Since(since) < reportPatience; {
		if now := w.received.Load(); now != received {
			received, since = now, time.Now()
		}
		time.Sleep(5 * time.Millisecond)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	came := human.Plural(w.received.Load(), "Report") + " came of the groups' coming and going"
	if w.backlog.wasFull.Load() {
		came += "; at times the load waited for them, which may have lowered its rate"
	}
	s.Find("reports", float64(w.received.Load()), came)
	for i, counts := range [][]reportCount{w.created, w.deleted} {
		if n := w.missing(counts); n > 0 {
			s.Fail(fmt.Sprintf("%s of trap %d never came, or named another group", human.Plural(n, "Report"), mad.TrapGroupCreated+i))
		}
	}
	return nil
}
