// Package runner runs a plan: it opens the target, takes each load through its
// set-up, its phase and its clean-up, and makes the result.
package runner

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"ibstress/engine"
	"ibstress/internal/exit"
	"ibstress/internal/job"
	"ibstress/internal/lab"
	"ibstress/internal/output"
	"ibstress/internal/target"
	"ibstress/internal/ui"
	"ibstress/results"
)

// Env is what a run takes from its caller.
type Env struct {
	UI *ui.UI
	// Cleanup is the context of clean-up, which outlasts an interrupt; nil means that nothing ends it.
	Cleanup context.Context
	// Target, if set, is used in place of one opened for this run, and stays open.
	Target *target.Target
}

// Run runs a plan that Check has passed. If it fails before there is anything to
// report, the result is nil. Otherwise the result holds the error too, and
// exit.ResultCode gives the exit code.
func Run(ctx context.Context, p *job.Plan, env Env) (*results.Result, error) {
	set := p.Settings
	result := &results.Result{
		FormatVersion: results.FormatVersion, Command: p.Command, Profile: p.Profile, Start: time.Now(), Settings: set.Options.Saved(),
		Shard: results.Shard{Ranks: []int{set.Shard.Rank}, Of: set.Shard.Of, Launch: set.Shard.Launch},
	}
	r := &runner{Session: job.NewSession(set, env.UI, result), Result: result, plan: p, cleanup: env.Cleanup}
	if name := set.Outputs.Hlog; name != "" {
		r.log = output.NewLog(name, env.UI, result)
		defer r.closeLog()
	}
	if r.Target = env.Target; r.cleanup == nil {
		r.cleanup = context.WithoutCancel(ctx)
	}
	if set.GUIDs != nil {
		for _, warning := range set.GUIDs.Warnings {
			r.Report.Warn(warning)
		}
	}
	if p.NeedsSA() && r.Target == nil {
		loads := p.Loads()
		set.Target.OneWindow = len(loads) == 1 && set.Workers <= 1 && loads[0].Window <= target.DefaultWindow
		t, err := set.OpenTarget(ctx, r.UI)
		if err != nil {
			return nil, err
		}
		defer func() {
			if err := t.Close(); err != nil { // as when --keep-lab finds the disk full
				r.Report.Fail(err.Error())
			}
		}()
		r.Target, r.OwnTarget = t, t.Disposable
	}
	r.Loads = p.Loads()
	throttled := throttledPeriods()
	err := r.withVerbs(ctx, set.Verbs, func() error { return r.run(ctx, p) })
	if exit.Code(err) == exit.CodeUsage || len(r.Result.Phases) == 0 && err != nil {
		return nil, err
	}
	r.Result.Environment = environment(r.Result.Environment.Port, throttled)
	return r.Result, r.conclude(err)
}

type runner struct {
	*job.Session
	Result *results.Result
	plan   *job.Plan
	// log is nil without --hlog.
	log     *output.Log
	engine  *engine.Engine
	conns   []target.Conn
	cleanup context.Context
	// measuring says that the first measured phase has begun, after any wait for --start-at.
	measuring bool
	// due is when the next phase is to begin on all ranks; zero if that cannot be known.
	due time.Time
	// whole holds the loads that ran to their end.
	whole []*job.Load
	// fabric is nil until the target is in use.
	fabric   *fabricWatch
	smCPU    time.Duration
	profiler *lab.Profiler
	// onStart, if set, is told when the next phase begins; unlinked has the nodes that events have left out.
	onStart  func(time.Time)
	unlinked []string
	// placed counts the workers that have been given CPUs.
	placed int
}

func (r *runner) run(ctx context.Context, p *job.Plan) (err error) {
	saLoads := slices.DeleteFunc(p.Loads(), func(l *job.Load) bool { return !l.Kind.SA })
	if t := r.Target; len(saLoads) > 0 {
		r.Result.Target, r.Result.Simulated, r.Result.TargetNote = t.Name, t.Simulated, t.Note
		r.Result.Settings["target"], r.Result.Environment.Port = t.Name, t.Local.Name
		defer r.recordLink()()
		grh := t.GRH
		defer func() { t.GRH = grh }() // -G holds for this run, and the target may serve another
		var stop func()
		ctx, stop = r.watchFabric(ctx)
		defer func() {
			stop()
			if dead := t.Fabric.Status().Err; dead != nil && !errors.Is(err, exit.ErrInterrupted) {
				err = exit.Unavailable(dead) // the cause, of which a load may have seen an effect first
			}
			if r.reportFabric(); !r.OwnTarget {
				r.relink()
			}
		}()
		if err := r.startProfile(); err != nil {
			return err
		}
		defer func() { _ = r.disconnect() }() // nothing is in flight by then
		defer r.watchPort()()
		r.announce(p)
		if err := r.greet(ctx, saLoads[0]); err != nil {
			return err
		}
		for _, l := range saLoads {
			l.Client = r.client(l)
		}
	}
	return r.prepared(ctx, saLoads, func() error {
		for _, phase := range p.Phases {
			local := slices.DeleteFunc(slices.Clone(phase.Loads), func(l *job.Load) bool { return l.Kind.SA })
			if err := r.prepared(ctx, local, func() error { return r.runPhase(ctx, phase) }); err != nil {
				return err
			}
		}
		return nil
	})
}

// prepared calls body between the loads' Prepare and their Finish.
func (r *runner) prepared(ctx context.Context, loads []*job.Load, body func() error) error {
	if len(loads) == 0 {
		return body()
	}
	l := loads[0]
	err := l.Job.Prepare(ctx, r.Session, l)
	if err == nil {
		err = r.prepared(ctx, loads[1:], body)
	}
	known := len(r.Result.Errors)
	err = cmp.Or(err, l.Job.Finish(r.cleanup, r.Session, l, err == nil && slices.Contains(r.whole, l)))
	if l.Kind.SA && r.fabric.abandoned.Load() {
		r.Result.Errors = r.Result.Errors[:known] // they say what is left to clean up
	}
	return err
}

// conclude completes the result of a run that ended with err.
func (r *runner) conclude(err error) error {
	result := r.Result
	result.Partial, result.EndedBy = err != nil, exit.Ending(err)
	if err != nil && !errors.Is(err, exit.ErrInterrupted) {
		result.Errors = slices.Insert(result.Errors, 0, err.Error())
	}
	result.Require("", r.Settings.Limits...)
	return cmp.Or(err, result.Summarize())
}
