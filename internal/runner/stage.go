package runner

import (
	"context"
	"fmt"
	"slices"
	"time"

	"ibstress/engine"
	"ibstress/internal/job"
	"ibstress/results"
)

// runStage runs a phase of the plan: its warm-up, and then its rounds.
func (r *runner) runStage(ctx context.Context, stage job.Stage) error {
	idle := func(s *job.Session) bool { return r.work[s].IsEmpty() }
	r.whole = append(r.whole, where(stage.Sessions, idle)...)
	for _, s := range stage.Sessions {
		r.Result.Require(stage.Name+"/"+s.Pace.Name, s.Pace.Require...)
	}
	stage.Sessions = slices.DeleteFunc(slices.Clone(stage.Sessions), idle)
	if len(stage.Sessions) == 0 {
		return nil
	}
	if err := r.identifySM(ctx, stage.Sessions, nil); err != nil {
		return err
	}
	if err := r.verifyBefore(ctx, stage); err != nil {
		return err
	}
	if err := r.warmUp(ctx, stage); err != nil {
		return err
	}
	return r.withEvents(ctx, stage, func(ctx context.Context) error { return r.runRounds(ctx, stage) })
}

// verifyBefore has the earlier loads check what this phase would undo.
func (r *runner) verifyBefore(ctx context.Context, stage job.Stage) error {
	verifies := func(s *job.Session) bool { return r.work[s].Verify != nil }
	replacesSM := func(e job.Event) bool { return e.OnLab().ReplacesSM() }
	if !slices.ContainsFunc(stage.Events, replacesSM) && !slices.ContainsFunc(stage.Sessions, verifies) {
		return nil
	}
	for _, s := range where(r.whole, verifies) {
		if err := r.work[s].Verify(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *runner) warmUp(ctx context.Context, stage job.Stage) error {
	loads := where(stage.Sessions, func(s *job.Session) bool { return s.Pace.Warmup > 0 })
	if len(loads) == 0 {
		return nil
	}
	round := r.newRound("warmup", loads, false)
	for i := range round.entries {
		e := &round.entries[i]
		e.pace.Duration = e.Pace.Warmup
		e.pace.Until = nil
		if e.work.Again == nil {
			e.pace.Rounds = 0
		}
	}
	lines := r.newLines(round)
	defer lines.Flush()
	if _, err := r.runRound(ctx, round, lines); err != nil {
		return err
	}
	return r.renew(ctx, loads)
}

// maxStorms is the most rounds of a load that needs a fresh start for each.
const maxStorms = 1000

// runRounds runs a phase once or, if one of its loads is a storm, once for each of that load's rounds.
func (r *runner) runRounds(ctx context.Context, stage job.Stage) error {
	round := r.newRound(stage.Name, stage.Sessions, !stage.Unmeasured)
	lines := r.newLines(round)
	defer lines.Flush()
	var began time.Time
	for done := int64(1); ; done++ {
		phase, err := r.runRound(ctx, round, lines)
		if err == nil {
			err = r.identifySM(ctx, stage.Sessions, &phase)
		}
		if err != nil {
			return err
		}
		if began.IsZero() {
			began = phase.Start
		}
		again := slices.ContainsFunc(stage.Sessions, func(s *job.Session) bool {
			return r.work[s].Again != nil && wantsMore(s.Pace, done, time.Since(began))
		})
		if again && done == maxStorms {
			r.Warn(fmt.Sprintf("%s ends after %d rounds, the most that a result holds as phases of their own",
				stage.Name, maxStorms))
		}
		if !again || done == maxStorms {
			r.whole = append(r.whole, stage.Sessions...)
			return nil
		}
		if err := r.renew(ctx, stage.Sessions); err != nil {
			return err
		}
		round = r.newRound(stage.Name, stage.Sessions, !stage.Unmeasured)
	}
}

// wantsMore reports whether a storm is to run again. The time between its rounds counts too.
func wantsMore(pace job.Paced, rounds int64, elapsed time.Duration) bool {
	switch {
	case pace.Rounds > 0 && rounds >= pace.Rounds:
		return false
	case pace.Duration > 0:
		return elapsed < pace.Duration
	}
	return pace.Rounds > 0
}

// renew gives the loads that need one a fresh start.
func (r *runner) renew(ctx context.Context, loads []*job.Session) error {
	for _, s := range loads {
		if again := r.work[s].Again; again != nil {
			work, err := again(ctx)
			if err != nil {
				return err
			}
			r.work[s] = work
		}
	}
	return nil
}

// round is loads that are about to run side by side, as one phase of the result.
type round struct {
	name     string
	measured bool
	entries  []entry
}

// entry is a load in a round.
type entry struct {
	*job.Session
	work     job.Work
	pace     engine.Pace
	progress *engine.Progress
}

// newRound gives each load its work and its pace.
func (r *runner) newRound(name string, loads []*job.Session, measured bool) round {
	next := round{name: name, measured: measured}
	var main []*engine.Progress
	rank := r.plan.Rank
	for _, s := range loads {
		e := entry{Session: s, work: r.work[s], progress: new(engine.Progress), pace: engine.Pace{
			Rounds: s.Pace.Rounds, Duration: s.Pace.Duration, QPS: s.Pace.QPS / float64(rank.Of),
			Poisson: s.Pace.Arrivals == job.Poisson, Seed: s.Seed() + uint64(rank.Index),
		}}
		if !s.Pace.Canary {
			main = append(main, e.progress)
		}
		next.entries = append(next.entries, e)
	}
	for i := range next.entries {
		e := &next.entries[i]
		switch {
		case e.work.Again != nil:
			e.pace.Rounds, e.pace.Duration = 1, 0
		case e.pace.Rounds > 0 || e.pace.Duration > 0:
		case e.Pace.Canary && len(main) > 0:
			e.pace.Until = main
		case e.work.Rounds > 0 || e.work.Duration > 0:
			e.pace.Rounds, e.pace.Duration = e.work.Rounds, e.work.Duration
		default:
			e.pace.Rounds = 1
		}
	}
	return next
}

// label names an entry where the progress of several is shown.
func (rd round) label(e entry) string {
	if len(rd.entries) == 1 {
		return rd.name
	}
	return rd.name + "/" + e.Pace.Name
}

// latencyLimit returns the lowest latency that a limit allows a load, or 0 if none bounds it.
func latencyLimit(limits ...[]results.Limit) (lowest time.Duration) {
	for _, limit := range slices.Concat(limits...) {
		if bound, ok := limit.LatencyBelow(); ok && (lowest == 0 || bound < lowest) {
			lowest = bound
		}
	}
	return lowest
}
