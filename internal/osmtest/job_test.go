package osmtest

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"ibstress/internal/job"
	"ibstress/internal/model"
	"ibstress/internal/runner"
	"ibstress/internal/target"
	"ibstress/internal/ui"
)

func TestTheDefaultFlowIsLightOnARealPort(t *testing.T) {
	for _, c := range []struct {
		name    string
		guarded bool
		flags   string
		skipped []string
		paths   string
	}{
		{"unasked", true, "", []string{"multicast", "qos", "events", "traps", "stress"}, "10,000 paths"},
		{"asked", true, "-M2 --queries=5 --paths=11000", []string{"qos", "events", "traps"}, "11,000 paths"},
		{"forced", false, "--queries=5", nil, "13,456 paths"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			j := &Job{Say: func(string) {}}
			j.End, j.Lease = func(Check) {}, 1
			if err := errors.Join(j.Options().SetFrom(strings.Fields(c.flags)), j.ChooseFlow()); err != nil {
				t.Fatal(err)
			}
			plan, err := job.NewPlan(job.Spec{Target: job.Model, Loads: []job.Load{j}}, nil)
			if err != nil {
				t.Fatal(err)
			}
			port := target.OnModel(model.New(model.Config{Ports: 110, RMPP: true}))
			port.Guarded = c.guarded
			j.Conclude(runner.Run(t.Context(), plan, runner.Env{UI: &ui.UI{Stdout: io.Discard, Stderr: io.Discard}, Target: port}))
			var skipped []string
			for _, check := range j.Report.Checks {
				if check.Name == "all checks" {
					skipped = append(skipped, check.Flow)
				} else if slices.Contains(c.skipped, check.Flow) {
					t.Errorf("%s ran", check.id())
				}
			}
			if selectors := find(t, j.Report, "validate/selectors of a path"); (selectors.Outcome == Skip) != c.guarded {
				t.Error(selectors.Text(false))
			}
			if !j.Report.OK() || !slices.Equal(skipped, c.skipped) || find(t, j.Report, "validate/paths by LID").Detail != c.paths {
				t.Error(text(j.Report))
			}
		})
	}
}
