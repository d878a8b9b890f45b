package study

import (
	"cmp"
	"context"
	"slices"

	"ibstress/internal/exit"
	"ibstress/internal/planner"
	"ibstress/results"
)

// NewCapacity returns a study that searches for the highest rate that a profile
// sustains within its limits. The template's flags must give the loads a duration.
func NewCapacity(r *planner.Template, search Search) (*Study, error) {
	if search.Min > search.Max {
		return nil, exit.Usagef("--min-qps %s is above --max-qps %s", asFlag(search.Min), asFlag(search.Max))
	}
	if i := slices.IndexFunc(r.Flags, func(f planner.Flag) bool { return f.Scope == "" && f.Key == QPS }); i >= 0 {
		return nil, exit.Usagef("%s: capacity chooses the rate; --start-qps says where it begins", r.Flags[i].Typed)
	}
	search.Start = min(max(search.Start, search.Min), search.Max)
	s := newStudy("capacity", QPS, r)
	for _, rate := range []float64{search.Min, search.Max} {
		if _, err := s.plan(rate); err != nil {
			return nil, err
		}
	}
	s.conduct = func(ctx context.Context) error {
		found, err := search.run(func(rate float64) (bool, error) {
			result, err := s.trial(ctx, rate)
			return err == nil && fault(result) == "", err
		})
		s.concludeCapacity(found, err == nil)
		return err
	}
	return s, nil
}

// latest returns the last trial at a rate that has been tried.
func (s *Study) latest(rate float64) *results.Result {
	for i, trial := range slices.Backward(s.Saved.Trials) {
		if trial.Value == rate {
			return &s.Saved.Trials[i].Result
		}
	}
	return nil
}

func (s *Study) concludeCapacity(found bracket, whole bool) {
	if found.passed == 0 {
		if whole {
			s.find("capacity", 0, "no rate passes: even at qps %s, %s", number(found.failed), fault(s.latest(found.failed)))
			s.code = exit.CodeLimit
		}
		return
	}
	best := s.latest(found.passed)
	// A trial may pass a little short of its rate, and then shows only what it achieved.
	capacity := min(round(found.passed*sustained(best)), found.passed)
	rate := number(capacity) + " " + best.Unit() + " a second"
	if canaries := canaryRate(best); canaries > 0 {
		rate += ", beside " + number(round(canaries)) + " from canaries"
	}
	switch {
	case !whole:
		s.find("capacity_at_least", capacity, "the search was cut short; the capacity is at least %s", rate)
		return
	case found.failed == 0:
		s.find("capacity", capacity, "capacity at least %s: the trial at --max-qps passed", rate)
	default:
		failed := s.latest(found.failed)
		s.find("capacity", capacity, "capacity %s: qps %s passed, and %s did not (%s)", rate, number(found.passed), number(found.failed), fault(failed))
		lightest := slices.MinFunc(s.Saved.Trials, func(a, b results.Trial) int { return cmp.Compare(a.Value, b.Value) })
		if why := generatorLimit(failed, &lightest.Result); why != "" {
			s.find("generator_limit", found.failed, "the SM may take more: at qps %s %s", number(found.failed), why)
		}
	}
	for _, q := range best.Requirements {
		if !q.Met {
			s.find("missed_limit", found.passed, "no rate meets every limit: the highest that is sustained misses %v", q)
			s.code = exit.CodeLimit
		}
	}
}

// canaryRate returns the most that canaries add to the other loads of a phase.
func canaryRate(r *results.Result) (most float64) {
	for i, p := range r.Phases {
		sum := 0.0
		for _, l := range p.Loads {
			if l.Canary && l.Plan != nil && len(r.Headline(&r.Phases[i])) > 0 {
				sum += l.Plan.QPS
			}
		}
		most = max(most, sum)
	}
	return most
}
