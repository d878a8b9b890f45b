package planner

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/workload"
	"ibstress/profiles"
)

// check tries every key of the profile, whatever the flags may override later.
func (t *Template) check() error {
	p := t.profile
	for _, phase := range p.Phases {
		if _, err := t.events(phase); err != nil {
			return err
		}
		for _, l := range phase.Loads {
			if err := t.checkLoad(phase, l); err != nil {
				return err
			}
		}
	}
	top := option.Union(new(job.Spec).Options(t.needsSA()), new(job.Paced).Options(t.needsSA()))
	for _, s := range p.Settings {
		if !top.Has(s.Key) {
			return p.Errorf(s.Line, "no such key as %.40q for this run; "+
				"the keys at the top are description and the long flags of ibstress run", s.Key)
		}
		if err := t.set(top.Find(s.Key), s); err != nil {
			return err
		}
	}
	return nil
}

func (t *Template) checkLoad(phase profiles.Phase, l profiles.Load) error {
	p := t.profile
	entry := workload.Find(l.Kind)
	if entry == nil {
		return p.Errorf(l.KindLine, "no such kind of load as %.40q; there are %s", l.Kind, strings.Join(kindNames(), ", "))
	}
	load, options := job.WithOptions(entry.New())
	for _, s := range l.Settings {
		if !options.Has(s.Key) {
			return p.Errorf(s.Line, "a %s load has no key %.40q; %s", l.Kind, s.Key, hint(s.Key, options))
		}
		if err := t.set(options.Find(s.Key), s); err != nil {
			return err
		}
	}
	if phase.Unmeasured && len(load.Require) > 0 {
		return p.Errorf(l.Line, "this load has a limit, and its phase is unmeasured")
	}
	return nil
}

func kindNames() []string {
	var names []string
	for _, entry := range workload.Catalog() {
		names = append(names, entry.Kind().Name)
	}
	slices.Sort(names)
	return names
}

// hint says what the author of a key that a load lacks may have meant.
func hint(key string, load option.List) string {
	if new(job.Spec).Options(true).Has(key) {
		return "it is the run's, and goes above the first [[phase]]"
	}
	return "it has kind, name, canary, " + strings.Join(load.Names(), ", ")
}

// events returns a phase's events.
func (t *Template) events(phase profiles.Phase) (events []job.Event, err error) {
	p := t.profile
	for _, table := range phase.Events {
		e := job.Event{At: -1, Origin: p.Place(table.Line)}
		keys := e.Options()
		for _, s := range table.Settings {
			if !keys.Has(s.Key) {
				return nil, p.Errorf(s.Line, "an event has no key %.40q; it has %s", s.Key, strings.Join(keys.Names(), ", "))
			}
			if err := t.set(keys.Find(s.Key), s); err != nil {
				return nil, err
			}
		}
		if e.At < 0 {
			return nil, e.Failed(errors.New(`this event needs a line such as at = "2s"`))
		}
		if err := e.Check(); err != nil {
			return nil, e.Failed(err)
		}
		events = append(events, e)
	}
	return events, nil
}

// set gives one of the profile's keys to its option.
func (t *Template) set(o *option.Option, s profiles.Setting) error {
	if err := setFrom(filepath.Dir(t.path), o, s); err != nil {
		return t.profile.Errorf(s.Line, "%s: %w", s.Key, err)
	}
	return nil
}

func setFrom(folder string, o *option.Option, s profiles.Setting) (err error) {
	values := s.Values
	switch {
	case o.Privilege != "": // the file may be someone else's
		return fmt.Errorf("a profile may not %s; only the command line can", o.Privilege)
	case s.List && o.Value.Commas:
		values = []string{strings.Join(values, ",")}
	case s.List && !o.Value.Repeats:
		return errors.New("it takes one value, not a list")
	}
	for _, value := range values {
		if o.Is(option.Path) && value != "" && value != "-" && !filepath.IsAbs(value) {
			value = filepath.Join(folder, value)
		}
		if o.InProfile != nil {
			if value, err = o.InProfile(value, folder); err != nil {
				return err
			}
		}
		if err := o.Value.Set(value); err != nil {
			return err
		}
	}
	return nil
}
