// Package study runs one profile many times: over a range of one setting, or in
// search of the highest rate that meets its limits.
package study

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"ibstress/internal/exit"
	"ibstress/internal/guidlist"
	"ibstress/internal/job"
	"ibstress/internal/output"
	"ibstress/internal/planner"
	"ibstress/internal/runner"
	"ibstress/internal/settings"
	"ibstress/results"
)

// The settings that a study can vary.
const (
	QPS     = "qps"
	Window  = "window"
	Workers = "workers"
	Ports   = "ports"
)

// Study is a sweep or a capacity search, checked and ready to run once.
type Study struct {
	// Saved is its record. It holds every trial that has finished, however Run ends.
	Saved results.Study
	// Outputs are the files that the user asked for.
	Outputs output.Files

	template *planner.Template
	// conduct runs the trials, and draws the conclusions.
	conduct func(ctx context.Context) error
	code    int
	// guids is the user's list of ports, which standard input gives only once.
	guids *guidlist.List
	env   runner.Env
	// planned is the number of trials; 0 if that is not known.
	planned int
}

func newStudy(name, vary string, r *planner.Template) *Study {
	return &Study{template: r, Saved: results.Study{Study: name, Profile: r.Name, Vary: vary}}
}

// Run runs the trials, and returns the exit code. An error says why it ended early.
func (s *Study) Run(ctx context.Context, env runner.Env) (int, error) {
	s.env = env
	err := s.conduct(ctx)
	s.Saved.Partial = err != nil
	if err = cmp.Or(err, s.closeTarget()); err != nil {
		return exit.Code(err), err
	}
	return s.code, nil
}

func (s *Study) find(name string, value float64, format string, args ...any) {
	s.Saved.Findings = append(s.Saved.Findings, results.Finding{Name: name, Value: value, Text: fmt.Sprintf(format, args...)})
}

func asFlag(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }

// plan returns the checked plan of a trial.
func (s *Study) plan(value float64) (*job.Plan, error) {
	vary := s.Saved.Vary
	var extra []planner.Flag
	if vary != QPS {
		extra = []planner.Flag{{Key: vary, Value: asFlag(value), Typed: "--vary " + vary}}
	}
	plan, err := s.template.Plan(extra...)
	if err == nil && vary == QPS {
		err = shareRate(plan, value)
	}
	if err != nil {
		return nil, exit.Usage(err)
	}
	set := plan.Settings
	plan.Command, set.GUIDs = s.Saved.Study, s.guids
	if err := plan.Check(); err != nil {
		return nil, err
	}
	s.guids, s.Outputs = set.GUIDs, set.Outputs
	switch {
	case set.Shard.Of > 1:
		return nil, exit.Usagef("%s runs in one process, as ranks could not keep their trials in step; on many hosts use run and merge", s.Saved.Study)
	case set.Outputs.Hlog != "" || !set.StartAt.IsZero():
		return nil, exit.Usagef("hlog and start-at are for a single run, and not for %s", s.Saved.Study)
	case vary == Ports && set.GUIDs != nil:
		return nil, exit.Usagef("the list in %s fixes the number of ports, so that cannot vary", set.GUIDFile)
	}
	return plan, nil
}

// shareRate divides a rate among the loads of each measured phase, canaries aside:
// in proportion to their own rates if all have one, and else equally.
func shareRate(plan *job.Plan, qps float64) error {
	shared := false
	for _, phase := range plan.Phases {
		var loads []*job.Load
		total, paced := 0.0, true
		for _, l := range phase.Loads {
			if !l.Canary && !phase.Unmeasured {
				loads, total, paced = append(loads, l), total+l.QPS, paced && l.QPS > 0
			}
		}
		for _, l := range loads {
			share := qps / float64(len(loads))
			if paced && len(loads) > 1 {
				share = qps * l.QPS / total
			}
			if err := l.Options.Set(QPS, asFlag(share)); err != nil {
				return fmt.Errorf("the rate of load %s: %w", l.Name, err)
			}
			shared = true
		}
	}
	if !shared {
		return errors.New("the profile measures only canaries, and their rate does not vary")
	}
	return nil
}

// trial runs the profile once, on the target of the trial before if that is still open.
func (s *Study) trial(ctx context.Context, value float64) (*results.Result, error) {
	plan, err := s.plan(value)
	if err == nil && plan.NeedsSA() {
		err = s.readyTarget(ctx, plan.Settings)
	}
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return nil, err
	}
	r, err := runner.Run(ctx, plan, s.env)
	if r != nil {
		for _, text := range r.Errors { // they may say what is left to clean up
			if err == nil || text != err.Error() {
				s.env.UI.Note(text)
			}
		}
	}
	if err != nil {
		return nil, err
	}
	s.Saved.Target, s.Saved.Simulated = r.Target, r.Simulated
	s.Saved.Trials = append(s.Saved.Trials, results.Trial{Value: value, Fault: fault(r), Result: *r})
	s.env.UI.Note(s.progress(value, r))
	return r, nil
}

func (s *Study) readyTarget(ctx context.Context, set *settings.Run) (err error) {
	if s.env.Target == nil {
		if s.env.Target, err = set.OpenTarget(ctx, s.env.UI); err != nil {
			return err
		}
	}
	// A run ends only once the SA has worked off its requests, but the SM may still be routing the groups that they changed.
	if len(s.Saved.Trials) > 0 && !s.env.Target.Fabric.Settle(ctx, idlePatience) && ctx.Err() == nil {
		s.env.UI.Warn(fmt.Sprintf("OpenSM was still busy after %v, and that may slow the next trial", idlePatience))
	}
	return nil
}

func (s *Study) closeTarget() error {
	t := s.env.Target
	if s.env.Target = nil; t == nil {
		return nil
	}
	return t.Close()
}

const idlePatience = 2 * time.Minute
