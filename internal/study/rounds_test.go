package study

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"ibstress/internal/model"
	"ibstress/internal/planner"
	"ibstress/internal/runner"
	"ibstress/internal/target"
	"ibstress/internal/ui"
)

// scriptedSA gives a model the rate of each trial in turn, as the line of the trial before is printed.
type scriptedSA struct {
	*model.SA
	trial int
	rate  func(round int, newSide bool) float64
}

// setRate follows the order of a gate: old, new, new, old.
func (s *scriptedSA) setRate() {
	newSide := s.trial%4 == 1 || s.trial%4 == 2
	s.SetFaults(model.Faults{Rate: s.rate(s.trial/2, newSide) + float64(s.trial)})
}

func (s *scriptedSA) Write(line []byte) (int, error) {
	if strings.HasPrefix(string(line), "ibstress: trial ") {
		s.trial++
		s.setRate()
	}
	return len(line), nil
}

func TestASweepAddsTrialsUntilItCanJudge(t *testing.T) {
	// The first trial of each side is disturbed, so that it falls among those of the other.
	disturbed := func(slowdown float64) func(int, bool) float64 {
		return func(round int, newSide bool) float64 {
			switch {
			case round == 0 && newSide:
				return 30000
			case round == 0:
				return 300
			case newSide:
				return 27000 / slowdown
			}
			return 27000
		}
	}
	noisy := func(round int, _ bool) float64 { return 5000 * float64(1+round%4) }
	trials := 0
	slowEveryOther := func(int, bool) float64 {
		trials++
		return 5000 * float64(1+trials%2)
	}
	for name, c := range map[string]struct {
		rate                  func(round int, newSide bool) float64
		maxCount, code, count int
	}{
		"no change, on a quiet machine": {func(int, bool) float64 { return 9000 }, 0, 0, 4},
		"54 times slower":               {disturbed(54), 0, 4, 16},
		"the same, with no budget":      {disturbed(54), 4, 2, 4},
		"noise that never ends":         {noisy, 0, 2, 20},
		"every other trial is slow":     {slowEveryOther, 8, 2, 8},
		"noise, within 9":               {noisy, 9, 2, 9},
	} {
		synctest.Test(t, func(t *testing.T) {
			template, errOpen := planner.Open("path")
			over, errRange := ParseRange("seed=1,2")
			if errOpen != nil || errRange != nil {
				t.Fatal(errOpen, errRange)
			}
			template.Flags = []planner.Flag{{Key: "target", Value: target.Model}, {Key: "rounds", Value: "1"}}
			s, err := NewSweep(template, Sweep{Over: []Range{over}, Count: 4, MaxCount: c.maxCount, MaxRegress: 0.1})
			if err != nil {
				t.Fatal(err)
			}
			sa := &scriptedSA{SA: model.New(model.Config{Ports: 16, RMPP: true, VirtualTime: true}), rate: c.rate}
			sa.setRate()
			code, err := s.Run(t.Context(), runner.Env{UI: &ui.UI{Stdout: io.Discard, Stderr: sa}, Target: target.OnModel(sa.SA)})
			if err != nil || code != c.code || len(s.Saved.Trials) != 2*c.count {
				t.Errorf("%s: exit %d after %d trials (%v): %s", name, code, len(s.Saved.Trials), err, s.judged.Verdict())
			}
		})
	}
}
