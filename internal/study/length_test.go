package study

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ibstress/internal/model"
	"ibstress/internal/planner"
	"ibstress/internal/runner"
	"ibstress/internal/target"
	"ibstress/internal/ui"
	"ibstress/results/compare"
)

func TestAGateRepeatsAShortLoad(t *testing.T) {
	for name, c := range map[string]struct {
		rate, maxRegress float64
		flag             string
		least, most      time.Duration
	}{
		"short":              {200, 0.5, "retries=3", time.Second, 1200 * time.Millisecond},
		"long enough":        {50, 0.5, "retries=3", 600 * time.Millisecond, 700 * time.Millisecond},
		"the user's length":  {200, 0.5, "rounds=1", 0, 200 * time.Millisecond},
		"joins do not again": {200, 0.5, "join=true", 0, 200 * time.Millisecond},
		"no gate":            {200, compare.NoGate, "retries=3", 0, 200 * time.Millisecond},
	} {
		synctest.Test(t, func(t *testing.T) {
			template, _ := planner.Open("mcm-rereg")
			over, _ := ParseRange("seed=1,2")
			key, value, _ := strings.Cut(c.flag, "=")
			template.Flags = []planner.Flag{{Key: "target", Value: target.Model}, {Key: "timeout", Value: "5000"}, {Key: key, Value: value}}
			s, err := NewSweep(template, Sweep{Over: []Range{over}, Count: 4, MaxCount: 4, MaxRegress: c.maxRegress})
			if err != nil {
				t.Fatal(err)
			}
			sa := model.New(model.Config{Ports: 16, RMPP: true, VirtualTime: true, Faults: model.Faults{Rate: c.rate}})
			_, err = s.Run(t.Context(), runner.Env{UI: &ui.UI{Stdout: io.Discard, Stderr: io.Discard}, Target: target.OnModel(sa)})
			if err != nil || len(s.Saved.Trials) != 8 {
				t.Fatalf("%s: %d trials, %v", name, len(s.Saved.Trials), err)
			}
			for _, trial := range s.Saved.Trials {
				totals, _ := trial.Result.Totals()
				if length := time.Duration(totals.DurationNS); length < c.least || length > c.most {
					t.Errorf("%s: a trial measured %v", name, length)
				}
			}
		})
	}
}
