package runner

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"ibstress/engine"
	"ibstress/internal/human"
	"ibstress/internal/job"
	"ibstress/internal/sa"
	"ibstress/internal/ui"
	"ibstress/results"
)

// runRound runs the loads side by side, and records the phase. lines may be nil.
func (r *runner) runRound(ctx context.Context, rd round, lines *ui.Listener) (results.Phase, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	follower := r.follow(rd, lines)
	var smBefore smWork
	var heap *heapWatch
	var beside sync.WaitGroup
	over := make(chan struct{})
	begin := func() engine.Clock {
		r.awaitStart(ctx, rd)
		r.profile(rd.measured)
		smBefore = r.smWork()
		heap = r.watchHeap(rd)
		start := time.Now()
		follower.begin(start)
		r.starts.tell(start)
		for _, e := range rd.entries {
			if e.work.Beside == nil || ctx.Err() != nil {
				continue
			}
			beside.Go(func() {
				if err := e.work.Beside(ctx, start, over); err != nil {
					cancel(err)
				}
			})
		}
		return engine.Clock{Start: start}
	}
	phase := r.runLoads(ctx, cancel, rd, begin)
	close(over)
	beside.Wait()
	if rd.measured {
		r.addSMWork(smBefore)
		r.profile(false)
	}
	for i, e := range rd.entries {
		e.describe(&phase.Loads[i])
		phase.DurationNS = max(phase.DurationNS, phase.Loads[i].DurationNS)
	}
	r.noteGrowth(heap, rd, phase)
	follower.end(time.Duration(phase.DurationNS))
	r.AddPhase(phase)
	return phase, context.Cause(ctx)
}

// runLoads runs the SA loads on the engine and the others beside it. When
// all are ready, begin gives them one origin. An error in one stops all.
func (r *runner) runLoads(ctx context.Context, stop func(error), rd round, begin job.Begin) results.Phase {
	phase := results.Phase{Name: rd.name, Measured: rd.measured, Loads: make([]results.Load, len(rd.entries))}
	var parties []func(job.Begin) error
	var onEngine []*engine.Load
	var places []int
	for i, e := range rd.entries {
		if e.work.SA != nil {
			onEngine = append(onEngine, r.saLoad(e, rd.measured))
			places = append(places, i)
			continue
		}
		parties = append(parties, func(begin job.Begin) (err error) {
			defer e.progress.Finish()
			phase.Loads[i], err = e.work.Verbs(ctx, e.pace, e.progress, begin)
			return err
		})
	}
	if len(onEngine) > 0 {
		parties = append(parties, func(begin job.Begin) error {
			ran, err := r.engine.Run(ctx, engine.Phase{Name: rd.name, Loads: onEngine, Begin: begin, Guarded: r.Target.Guarded})
			phase.Probes, phase.Strays = ran.Probes, ran.Strays
			for i, load := range ran.Loads {
				phase.Loads[places[i]] = load
			}
			return sa.Lost(err)
		})
	}
	gate := engine.Gate(len(parties), func() engine.Clock {
		clock := begin()
		phase.Start = clock.Start
		return clock
	})
	var wg sync.WaitGroup
	for _, party := range parties {
		wg.Go(func() {
			arrive := sync.OnceValue(gate)
			if err := party(arrive); err != nil {
				stop(err)
			}
			arrive() // also after a failure, or the others would wait for good
		})
	}
	wg.Wait()
	return phase
}

// saLoad completes the engine's load with the user's settings.
func (r *runner) saLoad(e entry, measured bool) *engine.Load {
	load := *e.work.SA
	load.Name = e.Pace.Name
	load.Pace = e.pace
	load.Rounds *= max(e.work.Passes, 1)
	load.Progress = e.progress
	load.Timeout = e.Timeout()
	load.Retries = e.Retries()
	load.Window = cmp.Or(e.Pace.Window, load.Window)
	load.Adapt = e.Pace.Window == 0
	load.DetectLoss = e.Pace.Canary
	if measured && !e.Pace.Canary {
		load.LatencyLimit = latencyLimit(r.plan.Require, e.Pace.Require)
	}
	if room := r.engine.Room(); e.Pace.Window > room {
		r.Warn(fmt.Sprintf("--window %d is more than %s can carry; it is %d here", e.Pace.Window, r.Target.Name, room))
	}
	return &load
}

// tasks returns how many the entry has in all its rounds; 0 if that is not known.
func (e entry) tasks() float64 {
	inRound := e.work.Tasks
	if e.work.SA != nil {
		inRound = e.work.SA.Tasks * max(e.work.Passes, 1)
	}
	return float64(inRound) * float64(e.pace.Rounds)
}

// describe completes the entry's record.
func (e entry) describe(load *results.Load) {
	load.Name = e.Pace.Name
	load.Kind = e.Kind.Name
	load.Canary = e.Pace.Canary
	load.Settings = e.Options().Saved()
	if e.work.Amend != nil {
		e.work.Amend(load)
	}
}

// announce names the loads before anything is sent to a real fabric.
func (r *runner) announce(loads []*job.Session) {
	local := r.Target.Local
	for _, s := range loads {
		if _, isErrand := s.Pace.Load.(job.Errand); !isErrand {
			command := human.ShellLine(append([]string{s.Kind.Name}, s.Options().Words()...))
			r.Announce(fmt.Sprintf("%s, from %s to the SA at LID %d", command, local.Name, local.SMLID))
		}
	}
}
