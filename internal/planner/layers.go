package planner

import (
	"cmp"
	"fmt"
	"slices"

	"ibstress/internal/exit"
	"ibstress/internal/job"
	"ibstress/internal/link"
	"ibstress/internal/option"
	"ibstress/internal/target"
	"ibstress/internal/workload"
	"ibstress/profiles"
)

// Settings come in layers. From the lowest: the defaults at the top of a profile, a
// load's keys, the flags for all loads, and the flags that name the load.

// builder makes one Spec.
type builder struct {
	*Template
	flags []Flag
	// taken says of each flag that something has taken it.
	taken []bool
}

// Spec returns what the profile and its flags describe. The extra flags come after the template's.
func (t *Template) Spec(extra ...Flag) (job.Spec, error) {
	b := builder{Template: t, flags: slices.Concat(t.Flags, extra)}
	b.taken = make([]bool, len(b.flags))
	spec := job.Spec{Profile: t.Name, ProfileFile: t.path}
	err := b.fill(&spec)
	return spec, exit.Usage(err)
}

func (b *builder) fill(spec *job.Spec) error {
	run := spec.Options(b.needsSA())
	own := b.take(func(f Flag) bool { return f.Scope == "" && run.Has(f.Key) })
	var keys, defaults []profiles.Setting
	for _, s := range b.profile.Settings {
		if run.Has(s.Key) {
			keys = append(keys, s)
		} else {
			defaults = append(defaults, s)
		}
	}
	keys, err := b.forTarget(keys, own)
	if err = cmp.Or(err, b.apply(run, keys, own)); err != nil {
		return err
	}
	onLab := isDirectLab(spec)
	for _, p := range b.profile.Phases {
		phase := job.Phase{Name: p.Name, Unmeasured: p.Unmeasured}
		if phase.Events, err = b.events(p); err != nil {
			return err
		}
		for _, l := range p.Loads {
			load, err := b.load(p.Name, l, defaults, run)
			if err != nil {
				return err
			}
			phase.Loads = append(phase.Loads, *load)
		}
		if onLab || !p.LabOnly {
			spec.Phases = append(spec.Phases, phase)
		}
	}
	if spec.Phases == nil {
		return fmt.Errorf("every phase of %s is lab-only: use --target lab", b.Name)
	}
	return b.checkTaken()
}

// isDirectLab reports whether the target is a lab on the direct link.
func isDirectLab(spec *job.Spec) bool {
	c := target.Config{Name: cmp.Or(string(spec.Target), target.Default()), Lab: spec.Lab}
	return c.PlannedLink() == link.Direct
}

// forTarget leaves out the keys that describe another target, so that one profile serves all.
func (b *builder) forTarget(keys []profiles.Setting, flags []Flag) ([]profiles.Setting, error) {
	var all job.Spec
	options := all.Options(b.needsSA())
	err := b.apply(options, keys, flags)
	name := cmp.Or(string(all.Target), target.Default())
	hasList := all.GUIDFile != "" || job.HasDefaultGUIDFile()
	return slices.DeleteFunc(keys, func(s profiles.Setting) bool {
		o := options.Find(s.Key)
		if o.Is(option.Size) && name == target.Model && hasList { // a model takes the ports of a list
			return true
		}
		return o.Targets != nil && !slices.Contains(o.Targets, name)
	}), err
}

func (b *builder) load(phase string, l profiles.Load, defaults []profiles.Setting, run option.List) (*job.Paced, error) {
	load, options := job.WithOptions(workload.Find(l.Kind).New())
	load.Name, load.Canary = l.Name, l.Canary
	if b.path != "" {
		load.Origin = b.profile.Place(l.Line)
	}
	defaults = slices.DeleteFunc(slices.Clone(defaults), func(d profiles.Setting) bool {
		o := options.Find(d.Key)
		replaced := slices.ContainsFunc(l.Settings, func(s profiles.Setting) bool { return replaces(options, s.Key, d.Key) })
		return o == nil || l.Canary && o.Is(option.Pace) || replaced
	})
	general := b.take(func(f Flag) bool { return f.Scope == "" && !l.Canary && !run.Has(f.Key) && options.Has(f.Key) })
	named := b.take(func(f Flag) bool { return (f.Scope == l.Name || f.Scope == phase+"/"+l.Name) && options.Has(f.Key) })
	general = slices.DeleteFunc(general, func(f Flag) bool { return overridden(options, f.Key, named) })
	return load, b.apply(options, append(defaults, l.Settings...), append(general, named...))
}

// replaces reports whether the option of one name takes the place of that of another in a lower layer.
func replaces(options option.List, higher, lower string) bool {
	o := options.Find(higher)
	return !o.Is(option.Accumulates) && (o.Name == lower || o.Replaces == lower)
}

func overridden(options option.List, key string, flags []Flag) bool {
	return slices.ContainsFunc(flags, func(f Flag) bool { return replaces(options, f.Key, key) })
}

// apply sets the profile's keys that no flag replaces, and then the flags.
func (b *builder) apply(options option.List, keys []profiles.Setting, flags []Flag) error {
	for _, s := range keys {
		if overridden(options, s.Key, flags) {
			continue
		}
		if err := b.set(options.Find(s.Key), s); err != nil {
			return err
		}
	}
	for _, f := range flags {
		if err := options.Find(f.Key).Value.Set(f.Value); err != nil {
			return fmt.Errorf("%s: %w", f.Typed, err)
		}
	}
	return nil
}

// take returns the flags that match, and notes that they have been used.
func (b *builder) take(match func(Flag) bool) (flags []Flag) {
	for i, f := range b.flags {
		if match(f) {
			flags = append(flags, f)
			b.taken[i] = true
		}
	}
	return flags
}

// checkTaken refuses a flag that nothing has taken.
func (b *builder) checkTaken() error {
	i := slices.Index(b.taken, false)
	if i < 0 {
		return nil
	}
	if f := b.flags[i]; f.Scope != "" {
		return fmt.Errorf("%s: %s has no load %q with the option %q", f.Typed, b.Name, f.Scope, f.Key)
	}
	return fmt.Errorf("%s: no load of %s has that option, other than canaries", b.flags[i].Typed, b.Name)
}
