package planner

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"ibstress/internal/exit"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/settings"
	"ibstress/internal/target"
	"ibstress/internal/workload"
	"ibstress/profiles"
)

// canaryQPS is the rate of a canary that is given none.
const canaryQPS = "50"

// paceKeys are the defaults at the top of a profile that do not reach a canary.
var paceKeys = []string{"rounds", "duration", "warmup", "qps", "arrivals", "window"}

// rivals pairs the keys that answer the same question, so that either replaces both.
var rivals = map[string]string{"rounds": "duration", "duration": "rounds", "ports": "topology", "topology": "ports"}

// replaces reports whether a key takes the place of another from further down:
// flags are above a load's keys, and those above the defaults. Limits and OpenSM's options only add up.
func replaces(key, lower string) bool {
	return key != "require" && key != "sm-option" && (key == lower || rivals[key] == lower)
}

// builder makes one plan.
type builder struct {
	*Template
	flags []Flag
	// taken says of each flag that something has taken it.
	taken []bool
}

// Plan makes a plan that has yet to be checked. The extra flags come after the template's.
func (r *Template) Plan(extra ...Flag) (*job.Plan, error) {
	b := builder{Template: r, flags: slices.Concat(r.Flags, extra)}
	b.taken = make([]bool, len(b.flags))
	plan, err := b.plan()
	return plan, exit.Usage(err)
}

func (b *builder) plan() (*job.Plan, error) {
	runSettings := settings.New(b.needsSA())
	runSettings.ProfileFile = b.path
	plan := &job.Plan{Command: "run", Profile: b.Name, Settings: runSettings}
	own := b.take(func(f Flag) bool { return f.Scope == "" && runSettings.Options.Has(f.Key) })
	var keys, defaults []profiles.Setting
	for _, s := range b.profile.Settings {
		if o, ok := runSettings.Options.Find(s.Key); !ok {
			defaults = append(defaults, s)
		} else if b.suits(o) {
			keys = append(keys, s)
		}
	}
	if err := b.apply(runSettings.Options, keys, own); err != nil {
		return nil, err
	}
	for _, p := range b.profile.Phases {
		phase := job.Phase{Name: p.Name, Unmeasured: p.Unmeasured}
		var err error
		if phase.Events, err = b.events(p); err != nil {
			return nil, err
		}
		for _, l := range p.Loads {
			load, err := b.load(p.Name, l, defaults, runSettings.Options)
			if err != nil {
				return nil, err
			}
			phase.Loads = append(phase.Loads, load)
		}
		plan.Phases = append(plan.Phases, phase)
	}
	if i := slices.Index(b.taken, false); i >= 0 && b.flags[i].Scope != "" {
		return nil, fmt.Errorf("%s: %s has no load %q with the option %q", b.flags[i].Typed, b.Name, b.flags[i].Scope, b.flags[i].Key)
	} else if i >= 0 {
		return nil, fmt.Errorf("%s: no load of %s has that option, other than canaries", b.flags[i].Typed, b.Name)
	}
	return plan, nil
}

func (b *builder) load(phase string, l profiles.Load, defaults []profiles.Setting, run *option.Set) (*job.Load, error) {
	load := job.NewLoad(workload.Find(l.Kind))
	load.Name, load.Canary = l.Name, l.Canary
	if b.path != "" {
		load.Origin = b.profile.Place(l.Line)
	}
	keys := slices.DeleteFunc(slices.Clone(defaults), func(d profiles.Setting) bool {
		return !load.Options.Has(d.Key) || l.Canary && slices.Contains(paceKeys, d.Key) ||
			slices.ContainsFunc(l.Settings, func(s profiles.Setting) bool { return replaces(s.Key, d.Key) })
	})
	general := b.take(func(f Flag) bool { return f.Scope == "" && !l.Canary && !run.Has(f.Key) && load.Options.Has(f.Key) })
	named := b.take(func(f Flag) bool {
		return (f.Scope == l.Name || f.Scope == phase+"/"+l.Name) && load.Options.Has(f.Key)
	})
	general = slices.DeleteFunc(general, func(f Flag) bool { return overridden(f.Key, named) })
	err := b.apply(load.Options, append(keys, l.Settings...), append(general, named...))
	if err == nil && l.Canary && !load.Options.Given("qps") {
		err = load.Options.Set("qps", canaryQPS)
	}
	return load, err
}

// take returns the flags that match, and notes that they have been used.
func (b *builder) take(match func(Flag) bool) []Flag {
	var flags []Flag
	for i, f := range b.flags {
		if match(f) {
			flags, b.taken[i] = append(flags, f), true
		}
	}
	return flags
}

func overridden(key string, flags []Flag) bool {
	return slices.ContainsFunc(flags, func(f Flag) bool { return replaces(f.Key, key) })
}

// apply sets the profile's keys that no flag replaces, and then the flags.
func (b *builder) apply(set *option.Set, keys []profiles.Setting, flags []Flag) error {
	for _, s := range keys {
		if overridden(s.Key, flags) {
			continue
		}
		if err := b.set(set, s); err != nil {
			return err
		}
	}
	for _, f := range flags {
		if err := set.Set(f.Key, f.Value); err != nil {
			return fmt.Errorf("%s: %w", f.Typed, err)
		}
	}
	return nil
}

// value returns what the flags, or else the profile, say of one of the run's options.
func (b *builder) value(key string) (value string) {
	for _, s := range b.profile.Settings {
		if s.Key == key {
			value = s.Values[0]
		}
	}
	for _, f := range b.flags {
		if f.Scope == "" && f.Key == key {
			value = f.Value
		}
	}
	return value
}

// suits reports whether the profile's value of an option applies to the target.
// One profile serves all targets, so what describes another is left out.
func (b *builder) suits(o option.Option) bool {
	name := cmp.Or(b.value("target"), target.Default())
	if o.Name == "ports" && name == target.Model { // a model takes the ports of a list
		_, err := os.Stat(settings.DefaultGUIDFile)
		return b.value("guids") == "" && err != nil
	}
	needs := settings.TargetsOf(o)
	return needs == nil || slices.Contains(needs, name)
}
