package study

import (
	"cmp"
	"slices"

	"ibstress/internal/exit"
	"ibstress/internal/human"
	"ibstress/results"
)

// latest returns the last trial at a value that has been tried.
func (s *Study) latest(x float64) *results.Trial {
	for i, trial := range slices.Backward(s.Saved.Trials) {
		if trial.Value == x {
			return &s.Saved.Trials[i]
		}
	}
	return nil
}

func (s *Study) concludeRate(found bracket, whole bool) {
	if found.passed == 0 {
		if whole {
			s.find("capacity", 0, "no rate passes: even at qps %s, %s", human.Number(found.failed), s.latest(found.failed).Fault)
			s.blame(found.failed)
			s.code = exit.CodeLimit
		}
		return
	}
	best := &s.latest(found.passed).Result
	// A trial may pass a little short of its rate, and then shows only what it achieved.
	capacity := min(round(found.passed*sustained(best)), found.passed)
	rate := human.Number(capacity) + " " + best.Unit() + " a second"
	if canaries := canaryRate(best); canaries > 0 {
		rate += ", beside " + human.Number(round(canaries)) + " from canaries"
	}
	switch {
	case !whole:
		s.find("capacity_at_least", capacity, "the search was cut short; the capacity is at least %s", rate)
		return
	case found.failed == 0:
		s.find("capacity", capacity, "capacity at least %s: the trial at --max-qps passed", rate)
		s.find(searchLimit, found.passed, "the bound of the search ended it, and not the SM")
	default:
		s.find("capacity", capacity, "capacity %s%s: qps %s passed, and %s did not (%s)",
			s.atLeast(found.failed), rate, human.Number(found.passed), human.Number(found.failed), s.latest(found.failed).Fault)
		s.blame(found.failed)
	}
	for _, q := range best.Requirements {
		if !q.Met {
			s.find("missed_limit", found.passed, "no rate meets every limit: the highest that is sustained misses %v", q)
			s.code = exit.CodeLimit
		}
	}
}

// searchLimit is the finding of a search whose last trial passed.
const searchLimit = "search_limit"

func (s *Study) ownLimit(failed float64) (results.Finding, bool) {
	lightest := slices.MinFunc(s.Saved.Trials, func(a, b results.Trial) int { return cmp.Compare(a.Value, b.Value) })
	return ownLimit(&s.latest(failed).Result, &lightest.Result)
}

// atLeast qualifies the answer of a search that ibstress itself ended.
func (s *Study) atLeast(failed float64) string {
	if _, ok := s.ownLimit(failed); ok {
		return "at least "
	}
	return ""
}

// blame says so if it was not the SM that failed the trial that ended a search.
func (s *Study) blame(failed float64) {
	if f, ok := s.ownLimit(failed); ok {
		s.find(f.Name, cmp.Or(f.Value, failed), "it was not the SM that ended the search: at %s %s, %s", s.Saved.Vary, human.Number(failed), f.Text)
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

func (s *Study) concludeSize(found bracket, whole bool) {
	const name = "largest_fabric"
	if found.passed == 0 {
		if whole {
			s.find(name, 0, "no fabric passes: even at %s ports, %s", human.Number(found.failed), s.latest(found.failed).Fault)
			s.blame(found.failed)
			s.code = exit.CodeLimit
		}
		return
	}
	size := human.Number(found.passed) + " ports"
	if ns, ok := s.latest(found.passed).Result.AllBack(); ok {
		size += ", all back in " + human.Duration(ns)
	}
	switch {
	case !whole:
		s.find(name+"_at_least", found.passed, "the search was cut short; the largest fabric has at least %s", size)
	case found.failed == 0:
		s.find(name, found.passed, "largest fabric at least %s", size)
		s.find(searchLimit, found.passed, "the bound of the search (--max-ports) ended it, and not the SM")
	default:
		s.find(name, found.passed, "largest fabric %s%s; %s did not pass (%s)", s.atLeast(found.failed), size, human.Number(found.failed), s.latest(found.failed).Fault)
		s.blame(found.failed)
	}
}
