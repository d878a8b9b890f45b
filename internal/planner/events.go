package planner

import (
	"cmp"
	"slices"
	"time"

	"ibstress/internal/job"
	"ibstress/internal/lab"
	"ibstress/internal/option"
	"ibstress/profiles"
)

// longestEvent bounds an event's time and duration.
const longestEvent = 30 * 24 * time.Hour

// events returns a phase's events, in the order of their times.
func (r *Template) events(phase profiles.Phase) ([]job.Event, error) {
	var events []job.Event
	for _, table := range phase.Events {
		e := job.Event{Origin: r.profile.Place(table.Line)}
		keys := option.NewSet([]option.Option{
			{Name: "at", Parse: option.Duration(&e.At, 0, longestEvent)},
			{Name: "action", Parse: option.OneOf(&e.Kind, lab.Kinds...)},
			{Name: "node", Parse: option.Text(&e.Node)},
			{Name: "duration", Parse: option.Duration(&e.Duration, time.Millisecond, longestEvent)},
		})
		for _, s := range table.Settings {
			if !keys.Has(s.Key) {
				return nil, r.profile.Errorf(s.Line, "an event has no key %.40q; it has at, action, node and duration", s.Key)
			}
			if err := r.set(keys, s); err != nil {
				return nil, err
			}
		}
		for _, key := range []struct {
			name, example string
			needed        bool
		}{{"action", "sweep", true}, {"at", "2s", true}, {"node", "L0", e.MovesCables()}, {"duration", "3s", e.Kind == lab.Freeze}} {
			switch i := slices.IndexFunc(table.Settings, func(s profiles.Setting) bool { return s.Key == key.name }); {
			case i < 0 && key.needed:
				return nil, r.profile.Errorf(table.Line, "this event needs a line such as %s = %q", key.name, key.example)
			case i >= 0 && !key.needed:
				return nil, r.profile.Errorf(table.Settings[i].Line, "%s takes no %s", e.Kind, key.name)
			case i >= 0 && key.name == "at":
				e.AtOrigin = r.profile.Place(table.Settings[i].Line)
			case i >= 0 && key.name == "node":
				e.Origin = r.profile.Place(table.Settings[i].Line)
			}
		}
		events = append(events, e)
	}
	slices.SortStableFunc(events, func(a, b job.Event) int { return cmp.Compare(a.At, b.At) })
	return events, nil
}
