package study

import (
	"fmt"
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
	const name = results.FindingCapacity
	if found.passed == 0 {
		if whole {
			s.endOfSearch(found.failed)
			s.answer(name, 0, "no rate passes: even at qps "+human.Number(found.failed)+", "+
				s.latest(found.failed).Fault)
		}
		return
	}
	best := &s.latest(found.passed).Result
	// A trial may pass a little short of its rate, and then shows only what it achieved.
	capacity := min(round(found.passed*best.Diagnose().Sustained), found.passed)
	rate := human.Number(capacity) + " " + best.Unit() + " a second"
	if canaries := canaryRate(best); canaries > 0 {
		rate += ", beside " + human.Number(round(canaries)) + " from canaries"
	}
	if !whole {
		s.find(name+"_at_least", capacity, "the search was cut short; the capacity is at least %s", rate)
		return
	}
	text := "capacity at least " + rate + ": the trial at --max-qps passed"
	if found.failed == 0 {
		s.find(results.FindingSearchLimit, found.passed, "the bound of the search ended it, and not the SM")
	} else {
		text = fmt.Sprintf("capacity %s%s: qps %s passed, and %s did not (%s)", s.endOfSearch(found.failed), rate,
			human.Number(found.passed), human.Number(found.failed), s.latest(found.failed).Fault)
	}
	missed := results.FindingLimitMissed
	if len(s.Saved.Findings) > 0 && !s.Saved.Simulated { // the SM might have met it at a higher rate
		missed = results.FindingLimitUndecided
	}
	for _, q := range best.Requirements {
		if !q.Met {
			s.find(missed, found.passed, "no rate meets every limit: the highest that is sustained misses %v", q)
		}
	}
	s.answer(name, capacity, text)
}

// endOfSearch records what failed the trial that ended a search, if that was not the SM.
// It returns the words that then qualify the answer.
func (s *Study) endOfSearch(failed float64) (atLeast string) {
	r := &s.latest(failed).Result
	missedByTheSM := func(q results.Requirement) bool {
		return !q.Met && !q.Undecided && (s.sizing() || !wantsSpeed(q))
	}
	ours := r.Diagnose().With(results.NotTheSM)
	if len(ours) == 0 || slices.ContainsFunc(r.Requirements, missedByTheSM) {
		return ""
	}
	f := ours[0]
	if f.Name != results.FindingWindowLimit {
		f.Value = failed
	}
	s.find(f.Name, f.Value, "it was not the SM that ended the search: at %s %s, %v",
		s.Saved.Vary, human.Number(failed), f)
	return "at least "
}

// answer records what a search has found, before the findings that qualify it, and sets the exit code.
func (s *Study) answer(name string, value float64, text string) {
	s.Saved.Findings = slices.Insert(s.Saved.Findings, 0, results.Finding{Name: name, Value: value, Text: text})
	s.code = exit.VerdictCode(s.Saved.Diagnose().Verdict.Gravest)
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
	const name = results.FindingLargestFabric
	if found.passed == 0 {
		if whole {
			s.endOfSearch(found.failed)
			s.answer(name, 0, "no fabric passes: even at "+human.Number(found.failed)+" ports, "+
				s.latest(found.failed).Fault)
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
		s.find(results.FindingSearchLimit, found.passed,
			"the bound of the search (--max-ports) ended it, and not the SM")
		s.answer(name, found.passed, "largest fabric at least "+size)
	default:
		s.answer(name, found.passed, fmt.Sprintf("largest fabric %s%s; %s did not pass (%s)",
			s.endOfSearch(found.failed), size, human.Number(found.failed), s.latest(found.failed).Fault))
	}
}
