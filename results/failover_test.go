package results_test

import (
	"strings"
	"testing"
	"time"

	rt "ibstress/internal/resulttest"
	"ibstress/results"
)

func TestOurLagIsNotCalledTheSAsQueue(t *testing.T) {
	for behind, want := range map[time.Duration]string{time.Millisecond: "waiting for the SA's answers", 400 * ms: "waiting for ibstress or the SA"} {
		r := rt.Simple(t, time.Second, rt.Ramp(10, ms)...)
		l := &r.Phases[0].Loads[0]
		l.Storm, l.Plan, l.Failover = true, &results.Plan{BehindNS: int64(behind)}, &results.Failover{QueueNS: int64(2400 * ms)}
		if text := written(t, r.WriteText); !strings.Contains(text, "2.40 s "+want) {
			t.Errorf("%v behind:\n%s", behind, text)
		}
	}
}
