package study

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"ibstress/internal/exit"
	"ibstress/results"
	"ibstress/results/compare"
)

// runRounds runs the rounds of a sweep, and judges them.
func (s *Study) runRounds(ctx context.Context, sweep Sweep, round [][]value) error {
	unfit := sweep.unfit()
	if unfit != nil && sweep.Count > 1 && len(sweep.Over[0].values) > 1 {
		s.env.UI.Warn(unfit.Error())
	}
	defer s.concludeCurves()
	most := sweep.mostCount(round)
	done := 0
	if sweep.comparesBuilds() {
		if err := s.runRound(ctx, round, false); err != nil {
			return err
		}
		if !s.repeatShortPhases(round) {
			done++
		}
	}
	for count := sweep.Count; ; {
		for ; done < count; done++ {
			// An SM may be slower in every other trial. Under a gate, that must not fall on one value.
			if err := s.runRound(ctx, round, s.Saved.MaxRegress != nil && done%2 == 1); err != nil {
				return err
			}
		}
		if s.Saved.Judged() && (unfit == nil || !s.Saved.IsCurve()) {
			var err error
			if s.judged, err = compare.Sweep(&s.Saved, sweep.MaxRegress); err != nil {
				return err
			}
		}
		if s.Saved.MaxRegress == nil || !s.judged.NeedsRepeats() || count >= most {
			s.code = exit.VerdictCode(s.gravest())
			return nil
		}
		count = min(2*count, most)
		s.judged, s.planned = nil, count*len(round)
		s.env.UI.Note(fmt.Sprintf("no clear verdict after %d trials of each: going on to %d, and --max-count is %d",
			done, count, most))
	}
}

func (s *Study) runRound(ctx context.Context, round [][]value, backward bool) error {
	if backward {
		round = slices.Clone(round)
		slices.Reverse(round)
	}
	for _, values := range round {
		if _, err := s.trial(ctx, values...); err != nil {
			return err
		}
	}
	return nil
}

// comparesBuilds reports whether the sweep is there to tell a change from noise.
func (w Sweep) comparesBuilds() bool {
	return w.MaxRegress != compare.NoGate || w.Markdown || w.Over[0].key == "opensm" && w.unfit() == nil
}

// budgetFactor is the most trials that a sweep runs unasked, as a multiple of its count.
const budgetFactor = 5

// mostCount returns the most trials of each value that a search for a verdict may run.
func (w Sweep) mostCount(round [][]value) int {
	return min(cmp.Or(w.MaxCount, budgetFactor*w.Count), maxTrials/len(round))
}

// gravest returns the effect that decides a whole sweep: that of a trial, or of its judgement.
func (s *Study) gravest() results.Effect {
	ofTrials := s.Saved.Diagnose().Verdict.Gravest
	switch {
	case s.Saved.MaxRegress == nil:
	case s.judged.Outcome() == results.Fail:
		return results.Missed
	case s.judged.Outcome() == results.CannotJudge && !ofTrials.AtLeast(results.Failure):
		return results.Undecided
	}
	return ofTrials
}

// unfit says why the values could not be judged, whatever the trials show.
func (w Sweep) unfit() error {
	first := w.Over[0]
	pairs := len(first.values) - 1
	if pairs == 0 {
		return fmt.Errorf("nothing to judge: give %s two values or more", first.key)
	}
	if len(w.Over) > 1 {
		pairs *= len(w.Over[1].values)
	}
	const figures = 3 // rate, p50 and p99
	if least := compare.LeastRepeats(figures * pairs); w.Count < least {
		return fmt.Errorf("too few repeats to judge each %s against the first: it takes --count %d or more to tell "+
			"a change from noise", first.key, least)
	}
	return nil
}
