package planner

import (
	"strings"

	"ibstress/internal/exit"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/workload"
	"ibstress/profiles"
)

var setOption = option.Option{
	Name: "set", Arg: "[LOAD.]KEY=VALUE", Value: option.Many(new([]string), option.Verbatim),
	Usage: "set an option of all loads that have it, such as pattern=incast, or of LOAD or PHASE/LOAD; " +
		"a canary only by name",
}

// Options lists the flags that override a profile.
func Options() option.List {
	options := option.Union(option.List{setOption}, new(job.Spec).Options(true), new(job.Paced).Options(true), ownOptions())
	options.Find("target").Usage += "; without SA loads, device or sim"
	return options
}

// ownOptions returns the options that only some kinds of load have, each once.
func ownOptions() (all option.List) {
	for _, entry := range workload.Catalog() {
		load, options := entry.New()
		for _, o := range options {
			if known := all.Find(o.Name); known != nil {
				known.Usage += ", " + load.Kind().Name
				continue
			}
			o.Usage, o.Default = "as in "+load.Kind().Name, ""
			all = append(all, o)
		}
	}
	return option.In("The loads' own (see their --help)", all)
}

// FromCommand opens the one profile that args name, with the flags that override it.
func FromCommand(args []string, flags []option.Typed) (*Template, error) {
	if len(args) != 1 {
		return nil, exit.Usagef("give one profile: a TOML file, a load command, or one of %s",
			strings.Join(profiles.Names(), ", "))
	}
	t, err := Open(args[0])
	if err != nil {
		return nil, err
	}
	for _, f := range flags {
		flag := Flag{Key: f.Name, Value: f.Text, Typed: f.Flag()}
		if f.Name == setOption.Name {
			if flag, err = ParseSet(f.Text); err != nil {
				return nil, exit.Usagef("--set: %w", err)
			}
		}
		t.Flags = append(t.Flags, flag)
	}
	return t, nil
}

// Profile returns the Spec of the one profile that args name, with the flags that override it.
func Profile(args []string, flags []option.Typed) (job.Spec, error) {
	t, err := FromCommand(args, flags)
	if err != nil {
		return job.Spec{}, err
	}
	return t.Spec()
}
