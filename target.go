package ibstress

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"ibstress/internal/exit"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/target"
	"ibstress/results"
)

// Target is an open target, such as a lab, for one run after another. It is safe
// for concurrent use: runs take turns, so that none is in another's figures.
type Target struct {
	// settings hold for every run, and those that describe the target cannot be changed.
	settings option.List
	guids    []uint64
	lists    job.Lists

	turn chan struct{} // full during a run
	open *target.Target
	used bool
}

// Open is [Spec.Open] for flags: those that are no load's.
func Open(ctx context.Context, flags ...string) (*Target, error) {
	var spec job.Spec
	if err := spec.Options(true).SetFrom(flags); err != nil {
		return nil, exit.Usage(err)
	}
	return Spec(spec).Open(ctx)
}

// Open opens the Spec's target: for Lab it starts one, and returns when its SA answers.
// The context covers only that, and the target stays until Close. The Spec's loads
// are not run, and its other settings hold for every run on the target.
func (s Spec) Open(ctx context.Context) (*Target, error) {
	spec := job.Spec(s)
	spec.Loads, spec.Phases = []Load{job.Errand{Name: "open"}}, nil
	lists := job.Lists{}
	plan, err := job.NewPlan(spec, lists)
	if err != nil {
		return nil, err
	}
	// What was left to a default must not be left to a profile.
	spec.Target = plan.Target
	if plan.Config.Model.GUIDs == nil {
		spec.Ports = cmp.Or(plan.Config.Lab.Ports, plan.Config.Model.Ports)
	}
	open, err := plan.OpenTarget(ctx, newUI(nil, nil))
	if err != nil {
		return nil, err
	}
	turn := make(chan struct{}, 1)
	return &Target{settings: spec.Options(true), guids: spec.GUIDs, lists: lists, turn: turn, open: open}, nil
}

// Run is the package's [Run] on this target: see [Target.RunSpec].
func (t *Target) Run(ctx context.Context, name string, flags ...string) (*results.Result, error) {
	spec, err := parse(name, flags, t.settings.Typed())
	if err != nil {
		return nil, err
	}
	return t.RunSpec(ctx, spec)
}

// RunSpec runs on this target, once its SM is idle after the run before. What the Spec leaves
// unset is as it was given to Open. A setting that describes another target is an error.
func (t *Target) RunSpec(ctx context.Context, spec Spec) (*results.Result, error) {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return nil, interruption(ctx)
	}
	if t.open == nil {
		return nil, exit.Usagef("the target is closed")
	}
	plan, err := t.plan(job.Spec(spec))
	if err != nil {
		return nil, err
	}
	idle := !t.used || t.open.Fabric.Settle(ctx, target.IdlePatience) || ctx.Err() != nil
	if local := &t.open.Local; t.used && plan.SMLID == 0 { // the run before may have left another master
		local.SMLID = cmp.Or(t.open.SMLID(), local.SMLID)
	}
	t.used = true
	result, err := (&Plan{plan: plan, target: t.open}).Run(ctx)
	if !idle && result != nil {
		result.Warnings = append(result.Warnings,
			fmt.Sprintf("OpenSM was still busy %v after the run before, and that may have slowed this one", target.IdlePatience))
	}
	return result, err
}

// plan completes a Spec with the target's settings, and checks it.
func (t *Target) plan(spec job.Spec) (*job.Plan, error) {
	options := spec.Options(true)
	for _, o := range options.Given().With(option.Opens) {
		fixed := t.settings.Find(o.Name).Value.Texts()
		if slices.ContainsFunc(o.Value.Texts(), func(text string) bool { return !slices.Contains(fixed, text) }) {
			return nil, exit.Usagef("--%s describes the target, which is open already: give it to Open", o.Name)
		}
	}
	unset := options.Where(func(o option.Option) bool { return !o.Given() })
	if err := unset.Apply(t.settings.Typed()); err != nil {
		return nil, exit.Usage(err)
	}
	if spec.GUIDs == nil && spec.GUIDFile == "" {
		spec.GUIDs = t.guids
	}
	if !spec.NeedsSA() {
		return nil, exit.Usagef("the run sends nothing to an SA, and so takes no open target")
	}
	return job.NewPlan(spec, t.lists)
}

// Close waits for a run to end, and frees the target. A lab leaves no process and no file.
func (t *Target) Close() error {
	t.turn <- struct{}{}
	defer func() { <-t.turn }()
	open := t.open
	if open == nil {
		return nil
	}
	t.open = nil
	return open.Close()
}
