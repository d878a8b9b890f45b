package runner_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ibstress/internal/exit"
	"ibstress/internal/model"
	"ibstress/internal/runner/runnertest"
	"ibstress/internal/target"
	"ibstress/internal/workload"
)

// The model stands in for a production SM, and no port is opened.
func TestARunOnARealPortStopsWhenRequestsKeepTimingOut(t *testing.T) {
	for _, flag := range []string{"qps=5000", "window=1000"} {
		for _, guarded := range []bool{true, false} {
			synctest.Test(t, func(t *testing.T) {
				sa := model.New(model.Config{Ports: 1024, RMPP: true, Faults: model.Faults{Rate: 1000}, VirtualTime: true})
				on, groups := target.OnModel(sa), len(sa.Groups())
				on.Guarded = guarded
				plan := runnertest.Plan(t, on, workload.Find("mcm-rereg"), "private", "duration=12s", flag)
				r, code, err := runnertest.Try(t.Context(), plan, on)
				stopped := code == exit.CodeUnavailable && strings.Contains(fmt.Sprint(err), "keep timing out") && strings.Contains(err.Error(), "--force")
				if stopped != guarded || r.Partial != guarded || len(sa.Groups()) != groups {
					t.Errorf("with %s and guards %v: exit %d, %v; %d groups are left", flag, guarded, code, err, len(sa.Groups())-groups)
				}
			})
		}
	}
}

func TestMaxSilence(t *testing.T) {
	for limit, want := range map[string]int{"": exit.CodeUnavailable, "max-silence=2m": exit.CodeOK, "max-silence=50s": exit.CodeUnavailable} {
		synctest.Test(t, func(t *testing.T) {
			sa := model.New(model.Config{Ports: 16, RMPP: true, Faults: model.Faults{Rate: 100}, VirtualTime: true})
			defer time.AfterFunc(time.Second, sa.Freeze).Stop()
			defer time.AfterFunc(56*time.Second, sa.Thaw).Stop()
			on := target.OnModel(sa)
			plan := runnertest.Plan(t, on, workload.Find("path"), append(strings.Fields(limit), "duration=2s")...)
			if _, code, err := runnertest.Try(t.Context(), plan, on); code != want || err != nil && !strings.Contains(err.Error(), "--max-silence") {
				t.Errorf("with %q, a silence of 55 s gives exit %d: %v", limit, code, err)
			}
		})
	}
}
