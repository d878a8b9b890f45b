// Package runner runs a plan: it opens the target, takes each load through its
// set-up, its phase and its clean-up, and makes the result.
package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ibstress/engine"
	"ibstress/internal/exit"
	"ibstress/internal/job"
	"ibstress/internal/lab"
	"ibstress/internal/option"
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

type runner struct {
	*job.Run
	plan *job.Plan
	// log is nil without --hlog.
	log    *output.Log
	engine *engine.Engine
	conns  []target.Conn
	// work has what each prepared load is to run next, and whole the loads that ran to their end.
	work  map[*job.Session]job.Work
	whole []*job.Session

	starts       starts
	fabric       *fabricWatch // nil until the target is in use
	measuredWork smWork
	growth       []results.Growth
	profiler     *lab.Profiler
	// unlinked has what would plug in the cables that events have left out.
	unlinked []lab.Action
	// placed counts the workers that have been given CPUs.
	placed int
}

// Run runs a plan. If it fails before there is anything to report, the result is nil.
// Otherwise the result holds the error too, and exit.ResultCode gives the exit code.
// Of a dry run it only writes what would be done.
func Run(ctx context.Context, p *job.Plan, env Env) (*results.Result, error) {
	if p.DryRun {
		return nil, cmp.Or(p.WriteDryRun(env.UI.Stdout, "Dry run"), ErrDryRun)
	}
	r := &runner{Run: p.Begin(env.UI, newResult(p)), plan: p, work: map[*job.Session]job.Work{}}
	r.Target = env.Target
	r.Cleanup = cmp.Or(env.Cleanup, context.WithoutCancel(ctx))
	if p.Output.Hlog != "" {
		r.log = output.NewLog(p.Output.Hlog, r.UI, r.Result)
		defer r.closeLog()
	}
	if p.List != nil {
		for _, warning := range p.List.Warnings {
			r.Warn(warning)
		}
	}
	throttled := throttledPeriods()
	err := r.withTarget(ctx, func() error {
		return r.withVerbs(ctx, p.Verbs, func() error { return r.run(ctx) })
	})
	if exit.Code(err) == exit.CodeUsage || len(r.Result.Phases) == 0 && err != nil {
		return nil, err
	}
	r.Result.Environment = environment(r.Result.Environment.Port, throttled)
	return r.Result, r.conclude(err)
}

// ErrDryRun ends a dry run, which has no result. Its exit code is 0.
var ErrDryRun error = &exit.Error{Code: exit.CodeOK, Err: errors.New("this was a dry run, and nothing was sent")}

// RunAndWrite is Run, and then writes the summary and the files that the plan names.
func RunAndWrite(ctx context.Context, p *job.Plan, env Env) (*results.Result, error) {
	result, err := Run(ctx, p, env)
	if result == nil {
		return nil, err
	}
	if failed := p.Output.Write(result, env.UI); failed != nil {
		code := max(exit.ResultCode(result, err), exit.CodeFailed)
		return result, &exit.Error{Code: code, Err: errors.Join(err, fmt.Errorf("%w: %w", output.ErrNotWritten, failed))}
	}
	return result, err
}

func newResult(p *job.Plan) *results.Result {
	result := &results.Result{
		FormatVersion: results.FormatVersion, Command: p.Command, Profile: p.Profile, Start: time.Now(),
		Shard:    results.Shard{Ranks: []int{p.Rank.Index}, Of: p.Rank.Of, Launch: p.Launch.Name},
		Settings: p.Options.Saved(),
	}
	all := p.Options
	for _, s := range p.Sessions() {
		all = option.Union(all, s.Options())
	}
	result.LocalSettings = all.With(option.Local).Names()
	result.IncidentalSettings = all.With(option.Incidental).Names()
	return result
}

// withTarget calls body while the SA's target is open, unless the caller has one or the plan needs none.
func (r *runner) withTarget(ctx context.Context, body func() error) (err error) {
	p := r.plan
	if !p.NeedsSA() || r.Target != nil {
		return body()
	}
	loads := p.Sessions()
	p.Config.OneWindow = len(loads) == 1 && p.Workers <= 1 && loads[0].Pace.Window <= target.DefaultWindow
	if r.Target, err = p.OpenTarget(ctx, r.UI); err != nil {
		return err
	}
	r.OwnTarget = r.Target.Disposable
	r.Result.Start = time.Now()
	defer func() {
		if err := r.Target.Close(); err != nil { // as when --keep-lab finds the disk full
			r.Fail(err.Error())
		}
	}()
	return body()
}

func isVerbs(s *job.Session) bool { return s.Kind.Verbs }

func where(loads []*job.Session, match func(*job.Session) bool) []*job.Session {
	return slices.DeleteFunc(slices.Clone(loads), func(s *job.Session) bool { return !match(s) })
}

// run prepares the SA loads before the first phase, and any other just before its own.
func (r *runner) run(ctx context.Context) error {
	saLoads := slices.DeleteFunc(r.plan.Sessions(), isVerbs)
	runStages := func(ctx context.Context) error {
		for _, stage := range r.plan.Stages {
			err := r.prepared(ctx, where(stage.Sessions, isVerbs), func() error { return r.runStage(ctx, stage) })
			if err != nil {
				return err
			}
		}
		return nil
	}
	if len(saLoads) == 0 {
		return runStages(ctx)
	}
	return r.withSA(ctx, saLoads, func(ctx context.Context) error {
		return r.prepared(ctx, saLoads, func() error {
			if err := runStages(ctx); err != nil {
				return err
			}
			return r.checkTables(ctx)
		})
	})
}

// withSA calls body while the run is connected to an SA that has answered, and follows its fabric.
func (r *runner) withSA(ctx context.Context, loads []*job.Session, body func(context.Context) error) (err error) {
	t, result := r.Target, r.Result
	result.Target = t.Name
	result.Simulated = t.Simulated
	result.TargetNote = t.Note
	result.Settings["target"] = t.Name
	result.Environment.Port = t.Local.Name
	defer r.recordLink()()
	grh := t.GRH
	defer func() { t.GRH = grh }() // -G holds for this run, and the target may serve another
	parent := ctx
	ctx, stop := r.watchFabric(ctx)
	defer func() {
		stop()
		switch s := t.Fabric.Status(); {
		case errors.Is(err, exit.ErrInterrupted):
		case s.Err != nil:
			err = exit.Unavailable(s.Err) // the cause, of which a load may have seen an effect first
		case err != nil && !r.Provoked:
			err = r.fabric.withComplaint(err, s)
		}
		r.findLeaks(parent, err)
		r.reportFabric()
		r.reportFaults()
		if !r.OwnTarget {
			r.relink()
		}
	}()
	if err := r.startProfile(); err != nil {
		return err
	}
	defer func() { _ = r.disconnect() }() // nothing is in flight by then
	defer r.watchPort()()
	r.announce(loads)
	if err := r.greet(ctx, loads[0]); err != nil {
		return err
	}
	for _, s := range loads {
		s.Client = r.clientOf(s)
	}
	return body(ctx)
}

// prepared calls body between the loads' Prepare and what they have left for the end.
func (r *runner) prepared(ctx context.Context, loads []*job.Session, body func() error) (err error) {
	if len(loads) == 0 {
		return body()
	}
	s := loads[0]
	r.work[s], err = s.Pace.Prepare(ctx, s)
	if err == nil {
		err = r.prepared(ctx, loads[1:], body)
	}
	known := len(r.Result.Errors)
	whole := err == nil && slices.Contains(r.whole, s)
	err = cmp.Or(err, job.Finish(r.Cleanup, s, whole))
	if !s.Kind.Verbs && r.fabric.abandoned.Load() {
		r.Result.Errors = r.Result.Errors[:known] // they say what is left to clean up
	}
	return err
}

// conclude completes the result of a run that ended with err.
func (r *runner) conclude(err error) error {
	result := r.Result
	result.Partial = err != nil
	result.EndedBy = exit.Ending(err)
	if err != nil && !errors.Is(err, exit.ErrInterrupted) {
		result.Errors = slices.Insert(result.Errors, 0, err.Error())
	}
	result.NamePorts(r.NameOf)
	result.Require("", r.plan.Require...)
	return cmp.Or(err, result.Summarize())
}
