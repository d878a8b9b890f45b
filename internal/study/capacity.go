package study

import (
	"context"
	"slices"

	"ibstress/internal/exit"
	"ibstress/internal/planner"
)

// TrialLength is how long the loads of a search for a rate last without --duration.
const TrialLength = "3s"

// NewCapacity returns a study that searches for the highest rate that a profile
// sustains within its limits, or for the largest fabric that meets them.
func NewCapacity(r *planner.Template, search Search) (*Study, error) {
	s := newStudy("capacity", search.Vary, r)
	conclude := s.concludeRate
	if s.sizing() {
		if err := s.prepareSizing(&search); err != nil {
			return nil, err
		}
		conclude = s.concludeSize
	} else if f, ok := typed(r, QPS); ok {
		return nil, exit.Usagef("%s: capacity chooses the rate; --start-qps says where it begins", f.Typed)
	} else {
		r.Flags = slices.Insert(r.Flags, 0, planner.Flag{Key: "duration", Value: TrialLength, Typed: "--duration"})
	}
	if search.Min > search.Max {
		return nil, exit.Usagef("--min-%s %s is above --max-%[1]s %[3]s", search.Vary, asFlag(search.Min), asFlag(search.Max))
	}
	search.Start = min(max(search.Start, search.Min), search.Max)
	for _, bound := range []float64{search.Min, search.Max} {
		if _, err := s.plan([]value{numberOf(search.Vary, bound)}); err != nil {
			return nil, err
		}
	}
	s.outline = search.outline()
	s.conduct = func(ctx context.Context) error {
		found, err := search.run(func(x float64) (bool, error) {
			t, err := s.trial(ctx, numberOf(search.Vary, x))
			return err == nil && t.Fault == "", err
		})
		conclude(found, err == nil)
		return err
	}
	return s, nil
}

// typed returns the flag that sets a key for the run, or for all its loads.
func typed(r *planner.Template, key string) (planner.Flag, bool) {
	if i := slices.IndexFunc(r.Flags, func(f planner.Flag) bool { return f.Scope == "" && f.Key == key }); i >= 0 {
		return r.Flags[i], true
	}
	return planner.Flag{}, false
}
