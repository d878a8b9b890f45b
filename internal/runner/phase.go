package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"ibstress/engine"
	"ibstress/internal/human"
	"ibstress/internal/job"
	"ibstress/internal/sa"
	"ibstress/internal/ui"
	"ibstress/results"
)

// entry is a load in one run of its phase.
type entry struct {
	load     *job.Load
	work     job.Work
	pace     engine.Pace
	progress *engine.Progress
}

// runPhase runs a phase of the plan: its warm-up, and then once for each round of a Resetter.
func (r *runner) runPhase(ctx context.Context, p job.Phase) error {
	r.whole = append(r.whole, slices.DeleteFunc(slices.Clone(p.Loads), hasWork)...)
	if p.Loads = slices.DeleteFunc(slices.Clone(p.Loads), func(l *job.Load) bool { return !hasWork(l) }); len(p.Loads) == 0 {
		return nil
	}
	if err := r.identifySM(ctx, p.Loads, nil); err != nil {
		return err
	}
	if err := r.verifyBefore(ctx, p); err != nil {
		return err
	}
	if err := r.warmUp(ctx, p); err != nil {
		return err
	}
	return r.withEvents(ctx, p, func(ctx context.Context) error { return r.runRounds(ctx, p) })
}

// verifyBefore has the earlier loads check what this phase would undo.
func (r *runner) verifyBefore(ctx context.Context, p job.Phase) error {
	undoes := slices.ContainsFunc(p.Events, job.Event.ReplacesSM) || slices.ContainsFunc(p.Loads, func(l *job.Load) bool {
		_, verifies := l.Job.(job.Verifier)
		return verifies
	})
	for _, l := range r.whole {
		if v, ok := l.Job.(job.Verifier); ok && undoes {
			if err := v.Verify(ctx, l); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *runner) runRounds(ctx context.Context, p job.Phase) error {
	for _, l := range p.Loads {
		r.Result.Require(p.Name+"/"+l.Name, l.Limits...)
	}
	var elapsed time.Duration
	for round := int64(1); ; round++ {
		phase, err := r.runSideBySide(ctx, p.Name, r.entries(p.Loads), !p.Unmeasured)
		if err == nil {
			err = r.identifySM(ctx, p.Loads, &phase)
		}
		if err != nil {
			return err
		}
		elapsed += time.Duration(phase.DurationNS)
		again := slices.ContainsFunc(p.Loads, func(l *job.Load) bool {
			_, resets := l.Job.(job.Resetter)
			return resets && (l.Rounds > 0 || l.Duration > 0) && (l.Rounds == 0 || round < l.Rounds) && (l.Duration == 0 || elapsed < l.Duration)
		})
		if again && round == maxStorms {
			r.Report.Warn(fmt.Sprintf("%s ends after %d rounds, the most that a result holds as phases of their own", p.Name, maxStorms))
		}
		if !again || round == maxStorms {
			r.whole = append(r.whole, p.Loads...)
			return nil
		}
		if err := r.reset(ctx, p.Loads); err != nil {
			return err
		}
	}
}

func hasWork(l *job.Load) bool {
	work := l.Job.Work()
	return work.SA != nil || work.Local != nil
}

// maxStorms is the most rounds of a Resetter.
const maxStorms = 1000

func (r *runner) warmUp(ctx context.Context, p job.Phase) error {
	loads := slices.DeleteFunc(slices.Clone(p.Loads), func(l *job.Load) bool { return l.Warmup == 0 })
	if len(loads) == 0 {
		return nil
	}
	entries := r.entries(loads)
	for i := range entries {
		e := &entries[i]
		e.pace.Duration, e.pace.Until = e.load.Warmup, nil
		if _, resets := e.load.Job.(job.Resetter); !resets {
			e.pace.Rounds = 0
		}
	}
	if _, err := r.runSideBySide(ctx, "warmup", entries, false); err != nil {
		return err
	}
	return r.reset(ctx, loads)
}

func (r *runner) reset(ctx context.Context, loads []*job.Load) error {
	for _, l := range loads {
		if job, ok := l.Job.(job.Resetter); ok {
			if err := job.Reset(ctx, r.Session, l); err != nil {
				return err
			}
		}
	}
	return nil
}

// entries gives each load its work and its pace.
func (r *runner) entries(loads []*job.Load) []entry {
	var entries []entry
	var main []*engine.Progress
	shard := r.Settings.Shard
	for _, l := range loads {
		e := entry{load: l, work: l.Job.Work(), progress: new(engine.Progress), pace: engine.Pace{
			Rounds: l.Rounds, Duration: l.Duration, QPS: l.QPS / float64(shard.Of), Poisson: l.Arrivals == "poisson", Seed: l.Seed + uint64(shard.Rank),
		}}
		if !l.Canary {
			main = append(main, e.progress)
		}
		entries = append(entries, e)
	}
	for i := range entries {
		e := &entries[i]
		_, resets := e.load.Job.(job.Resetter)
		switch {
		case resets:
			e.pace.Rounds, e.pace.Duration = 1, 0
		case e.pace.Rounds > 0 || e.pace.Duration > 0:
		case e.load.Canary && len(main) > 0:
			e.pace.Until = main
		case e.work.Rounds > 0 || e.work.Duration > 0:
			e.pace.Rounds, e.pace.Duration = e.work.Rounds, e.work.Duration
		default:
			e.pace.Rounds = 1
		}
	}
	return entries
}

// saLoad completes the engine's load with the user's settings.
func (r *runner) saLoad(e *entry) *engine.Load {
	work, l := e.work.SA, e.load
	work.Name, work.Pace, work.Progress = l.Name, e.pace, e.progress
	work.Rounds *= max(e.work.Passes, 1)
	work.Timeout, work.Retries = l.Timeout, l.Retries
	work.Window, work.Adapt = cmp.Or(l.Window, work.Window), l.Window == 0
	if room := r.engine.Room(); l.Window > room {
		r.Report.Warn(fmt.Sprintf("--window %d is more than %s can carry; it is %d here", l.Window, r.Target.Name, room))
	}
	return work
}

// runSideBySide runs the SA loads on the engine and the others beside it, all
// from one origin, and records the phase. An error in one stops all.
func (r *runner) runSideBySide(ctx context.Context, name string, entries []entry, measured bool) (results.Phase, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var onEngine []*engine.Load
	var gauges []ui.Gauge
	parties := 0
	for i := range entries {
		e := &entries[i]
		g := ui.Gauge{Name: name, Progress: e.progress, Duration: e.pace.Duration, Tasks: float64(e.work.Tasks) * float64(e.pace.Rounds)}
		if len(entries) > 1 {
			g.Name += "/" + e.load.Name
		}
		if e.work.SA == nil {
			parties++
		} else {
			onEngine = append(onEngine, r.saLoad(e))
			g.Tasks = float64(e.work.SA.Tasks) * float64(e.work.SA.Rounds)
		}
		gauges = append(gauges, g)
	}
	follower := r.follow(name, entries, gauges, measured)
	var cpuBefore time.Duration
	var beside sync.WaitGroup
	over := make(chan struct{})
	gate := engine.Gate(parties+min(len(onEngine), 1), func() engine.Clock {
		r.awaitStart(ctx, entries, measured)
		r.profile(measured)
		cpuBefore = r.smTime()
		clock := engine.Clock{Start: time.Now()}
		follower.begin(clock.Start)
		if r.onStart != nil {
			r.onStart(clock.Start)
		}
		for _, e := range entries {
			if e.work.Beside != nil && ctx.Err() == nil {
				beside.Go(func() {
					if err := e.work.Beside(ctx, clock.Start, over); err != nil {
						cancel(err)
					}
				})
			}
		}
		return clock
	})
	phase := results.Phase{Name: name, Measured: measured, Loads: make([]results.Load, len(entries))}
	var wg sync.WaitGroup
	var start sync.Once
	party := func(run func(begin func() engine.Clock) error) {
		wg.Go(func() {
			begin := sync.OnceValue(gate)
			if err := run(begin); err != nil {
				cancel(err)
			}
			clock := begin() // also after a failure, or the others would wait for good
			start.Do(func() { phase.Start = clock.Start })
		})
	}
	for i, e := range entries {
		if e.work.Local != nil {
			party(func(begin func() engine.Clock) (err error) {
				defer e.progress.Finish()
				phase.Loads[i], err = e.work.Local(ctx, e.pace, e.progress, begin)
				return err
			})
		}
	}
	var ran results.Phase
	if len(onEngine) > 0 {
		party(func(begin func() engine.Clock) (err error) {
			ran, err = r.engine.Run(ctx, engine.Phase{Name: name, Loads: onEngine, Begin: begin, Guarded: r.Target.Guarded})
			return sa.Lost(err)
		})
	}
	wg.Wait()
	close(over)
	beside.Wait()
	if measured {
		r.smCPU += max(r.smTime()-cpuBefore, 0)
		r.profile(false)
	}
	phase.Probes, phase.Strays = ran.Probes, ran.Strays
	for i, e := range entries {
		load := &phase.Loads[i]
		if e.work.SA != nil && len(ran.Loads) > 0 {
			*load, ran.Loads = ran.Loads[0], ran.Loads[1:]
		}
		load.Name, load.Kind, load.Canary, load.Settings = e.load.Name, e.load.Kind.Name, e.load.Canary, e.load.Options.Saved()
		if e.work.Amend != nil {
			e.work.Amend(load)
		}
		phase.DurationNS = max(phase.DurationNS, load.DurationNS)
	}
	follower.end(time.Duration(phase.DurationNS))
	r.Report.AddPhase(phase)
	return phase, context.Cause(ctx)
}

// announce prints the phases before anything is sent to a real fabric.
func (r *runner) announce(p *job.Plan) {
	for _, l := range p.Loads() {
		if _, setupOnly := l.Job.(job.SetupOnly); l.Kind.SA && !setupOnly {
			words := []string{l.Kind.Name}
			saved := l.Options.Saved()
			for _, o := range l.Options.List() {
				if l.Options.Given(o.Name) && !o.Unsaved {
					words = append(words, strings.TrimSuffix("--"+o.Name+"="+saved[o.Name], "=true"))
				}
			}
			r.Report.Announce(fmt.Sprintf("%s, from %s to the SA at LID %d", human.ShellLine(words), r.Target.Local.Name, r.Target.Local.SMLID))
		}
	}
}
