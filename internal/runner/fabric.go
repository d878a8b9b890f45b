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
	began  time.Time
	// checks is what a lab has found in its tables at the end, if it has looked.
	checks *results.TableChecks
	// excused says that the run itself keeps the SA from answering.
	excused atomic.Bool
	// wasCutOff says that the host of the clients or of the SM has been unlinked.
	wasCutOff atomic.Bool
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
	w := &fabricWatch{target: t, before: t.Fabric.Status(), began: time.Now()}
	r.fabric = w
	r.SMChanges = w.smChanges
	r.EventsDue = func() int { return int(w.due.Load()) }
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
	cleanup, skipCleanup := context.WithCancelCause(r.Cleanup)
	r.Cleanup = cleanup
	var wg sync.WaitGroup
	wg.Go(func() {
		waiting, shown := "", len(w.before.Events)
		for ; cleanup.Err() == nil; waitUntil(cleanup, time.Now().Add(watchEvery)) {
			s := t.Fabric.Status()
			w.excused.Store(s.Down || s.CutOff && w.due.Load() > 0)
			w.wasCutOff.CompareAndSwap(false, s.CutOff)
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
	return results.Event{Name: e.Name, Time: e.Time, Node: e.Node, Description: e.Description, Port: e.Port, DurationNS: int64(e.Duration)}
}

func masters(events []results.Event) []results.Event {
	return slices.DeleteFunc(events, func(e results.Event) bool { return e.Name != lab.SMMaster })
}

func (w *fabricWatch) smChanges() int { return len(masters(w.events(w.target.Fabric.Status()))) }

// smWork is what a lab's SMs have done.
type smWork struct {
	cpu  time.Duration
	smps int64
}

func (r *runner) smWork() smWork {
	if r.fabric == nil {
		return smWork{}
	}
	s := r.Target.Fabric.Status()
	return smWork{s.CPU, s.Fabric.SMPs}
}

// addSMWork adds what the SMs have done since a measured phase began.
func (r *runner) addSMWork(before smWork) {
	now := r.smWork()
	r.measuredWork.cpu += max(now.cpu-before.cpu, 0)
	r.measuredWork.smps += max(now.smps-before.smps, 0)
}

// measuredStages returns the stages of the SMs' sweeps that a measured phase has met.
func (r *runner) measuredStages() []results.Stage {
	return slices.DeleteFunc(r.Target.Fabric.Stages(), func(s results.Stage) bool {
		return !slices.ContainsFunc(r.Result.Phases, func(p results.Phase) bool {
			offset := int64(s.Start.Sub(p.Start))
			return p.Measured && offset < p.DurationNS && offset+s.DurationNS > 0
		})
	})
}

// withComplaint adds to a run's error what a lab's SM has logged most often since the run began, if anything.
func (w *fabricWatch) withComplaint(err error, s lab.Status) error {
	complaints := complaintsSince(w.before.Complaints, s.Complaints)
	if len(complaints) == 0 || complaints[0].Code == results.Shed {
		return err
	}
	return fmt.Errorf("%w. OpenSM logged ERR %s: %s", err, complaints[0].Code, complaints[0].Example)
}

// complaintsSince returns what has been added to some earlier complaints, the most frequent first.
func complaintsSince(before, now []lab.Complaint) (added []results.Complaint) {
	for _, c := range now {
		if i := slices.IndexFunc(before, func(old lab.Complaint) bool { return old.Code == c.Code }); i >= 0 {
			c.Count -= before[i].Count
		}
		if c.Count > 0 {
			added = append(added, results.Complaint(c))
		}
	}
	slices.SortStableFunc(added, func(a, b results.Complaint) int { return cmp.Compare(b.Count, a.Count) })
	return added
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
		r.Find(results.FindingSMChanged, float64(len(changes)), fmt.Sprintf("the SM changed %s; the new master is at %s", times, changes[len(changes)-1].Where()))
	}
	if s.Version == "" {
		return
	}
	for _, warning := range s.Warnings {
		r.Warn(warning)
	}
	if n := s.TimedSweeps - r.fabric.before.TimedSweeps; n > 0 {
		r.Find(results.FindingTimedSweep, float64(n), "OpenSM found a change of links only in a timed sweep, up to 10 s later: "+
			"the trap was lost, or came after the ten of a switch that it heeds")
	}
	if r.fabric.wasCutOff.Load() {
		r.Find(results.FindingCutOff, 1, "an event cut the clients' or the SM's own host off, so that no request reached the SA")
	}
	s.Fabric.SMPs, s.Setup.Stages = r.measuredWork.smps, r.measuredStages()
	s.Fabric.Checks = r.fabric.checks
	r.Result.Fabric = &s.Fabric
	r.Result.SM = &results.SMUsage{
		Version: s.Version, CPUNS: int64(r.measuredWork.cpu), PeakRSS: s.PeakRSS, SMSetup: &s.Setup, SMProfile: r.finishProfile(),
	}
	earlier := r.fabric.before.Complaints
	if r.OwnTarget { // what OpenSM said before the run is this run's business only if it started the lab
		earlier = nil
	}
	log := &results.SMLog{Cautions: s.Warnings, Complaints: complaintsSince(earlier, s.Complaints)}
	if len(log.Cautions)+len(log.Complaints) > 0 {
		r.Result.SM.SMLog = log
	}
}
