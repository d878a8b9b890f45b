package study

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"ibstress/internal/exit"
	"ibstress/internal/planner"
	"ibstress/internal/userfile"
	"ibstress/results/compare"
)

// Sweep says what a sweep varies, and how it is judged.
type Sweep struct {
	// Over is one range, or two: then each value of the first has a curve over the second.
	Over []Range
	// Count is the number of trials of each value.
	Count int
	// MaxCount is the most trials of each value that a sweep with MaxRegress runs
	// while noise keeps it from a verdict; 0 means five times Count.
	MaxCount int
	// MaxRegress is how much worse than the first a value may be; compare.NoGate if any.
	MaxRegress float64
	// Markdown asks for the judgement on standard output, for a pull request.
	Markdown bool
}

// maxTrials is the most trials of a sweep, which keeps them all in memory.
const maxTrials = 10000

// NewSweep returns a study that runs each value Count times. It refuses, with a
// usage error, a sweep of which any trial could not run.
func NewSweep(r *planner.Template, sweep Sweep) (*Study, error) {
	if err := sweep.check(r); err != nil {
		return nil, exit.Usage(err)
	}
	s := newStudy("sweep", sweep.Over[len(sweep.Over)-1].key, r)
	if len(sweep.Over) > 1 {
		s.Saved.Series = sweep.Over[0].key
	}
	round := sweep.round()
	s.planned = len(round) * sweep.Count
	s.markdown = sweep.Markdown
	if s.planned > maxTrials {
		return nil, exit.Usagef("that makes %d trials, and a sweep has %d at most", s.planned, maxTrials)
	}
	for _, values := range round {
		if _, err := s.plan(values); err != nil {
			return nil, err
		}
	}
	if sweep.MaxRegress != compare.NoGate {
		s.Saved.MaxRegress = &sweep.MaxRegress
	}
	unfit, mustJudge := sweep.unfit(), s.Saved.MaxRegress != nil || sweep.Markdown
	switch {
	case mustJudge && unfit != nil:
		return nil, exit.Usage(unfit)
	case sweep.Markdown && (userfile.IsStdout(s.Outputs.JSON) || userfile.IsStdout(s.Outputs.Bench)):
		return nil, exit.Usagef("--markdown takes standard output: give --json and --bench a file")
	}
	s.outline = sweep.outline(round)
	s.conduct = func(ctx context.Context) error { return s.runRounds(ctx, sweep, round) }
	return s, nil
}

func (w Sweep) check(r *planner.Template) error {
	switch {
	case len(w.Over) == 0:
		return errors.New("sweep needs a setting to vary, as in --vary window=1,4,16")
	case len(w.Over) > 2:
		return errors.New("a sweep varies one setting or two")
	case len(w.Over) == 2 && w.Over[0].key == w.Over[1].key:
		return fmt.Errorf("--vary %s is there twice: give all its values in one list", w.Over[0].key)
	}
	for _, over := range w.Over {
		if i := slices.IndexFunc(r.Flags, over.sets); i >= 0 {
			return fmt.Errorf("%s and --vary %s: give one of them", r.Flags[i].Typed, over.key)
		}
	}
	return nil
}

// round returns one trial of each value. Repeats go round by round, and within
// one the values to be judged against each other are neighbours, so that a
// drift in the machine's speed favours none of them.
func (w Sweep) round() (round [][]value) {
	for _, last := range w.Over[len(w.Over)-1].values {
		if len(w.Over) == 1 {
			round = append(round, []value{last})
			continue
		}
		for _, first := range w.Over[0].values {
			round = append(round, []value{first, last})
		}
	}
	return round
}
