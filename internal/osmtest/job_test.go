package osmtest

import (
	"io"
	"slices"
	"testing"

	"ibstress/internal/job"
	"ibstress/internal/model"
	"ibstress/internal/runner"
	"ibstress/internal/settings"
	"ibstress/internal/target"
	"ibstress/internal/ui"
)

func TestTheDefaultFlowIsLightOnARealPort(t *testing.T) {
	for _, c := range []struct {
		name    string
		guarded bool
		flags   map[string]string
		skipped []string
		paths   string
	}{
		{"unasked", true, nil, []string{"multicast", "qos", "events", "traps", "stress"}, "10,000 paths"},
		{"asked", true, map[string]string{"Multicast_Mode": "2", "queries": "5", "paths": "11000"}, []string{"qos", "events", "traps"}, "11,000 paths"},
		{"forced", false, map[string]string{"queries": "5"}, nil, "12,321 paths"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			j, kind := NewJob()
			set, l := settings.New(true), job.NewLoad(kind)
			j.Say, j.End, j.Lease, set.Target.Name = func(string) {}, func(Check) {}, 0, target.Model
			for name, value := range c.flags {
				if err := l.Options.Set(name, value); err != nil {
					t.Fatal(err)
				}
			}
			plan := &job.Plan{Settings: set, Phases: []job.Phase{{Name: "load", Loads: []*job.Load{l}}}}
			if err := plan.Check(); err != nil {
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
			if !j.Report.OK() || !slices.Equal(skipped, c.skipped) || find(t, j.Report, "validate/paths by LID").Detail != c.paths {
				t.Error(text(j.Report))
			}
		})
	}
}
