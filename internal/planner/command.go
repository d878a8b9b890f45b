package planner

import (
	"slices"
	"strings"

	"ibstress/internal/exit"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/settings"
	"ibstress/internal/workload"
	"ibstress/profiles"
)

// Options lists the flags of a command that takes a profile: its own, and all the others but some.
func Options(own *option.Set, without ...string) []option.Option {
	set := option.NewSet([]option.Option{{Name: "set", Arg: "[LOAD.]KEY=VALUE", Many: true, Usage: "set an option of all loads that have it, such as pattern=incast, or of LOAD or PHASE/LOAD; a canary only by name"}})
	anySA := &job.Kind{SA: true, New: func() job.Job { return job.SetupOnly(nil) }}
	options := option.Union(own, set, settings.New(true).Options, job.NewLoad(anySA).Options, kindsOptions())
	options[slices.IndexFunc(options, func(o option.Option) bool { return o.Name == "target" })].Usage += "; without SA loads, device or sim"
	return slices.DeleteFunc(options, func(o option.Option) bool { return slices.Contains(without, o.Name) })
}

// kindsOptions returns the options that only some kinds of load have, each once.
func kindsOptions() *option.Set {
	var all []option.Option
	for _, kind := range workload.Kinds() {
		for _, o := range kind.New().Options() {
			if i := slices.IndexFunc(all, func(x option.Option) bool { return x.Name == o.Name }); i >= 0 {
				all[i].Usage += ", " + kind.Name
			} else {
				all = append(all, option.Option{Name: o.Name, Short: o.Short, Arg: o.Arg, Many: o.Many, Usage: "as in " + kind.Name})
			}
		}
	}
	return option.NewSet(option.In("The loads' own (see their --help)", all...))
}

// FromCommand opens the one profile that args name, with all flags but the command's own.
func FromCommand(args []string, flags []option.Typed, own *option.Set) (*Template, error) {
	if len(args) != 1 {
		return nil, exit.Usagef("give one profile: a TOML file, a load command, or one of %s", strings.Join(profiles.Names(), ", "))
	}
	r, err := Open(args[0])
	if err != nil {
		return nil, err
	}
	for _, f := range flags {
		flag := Flag{Key: f.Name, Value: f.Value, Typed: f.Flag()}
		if own.Has(flag.Key) {
			continue
		}
		if flag.Key == "set" {
			if flag, err = ParseSet(f.Value); err != nil {
				return nil, exit.Usagef("--set: %w", err)
			}
		}
		r.Flags = append(r.Flags, flag)
	}
	return r, nil
}

// LoadOptions lists the flags of a load command.
func LoadOptions(kind *job.Kind) []option.Option {
	return option.Union(settings.New(kind.SA).Options, job.NewLoad(kind).Options)
}

// OneLoad makes the plan of a load command, which has yet to be checked.
func OneLoad(kind *job.Kind, flags []option.Typed) (*job.Plan, error) {
	set, load := settings.New(kind.SA), job.NewLoad(kind)
	plan := &job.Plan{Command: kind.Name, Settings: set, Phases: []job.Phase{{Name: "load", Loads: []*job.Load{load}}}}
	return plan, exit.Usage(option.Apply(flags, set.Options, load.Options))
}
