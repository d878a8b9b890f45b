package study

import (
	"errors"
	"io"
	"testing"
	"testing/synctest"

	"ibstress/engine"
	"ibstress/internal/exit"
	"ibstress/internal/model"
	"ibstress/internal/planner"
	"ibstress/internal/runner"
	"ibstress/internal/target"
	"ibstress/internal/ui"
)

func TestCapacitySparesAProductionSM(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		template, err := planner.Open("path")
		if err != nil {
			t.Fatal(err)
		}
		template.Flags = []planner.Flag{{Key: "target", Value: target.Model}}
		s, err := NewCapacity(template, Search{Vary: QPS, Start: 400, Min: 10, Max: 100000, Precision: 0.01})
		if err != nil {
			t.Fatal(err)
		}
		on := target.OnModel(model.New(model.Config{Ports: 64, RMPP: true, Faults: model.Faults{Rate: 1000}, VirtualTime: true}))
		on.Guarded = true
		code, err := s.Run(t.Context(), runner.Env{UI: &ui.UI{Stdout: io.Discard, Stderr: io.Discard}, Target: on})
		if !errors.Is(err, engine.ErrOverload) || code != exit.CodeUnavailable || len(s.Saved.Trials) > 4 {
			t.Errorf("exit %d after %d trials: %v", code, len(s.Saved.Trials), err)
		}
		if f := s.Saved.Findings; len(f) == 0 || f[0].Name != "capacity_at_least" || f[0].Value != 800 {
			t.Errorf("found %+v", f)
		}
	})
}
