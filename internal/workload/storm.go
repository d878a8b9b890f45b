package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ibstress/engine"
	"ibstress/internal/job"
	"ibstress/internal/lab"
	"ibstress/mad"
	"ibstress/results"
)

// never is the time of what has not come.
const never = math.MaxInt64

// storm is one round of failover: it brings the cause about, and runs the hosts until they are back.
type storm struct {
	*failover
	feed      *feed
	watchOnce sync.Once
	stopWatch func()
	watchErr  error

	// awaited counts the interfaces that are not back, and busyWorkers the workers whose hosts have requests under way.
	awaited, busyWorkers atomic.Int64
	// saOpen is when the SA opened, in nanoseconds from the start of the phase.
	saOpen atomic.Int64
	// causeOver says that the cause has run its course, and stuck that no host will come back any more.
	causeOver, stuck atomic.Bool
	// calmAt is the feed's count of disturbances when the SM was last found idle.
	calmAt atomic.Int64
	// firstRefusal gets the status of the first join that is refused.
	firstRefusal chan mad.Status
	refused      atomic.Bool
	// heldBack says that a host's stack has kept a request waiting.
	heldBack atomic.Bool
	// partedPeers counts the paths that are gone since their ends may no longer talk to each other.
	partedPeers atomic.Int64
	// hang is why the lab found the change of master stuck, if it did.
	hang string

	// These two are in the result. Verification may later take ports out of reportedBack.
	record       results.Failover
	reportedBack results.Back
	// gaveUp says that it ended at --give-up, and collapsed that the SA was answering too late.
	gaveUp, collapsed bool
}

// newStorm readies the hosts. Before a cause they have their groups and their paths, and else neither.
func newStorm(f *failover) *storm {
	st := &storm{failover: f, feed: newFeed(&f.roster, f.index), firstRefusal: make(chan mad.Status, 1)}
	st.record = results.Failover{Cause: string(cmp.Or(f.Cause, noCause)), OwnLIDs: f.ownLIDs, Notes: slices.Clone(f.notes)}
	for i := range f.hosts {
		h := &f.hosts[i]
		*h = host{interfaces: h.interfaces, requests: h.requests, lid: h.lid, active: true}
	}
	for n := range f.interfaces {
		in := &f.interfaces[n]
		*in = ipoibInterface{
			host: in.host, partition: in.partition, requests: in.requests, firstPath: in.firstPath, hasKey: true, last: -1,
		}
	}
	for n := range f.needs {
		r := &f.needs[n]
		r.progress = progress{}
		r.granted = f.hasCause() && (r.member || r.op == opHostPath)
		if r.granted {
			r.state = answered
		} else if r.isNeeded() {
			f.interfaces[r.in].pending++
		}
	}
	st.awaited.Store(int64(len(f.interfaces)))
	st.causeOver.Store(!f.hasCause())
	st.stuck.Store(!f.watches)
	return st
}

func (st *storm) work() job.Work {
	return job.Work{Beside: st.beside, Amend: st.amend, SA: &engine.Load{
		Workload:  st,
		Ops:       hostOps,
		Policies:  st.policies,
		Tasks:     int64(len(st.mine)),
		NewDriver: st.newDriver,
		Fanout:    st.mostRequests,
		GiveUp:    st.giveUp,
	}}
}

func (st *storm) watch() {
	if st.watches {
		st.saOpen.Store(never)
		st.stopWatch, st.watchErr = st.session.Run.Target.Fabric.Watch(st.feed.note)
		st.calmAt.Store(st.feed.disturbances.Load())
	}
}

// lastEventIsOver reports whether the run will do nothing more to the fabric in this phase.
func (st *storm) lastEventIsOver() bool {
	return st.causeOver.Load() && st.session.Run.EventsDue() == 0
}

// isCalm reports whether the SM has dealt with all that has happened, and all that will.
func (st *storm) isCalm() bool {
	return st.lastEventIsOver() && st.calmAt.Load() == st.feed.disturbances.Load()
}

// beside brings the cause about, and then watches for the time from which nothing changes.
func (st *storm) beside(ctx context.Context, start time.Time, over <-chan struct{}) error {
	if st.watchErr != nil {
		return labError(ctx, st.watchErr)
	}
	ctx, cancel := context.WithDeadline(ctx, start.Add(st.giveUp))
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer cancel()
	if st.hasCause() {
		err := st.bringAbout(ctx, start)
		if err != nil && ctx.Err() == nil {
			return labError(ctx, err)
		}
		if stuck, ok := errors.AsType[*lab.StuckError](err); ok {
			st.hang = stuck.Reason
		}
		st.causeOver.Store(ctx.Err() == nil)
	}
	if st.watches {
		helpers.Go(func() { st.awaitCalm(ctx) })
	}
	select {
	case status := <-st.firstRefusal:
		if st.policies[opJoinMain].Retries == engine.Forever {
			refusal := failure{step: stepJoin, end: engine.Refused, status: status}
			st.session.Run.UI.Note(fmt.Sprintf("%v; hosts try again until --give-up, at %v", refusal, st.giveUp))
		}
		<-over
	case <-over:
	}
	return nil
}

// bringAbout has the lab carry out the cause, and notes the times of a change of master.
func (st *storm) bringAbout(ctx context.Context, start time.Time) error {
	since := func(t time.Time) int64 {
		if t.IsZero() {
			return 0
		}
		return max(int64(t.Sub(start)), 1)
	}
	takeover, err := st.session.Run.Target.Fabric.Do(ctx, st.action())
	r := &st.record
	r.DownNS = since(takeover.Down)
	r.MasterNS = since(takeover.Master)
	r.FirstToldNS = since(takeover.FirstTold)
	r.LastToldNS = since(takeover.LastTold)
	r.OpenNS = since(takeover.Up)
	return err
}

// calmPoll is how often a storm asks itself whether it has come to rest.
const calmPoll = 10 * time.Millisecond

// awaitCalm finds when the SM has nothing left to do. If no host is asking then, those that are not back never will be.
func (st *storm) awaitCalm(ctx context.Context) {
	for ticks := time.Tick(calmPoll); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		seen, idle := st.feed.disturbances.Load(), st.busyWorkers.Load() == 0
		if !st.lastEventIsOver() || st.isCalm() && !idle {
			continue
		}
		if st.session.Run.Target.Fabric.Settle(ctx, time.Second) && st.feed.disturbances.Load() == seen {
			st.calmAt.Store(seen)
			st.stuck.Store(idle && st.busyWorkers.Load() == 0)
		}
	}
}
