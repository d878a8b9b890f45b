package workload

import (
	"io"
	"testing"
	"time"

	"ibstress/internal/model"
	"ibstress/internal/runner/runnertest"
	"ibstress/internal/sa"
	"ibstress/internal/target"
	"ibstress/internal/ui"
	"ibstress/results"
)

func TestOnlyALargeLabGetsALongerTimeout(t *testing.T) {
	for _, c := range []struct {
		target, flag string
		ports        int
		want         time.Duration
	}{
		{target.Lab, "seed=1", 40000, 3 * time.Second}, {target.Lab, "timeout=100", 40000, 100 * time.Millisecond},
		{target.Lab, "seed=1", largeLab, 100 * time.Millisecond}, {target.Umad, "seed=1", 40000, 100 * time.Millisecond},
	} {
		plan, result := runnertest.Plan(t, onModel(model.Faults{}), Find("mcm-rereg"), c.flag), new(results.Result)
		plan.Config.Name = c.target
		plan.Begin(&ui.UI{Stderr: io.Discard}, result)
		s := plan.Sessions()[0]
		s.Client = new(sa.Client)
		outwaitRouting(s, c.ports)
		if s.Timeout() != c.want || len(result.Warnings) > 0 != (c.want > time.Second) {
			t.Errorf("%+v: %v, %q", c, s.Timeout(), result.Warnings)
		}
	}
}
