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
	"ibstress/results"
)

// The model runs on a virtual clock here, so that only the known cause sets the answer.
func TestCapacityOfKnownCauses(t *testing.T) {
	for name, c := range map[string]struct {
		load, flags string
		ports       int
		faults      model.Faults
		low, high   float64
		limit       string
	}{
		"a slow SA":            {"path", "require=p99<100ms", 64, model.Faults{Rate: 700}, 680, 715, ""},
		"a slow SA, far away":  {"path", "require=timeouts<0.1%", 64, model.Faults{Rate: 3000, Delay: 20 * ms}, 2900, 3060, ""},
		"one request a port":   {"mcm-rereg", "require=p99<100ms", 64, model.Faults{Delay: 30 * ms}, 2050, 2180, "one request for each port"},
		"a typed window":       {"path", "window=10", 64, model.Faults{Delay: 10 * ms}, 970, 1020, "the window"},
		"a storm on a slow SA": {"failover", "require=p99<100ms", 1024, model.Faults{Rate: 5000, Delay: 20 * ms}, 4800, 5150, ""},
		"a storm, far away":    {"failover", "require=p99<100ms", 1024, model.Faults{Delay: 20 * ms}, 60000, 110000, "more ports"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				template, err := planner.Open(c.load)
				if err != nil {
					t.Fatal(err)
				}
				key, text, _ := strings.Cut(c.flags, "=")
				template.Flags = []planner.Flag{{Key: "target", Value: target.Model}, {Key: key, Value: text}, {Key: "duration", Value: "1s"}}
				if c.load == "failover" {
					template.Flags[2] = planner.Flag{Key: "rounds", Value: "1"}
				}
				s, err := NewCapacity(template, Search{Vary: QPS, Start: c.low * 0.95, Min: 10, Max: 1e9, Precision: 0.03})
				if err != nil {
					t.Fatal(err)
				}
				on := target.OnModel(model.New(model.Config{Ports: c.ports, RMPP: true, Faults: c.faults, VirtualTime: true}))
				if code, err := s.Run(t.Context(), runner.Env{UI: &ui.UI{Stdout: io.Discard, Stderr: io.Discard}, Target: on}); code != 0 || err != nil {
					t.Fatalf("exit %d: %v", code, err)
				}
				found := results.Result{Findings: s.Saved.Findings}
				capacity, _ := found.Finding("capacity")
				limit, limited := found.Finding(results.FindingWindowLimit)
				if capacity.Value < c.low || capacity.Value > c.high || limited != (c.limit != "") || !strings.Contains(limit.Text, c.limit) ||
					strings.Contains(capacity.Text, "at least") != limited {
					t.Error(s.text())
				}
			})
		})
	}
}
