package study

import (
	"context"
	"fmt"
	"slices"

	"ibstress/internal/exit"
	"ibstress/results/compare"
)

// runRounds runs the rounds of a sweep, and judges them.
func (s *Study) runRounds(ctx context.Context, sweep Sweep, round [][]value) error {
	unfit := sweep.unfit()
	if unfit != nil && sweep.Count > 1 && len(sweep.Over[0].values) > 1 {
		s.env.UI.Warn(unfit.Error())
	}
	defer s.concludeCurves()
	for _, values := range slices.Repeat(round, sweep.Count) {
		t, err := s.trial(ctx, values...)
		if err != nil {
			return err
		}
		s.code = max(s.code, exit.ResultCode(&t.Result, nil))
	}
	if unfit != nil && s.Saved.IsCurve() {
		return nil
	}
	return s.judge(sweep.MaxRegress)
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
		return fmt.Errorf("too few repeats to judge each %s against the first: it takes --count %d or more to tell a change from noise", first.key, least)
	}
	return nil
}

// judge holds each value of a whole sweep against the first.
func (s *Study) judge(maxRegress float64) (err error) {
	if !s.Saved.Judged() {
		return nil
	}
	if s.judged, err = compare.Sweep(&s.Saved, maxRegress); err != nil {
		return err
	}
	if len(s.judged.Regressions()) > 0 {
		s.code = exit.CodeLimit
	} else if len(s.judged.Obstacles) > 0 && s.Saved.MaxRegress != nil {
		s.code = max(s.code, exit.CodeUsage)
	}
	return nil
}
