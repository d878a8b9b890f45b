package planner

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"ibstress/internal/job"
	"ibstress/internal/lab"
	"ibstress/internal/option"
	"ibstress/internal/settings"
	"ibstress/internal/workload"
	"ibstress/profiles"
)

// flagsOnly are the options that a file, which may be someone else's, must not set.
var flagsOnly = map[string]string{
	"force":      "lift the guards",
	"opensm":     "name a program to run",
	"opensm-arg": "give arguments to a program",
	"keep-lab":   "name a folder for OpenSM's files", // such as /etc/opensm, where a real SM would find its opensm.conf
	"lib":        "name a library to load",
}

// check tries every key of the profile, whatever the flags may override later.
func (r *Template) check() error {
	p := r.profile
	var shared []*option.Set
	for _, phase := range p.Phases {
		if _, err := r.events(phase); err != nil {
			return err
		}
		for _, l := range phase.Loads {
			kind := workload.Find(l.Kind)
			if kind == nil {
				return p.Errorf(l.KindLine, "no such kind of load as %.40q; there are %s", l.Kind, strings.Join(kindNames(), ", "))
			}
			load := job.NewLoad(kind)
			for _, s := range l.Settings {
				if _, ok := load.Options.Find(s.Key); !ok {
					return p.Errorf(s.Line, "a %s load has no key %.40q; %s", l.Kind, s.Key, hint(s.Key, load.Options))
				}
				if err := r.set(load.Options, s); err != nil {
					return err
				}
			}
			if phase.Unmeasured && len(load.Limits) > 0 {
				return p.Errorf(l.Line, "this load has a limit, and its phase is unmeasured")
			}
			shared = append(shared, option.NewSet(Shared(kind)))
		}
	}
	sets := append([]*option.Set{settings.New(r.needsSA()).Options}, shared...)
	for _, s := range p.Settings {
		i := slices.IndexFunc(sets, func(set *option.Set) bool { return set.Has(s.Key) })
		if i < 0 {
			return p.Errorf(s.Line, "no such key as %.40q for this run; the keys at the top are description and the long flags of ibstress run", s.Key)
		}
		if err := r.set(sets[i], s); err != nil {
			return err
		}
	}
	return nil
}

// Shared returns the options that a kind of load has in common with the others.
func Shared(kind *job.Kind) []option.Option {
	load := job.NewLoad(kind)
	return load.Options.List()[len(load.Job.Options()):]
}

func kindNames() []string {
	var names []string
	for _, kind := range workload.Kinds() {
		names = append(names, kind.Name)
	}
	slices.Sort(names)
	return names
}

// hint says what the author of a key that a load lacks may have meant.
func hint(key string, load *option.Set) string {
	if settings.New(true).Options.Has(key) {
		return "it is the run's, and goes above the first [[phase]]"
	}
	keys := []string{"kind", "name", "canary"}
	for _, o := range load.List() {
		keys = append(keys, o.Name)
	}
	return "it has " + strings.Join(keys, ", ")
}

// set gives one of the profile's keys to a set that has it.
func (r *Template) set(set *option.Set, s profiles.Setting) error {
	o, _ := set.Find(s.Key)
	values, err := s.Values, error(nil)
	switch {
	case flagsOnly[s.Key] != "":
		err = fmt.Errorf("a profile may not %s; only the command line can", flagsOnly[s.Key])
	case !s.List || o.Many:
	case o.Arg == "LIST":
		values = []string{strings.Join(values, ",")}
	default:
		err = errors.New("it takes one value, not a list")
	}
	for i := 0; err == nil && i < len(values); i++ {
		value := values[i]
		if o.Arg == "FILE" && value != "" && value != "-" && !filepath.IsAbs(value) {
			value = filepath.Join(filepath.Dir(r.path), value)
		}
		if s.Key == "sm-option" {
			value, err = lab.SMOption(value).InProfile(filepath.Dir(r.path))
		}
		if err == nil {
			err = set.Set(s.Key, value)
		}
	}
	if err != nil {
		return r.profile.Errorf(s.Line, "%s: %w", s.Key, err)
	}
	return nil
}
