package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ibstress/internal/exit"
	"ibstress/internal/human"
	"ibstress/internal/lab"
	"ibstress/internal/target"
	"ibstress/results"
)

// fabricWatch follows what happens to the target's SM and cables during a run.
type fabricWatch struct {
	target *target.Target
	// before is the fabric's status when the run began.
	before lab.Status
	// excused says that the run itself keeps the SA from answering.
	excused atomic.Bool
	// abandoned says that nothing is cleaned up, as the lab has died or is about to go.
	abandoned atomic.Bool
	// due counts the events of the phase that are still to come.
	due atomic.Int32

	// foreign is nil for a lab and for the model. mu guards its fields.
	mu      sync.Mutex
	foreign *foreignSM
}

// watchEvery is how often a lab is asked for its status.
const watchEvery = 100 * time.Millisecond

// watchFabric begins to follow the target's fabric. If a lab dies, so do the returned
// context and the clean-up's: there is nothing to restore. The caller calls stop.
func (r *runner) watchFabric(ctx context.Context) (_ context.Context, stop func()) {
	t := r.Target
	w := &fabricWatch{target: t, before: t.Fabric.Status()}
	r.fabric, r.SMChanges = w, w.smChanges
	if w.before.Version == "" {
		if !t.Simulated {
			w.foreign = &foreignSM{lid: t.Local.SMLID}
		}
		return ctx, func() {}
	}
	for _, warning := range w.before.Warnings {
		r.Warn(warning)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	cleanup, skipCleanup := context.WithCancelCause(r.cleanup)
	r.cleanup = cleanup
	var wg sync.WaitGroup
	wg.Go(func() {
		waiting, shown := "", len(w.before.Events)
		for ; cleanup.Err() == nil; waitUntil(cleanup, time.Now().Add(watchEvery)) {
			s := t.Fabric.Status()
			w.excused.Store(s.Down || s.CutOff && w.due.Load() > 0)
			for ; shown < len(s.Events); shown++ {
				r.showEvent(saved(s.Events[shown]))
			}
			switch {
			case s.Err != nil:
				w.abandoned.Store(true)
				cancel(exit.Unavailable(s.Err))
				skipCleanup(exit.Unavailable(s.Err))
			case s.Down && ctx.Err() != nil && r.OwnTarget: // nobody wants to wait for the takeover of a lab that is about to go
				w.abandoned.Store(true)
				skipCleanup(context.Cause(ctx))
			case s.Waiting != "" && ctx.Err() != nil:
				r.UI.Note("lab: there is no SA to clean up with; the standby will still take over")
				skipCleanup(context.Cause(ctx))
			case s.Waiting != waiting && s.Waiting != "":
				r.UI.Note("lab: " + s.Waiting)
			}
			waiting = s.Waiting
		}
	})
	return ctx, func() { cancel(nil); skipCleanup(nil); wg.Wait() }
}

// events returns what has happened since the run began.
func (w *fabricWatch) events(s lab.Status) []results.Event {
	if w.foreign != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.foreign.follow(w.target.SMLID())
		return slices.Clone(w.foreign.changes)
	}
	var events []results.Event
	for _, e := range s.Events[min(len(w.before.Events), len(s.Events)):] {
		events = append(events, saved(e))
	}
	return events
}

func saved(e lab.Event) results.Event {
	return results.Event{Name: e.Name, Time: e.Time, Node: e.Node, DurationNS: int64(e.Duration)}
}

func masters(events []results.Event) []results.Event {
	return slices.DeleteFunc(events, func(e results.Event) bool { return e.Name != lab.SMMaster })
}

func (w *fabricWatch) smChanges() int { return len(masters(w.events(w.target.Fabric.Status()))) }

// smTime returns the CPU time that a lab's SMs have used.
func (r *runner) smTime() time.Duration {
	if r.fabric == nil {
		return 0
	}
	return r.Target.Fabric.Status().CPU
}

// reportFabric adds to the result what has happened to the fabric, and what a lab knows of its SM.
func (r *runner) reportFabric() {
	s := r.Target.Fabric.Status()
	events := r.fabric.events(s)
	r.Result.AddEvents(events...)
	if changes := masters(events); len(changes) > 0 {
		times := "during the run"
		if len(changes) > 1 {
			times = human.Plural(len(changes), "time") + " during the run"
		}
		r.Find("sm_changed", float64(len(changes)), fmt.Sprintf("the SM changed %s; the new master is at %s", times, changes[len(changes)-1].Node))
	}
	if s.Version == "" {
		return
	}
	sm := &results.SMUsage{Version: s.Version, CPUNS: int64(r.smCPU), PeakRSS: s.PeakRSS, SMProfile: r.finishProfile()}
	log := &results.SMLog{Cautions: s.Warnings}
	for _, warning := range s.Warnings {
		r.Warn(warning)
	}
	for _, c := range s.Complaints {
		// What OpenSM said before the run is this run's business only if it started the lab.
		if i := slices.IndexFunc(r.fabric.before.Complaints, func(old lab.Complaint) bool { return old.Code == c.Code }); i >= 0 && !r.OwnTarget {
			c.Count -= r.fabric.before.Complaints[i].Count
		}
		if c.Count > 0 {
			log.Complaints = append(log.Complaints, results.Complaint(c))
		}
	}
	if r.Result.SM = sm; len(log.Cautions)+len(log.Complaints) > 0 {
		slices.SortStableFunc(log.Complaints, func(a, b results.Complaint) int { return cmp.Compare(b.Count, a.Count) })
		sm.SMLog = log
	}
}
