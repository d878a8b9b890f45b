package study

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	"ibstress/internal/exit"
	"ibstress/internal/job"
	"ibstress/internal/lab"
	"ibstress/internal/model"
	"ibstress/internal/option"
	"ibstress/internal/planner"
	"ibstress/internal/target"
)

// The smallest fabric, and the largest model, that a search tries unasked.
const (
	leastPorts = 16
	modelBound = 1 << 17
)

// prepareSizing completes a search for the largest fabric. A typed --ports is its start.
func (s *Study) prepareSizing(search *Search) error {
	if f, ok := typed(s.template, Ports); ok {
		var ports int
		if err := option.Int(&ports, 1, model.MaxPorts)(f.Value); err != nil {
			return exit.Usagef("%s: %w", f.Typed, err)
		}
		search.Start = float64(ports)
		s.template.Flags = slices.DeleteFunc(s.template.Flags, func(f planner.Flag) bool { return f.Scope == "" && f.Key == Ports })
	}
	search.Min = cmp.Or(search.Min, min(leastPorts, search.Start, cmp.Or(search.Max, leastPorts)))
	s.adjust = giveUpSoon
	plan, err := s.plan([]value{numberOf(Ports, search.Min)})
	if err != nil {
		return err
	}
	if search.Max == 0 && plan.Settings.Target.Name == target.Lab {
		search.Max = lab.MaxPorts
	}
	search.Max = cmp.Or(search.Max, max(modelBound, search.Start, search.Min))
	return nil
}

var allBackLimit = regexp.MustCompile(`^back(?:100)?<=?(.*?)(?:in)?$`)

// giveUpSoon ends a storm at twice the time in which all its ports must be back: it has failed by then.
func giveUpSoon(plan *job.Plan) error {
	for _, limit := range plan.Settings.Limits {
		m := allBackLimit.FindStringSubmatch(limit.String())
		if m == nil {
			continue
		}
		bound, err := time.ParseDuration(m[1])
		for _, l := range plan.Loads() {
			if _, ok := l.Options.Find("give-up"); ok && err == nil && !l.Options.Given("give-up") {
				err = l.Options.Set("give-up", max(2*bound, time.Second).String())
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
