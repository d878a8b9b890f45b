package ibstress

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"ibstress/internal/exit"
	"ibstress/internal/option"
	"ibstress/internal/settings"
	"ibstress/internal/target"
	"ibstress/results"
)

// Target is an open target, such as a lab, for one run after another. It is safe
// for concurrent use: runs take turns, so that none is in another's figures.
type Target struct {
	flags []option.Typed
	// fixed has the options that describe it, which no run can change.
	fixed *option.Set

	turn chan struct{} // full during a run
	open *target.Target
	used bool
}

// describesTarget reports whether an option counts when a target is opened, and not in its runs.
func describesTarget(o option.Option) bool {
	return settings.TargetsOf(o) != nil || slices.Contains([]string{"target", "ca", "port", "pkey", "sm-lid", "sm-gid", "force", "lab-link"}, o.Name)
}

// Open opens the target that the flags name: for "--target=lab" it starts a lab,
// and returns when its SA answers. The context covers only that, and the target
// stays until Close. The flags are those that are no load's, and hold for every run.
func Open(ctx context.Context, flags ...string) (*Target, error) {
	set := settings.New(true)
	typed, rest, err := option.Split(flags, set.Options.List(), false)
	if err == nil && len(rest) > 0 {
		err = fmt.Errorf("a target takes flags only, and %q is none", rest[0])
	}
	if err = cmp.Or(err, option.Apply(typed, set.Options)); err == nil {
		err = set.Check(true)
	}
	if err != nil {
		return nil, exit.Usage(err)
	}
	// What was left to a default must not be left to a profile.
	defaults := map[string]string{"target": set.Target.Name}
	if ports := cmp.Or(set.Target.Lab.Ports, set.Target.Model.Ports); ports > 0 && set.Target.Model.GUIDs == nil {
		defaults["ports"] = strconv.Itoa(ports)
	}
	for name, value := range defaults {
		o, _ := set.Options.Find(name)
		typed = append(typed, option.Typed{Option: o, Value: value})
		_ = set.Options.Set(name, value) // it has just been in use
	}
	open, err := set.OpenTarget(ctx, newUI(nil, nil))
	if err != nil {
		return nil, err
	}
	return &Target{flags: typed, fixed: set.Options, turn: make(chan struct{}, 1), open: open}, nil
}

// Run is the package's [Run] on this target, once its SM is idle after the run before.
// A flag or a profile that describes another target is an error.
func (t *Target) Run(ctx context.Context, name string, flags ...string) (*results.Result, error) {
	plan, err := parse(name, flags, t.flags)
	if err != nil {
		return nil, err
	}
	for _, o := range plan.Settings.Options.List() {
		differs := func(value string) bool { return !slices.Contains(t.fixed.Values(o.Name), value) }
		if describesTarget(o) && slices.ContainsFunc(plan.Settings.Options.Values(o.Name), differs) {
			return nil, exit.Usagef("--%s describes the target, which is open already: give it to Open", o.Name)
		}
	}
	if !plan.NeedsSA() {
		return nil, exit.Usagef("%s sends nothing to an SA, and so takes no open target", name)
	}
	if err := plan.Check(); err != nil {
		return nil, err
	}
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return nil, interruption(ctx)
	}
	if t.open == nil {
		return nil, exit.Usagef("the target is closed")
	}
	idle := !t.used || t.open.Fabric.Settle(ctx, target.IdlePatience) || ctx.Err() != nil
	if local := &t.open.Local; t.used && plan.Settings.Target.SMLID == 0 { // the run before may have left another master
		local.SMLID = cmp.Or(t.open.SMLID(), local.SMLID)
	}
	t.used = true
	result, err := (&Plan{plan: plan, target: t.open}).Run(ctx)
	if !idle && result != nil {
		result.Warnings = append(result.Warnings, fmt.Sprintf("OpenSM was still busy %v after the run before, and that may have slowed this one", target.IdlePatience))
	}
	return result, err
}

// Close waits for a run to end, and frees the target. A lab leaves no process and no file.
func (t *Target) Close() error {
	t.turn <- struct{}{}
	defer func() { <-t.turn }()
	open := t.open
	if t.open = nil; open == nil {
		return nil
	}
	return open.Close()
}
