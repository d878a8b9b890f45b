package runner_test

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ibstress/internal/model"
	"ibstress/internal/runner"
	"ibstress/internal/runner/runnertest"
	"ibstress/internal/target"
	"ibstress/internal/ui"
	"ibstress/internal/workload"
)

// A storm of two round trips is followed by two more for its checks and its clean-up.
func TestStormsLastAboutAsLongAsAskedAndShareTheirLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		faults := model.Faults{Delay: 20 * time.Millisecond}
		on := target.OnModel(model.New(model.Config{Ports: 2, RMPP: true, VirtualTime: true, Faults: faults}))
		plan := runnertest.Plan(t, on, workload.Find("failover"), "duration=3500ms", "interval=1s")
		var notes strings.Builder
		start := time.Now()
		r, err := runner.Run(t.Context(), plan, runner.Env{UI: &ui.UI{Stdout: io.Discard, Stderr: &notes}, Target: on})
		if took := time.Since(start); err != nil || len(r.Phases) < 30 || took < 3500*time.Millisecond || took > 4*time.Second {
			t.Fatalf("it took %v: %v", took, err)
		}
		if lines := strings.Count(notes.String(), "in flight"); lines != 4 {
			t.Errorf("%d lines, and not one for each second and one for the rest:\n%s", lines, &notes)
		}
	})
}
