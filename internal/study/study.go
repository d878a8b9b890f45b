// Package study runs one profile many times: over a range of settings, or in
// search of the highest rate or the largest fabric that meets its limits.
package study

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"ibstress/internal/exit"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/output"
	"ibstress/internal/planner"
	"ibstress/internal/runner"
	"ibstress/internal/target"
	"ibstress/results"
	"ibstress/results/compare"
)

// The settings that a study draws conclusions about.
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
	lists   job.Lists
	env     runner.Env
	// first is the target of the first plan. apart says that one cannot serve all trials, so that each run opens its own.
	first *targetKey
	apart bool
	// adjust, if set, completes each trial's Spec before it is checked.
	adjust func(*job.Spec)
	// short has the phases that repeat for soundLength.
	short []shortPhase
	// judged is a sweep's comparison of its values, if it has one.
	judged   *compare.Comparison
	markdown bool
	// planned is the number of trials; 0 if that is not known.
	planned int
	// outline is what a dry run says in place of the trials, if the plans ask for one.
	outline outline
	dryRun  bool
}

func newStudy(name, vary string, r *planner.Template) *Study {
	return &Study{template: r, lists: job.Lists{}, Saved: results.Study{Study: name, Profile: r.Name, Vary: vary}}
}

// Run runs the trials, and returns the exit code. An error says why it ended early.
func (s *Study) Run(ctx context.Context, env runner.Env) (int, error) {
	s.env = env
	if s.dryRun {
		err := cmp.Or(s.writeOutline(env.UI.Stdout), runner.ErrDryRun)
		return exit.Code(err), err
	}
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

// spec returns that of a trial.
func (s *Study) spec(values []value) (job.Spec, error) {
	var extra []planner.Flag
	var qps float64
	for _, v := range values {
		if v.Scope == "" && v.Key == QPS {
			qps = v.number
		} else {
			extra = append(extra, v.Flag)
		}
	}
	spec, err := s.template.Spec(extra...)
	if err == nil && qps > 0 {
		err = shareRate(&spec, qps)
	}
	if err == nil && s.adjust != nil {
		s.adjust(&spec)
	}
	s.lengthen(&spec, values)
	return spec, exit.Usage(err)
}

// plan returns the plan of a trial, and notes whether it can share a target with the others.
func (s *Study) plan(values []value) (*job.Plan, error) {
	spec, err := s.spec(values)
	if err != nil {
		return nil, err
	}
	plan, err := job.NewPlan(spec, s.lists)
	if err != nil {
		return nil, err
	}
	plan.Command = s.Saved.Study
	s.Outputs, s.dryRun = plan.Output, plan.DryRun
	key := &targetKey{plan.Config, plan.GRH}
	s.first = cmp.Or(s.first, key)
	s.apart = s.apart || !reflect.DeepEqual(key, s.first) || s.sizing() || plan.Lab.Keep != "" || plan.Disturbs()
	switch single := plan.Options.With(option.SingleRun).Given(); {
	case plan.Rank.Of > 1:
		return nil, exit.Usagef("%s runs in one process, as ranks could not keep their trials in step; "+
			"on many hosts use run and merge", s.Saved.Study)
	case len(single) > 0:
		return nil, exit.Usagef("%s is for a single run, and not for %s", single[0].Name, s.Saved.Study)
	case (s.Saved.Vary == Ports || s.Saved.Series == Ports) && plan.List != nil:
		return nil, exit.Usagef("the list in %s fixes the number of ports, so that cannot vary", plan.GUIDFile)
	}
	return plan, nil
}

// shareRate divides a rate among the loads of each measured phase, apart from canaries:
// in proportion to their own rates if all have one, and else equally.
func shareRate(spec *job.Spec, qps float64) error {
	shared := false
	for _, phase := range spec.Phases {
		var loads []*job.Paced
		total, allPaced := 0.0, true
		for i := range phase.Loads {
			if l := &phase.Loads[i]; !l.Canary && !phase.Unmeasured {
				loads = append(loads, l)
				total += l.QPS
				allPaced = allPaced && l.QPS > 0
			}
		}
		for _, l := range loads {
			if allPaced && len(loads) > 1 {
				l.QPS = qps * l.QPS / total
			} else {
				l.QPS = qps / float64(len(loads))
			}
			shared = true
		}
	}
	if !shared {
		return errors.New("the profile measures only canaries, and their rate does not vary")
	}
	return nil
}

// trial runs the profile once, with a value of each setting that varies.
func (s *Study) trial(ctx context.Context, values ...value) (*results.Trial, error) {
	plan, err := s.plan(values)
	if err == nil && plan.NeedsSA() {
		err = s.readyTarget(ctx, plan)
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
	if r != nil && s.sizing() && exit.Code(err) == exit.CodeUnavailable {
		err = nil // an SM that a fabric kills or silences is an answer, and the next trial has its own
	}
	if err != nil {
		return nil, err
	}
	last := values[len(values)-1]
	t := results.Trial{Value: last.number, Label: last.label, Fault: fault(r, s.sizing()), Result: *r}
	if len(values) > 1 {
		t.Series = values[0].String()
	}
	if targets := strings.Split(s.Saved.Target, " and "); !slices.Contains(targets, r.Target) {
		s.Saved.Target = strings.TrimPrefix(s.Saved.Target+" and "+r.Target, " and ")
	}
	s.Saved.Simulated = s.Saved.Simulated || r.Simulated
	s.Saved.Trials = append(s.Saved.Trials, t)
	s.env.UI.Note(s.progress(&t))
	if t := s.env.Target; plan.Guarded() || t != nil && t.Guarded {
		if err := spareSM(s.Saved.Trials); err != nil {
			return nil, err
		}
	}
	return &t, nil
}

// sizing reports whether the study searches for the largest fabric.
func (s *Study) sizing() bool { return s.Saved.Study == "capacity" && s.Saved.Vary == Ports }

// targetKey is all that an open target depends on.
type targetKey struct {
	target.Config
	grh bool
}

// pause is the time that an SM of which nothing is known gets to become idle.
const pause = time.Second

// readyTarget opens the target that all trials share, if they do, and waits until its SM is quiet.
func (s *Study) readyTarget(ctx context.Context, plan *job.Plan) (err error) {
	if keep := &plan.Config.Lab.Keep; *keep != "" {
		*keep = filepath.Join(*keep, fmt.Sprintf("trial-%03d", len(s.Saved.Trials)+1))
	}
	switch name := plan.Target; {
	case !s.apart && s.env.Target == nil:
		s.env.Target, err = plan.OpenTarget(ctx, s.env.UI)
	case !s.apart:
		if !s.env.Target.Fabric.Settle(ctx, target.IdlePatience) && ctx.Err() == nil {
			s.env.UI.Warn(fmt.Sprintf("OpenSM was still busy after %v, and that may slow the next trial", target.IdlePatience))
		}
	case len(s.Saved.Trials) > 0 && name != job.Lab && name != job.Model:
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	return err
}

func (s *Study) closeTarget() error {
	t := s.env.Target
	if s.env.Target = nil; t == nil {
		return nil
	}
	return t.Close()
}
