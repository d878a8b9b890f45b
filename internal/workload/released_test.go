package workload_test

import (
	"strings"
	"testing"

	"ibstress/internal/job"
	"ibstress/internal/workload"
	"ibstress/results"
)

// An option that gains a Default, or changes it, would make compare and merge refuse every older result.
func TestTheDefaultsAreNoDifferenceFromReleasedResults(t *testing.T) {
	const sa, verbs = "timeout=100 retries=3 ", "cqe=512 qp-state=init fill-max=10000 "
	for name, released := range map[string]string{
		"mcm-rereg":  sa + "qkey=0xb1b",
		"mcm-churn":  sa + "groups=ports members=1 join-state=1",
		"mcm-remove": sa + "leave-state=1",
		"failover":   sa + "groups=2 paths=4 host-stack=linux", // older hosts were not Linux's, and must not pass for these
		"path":       sa + "pattern=all-to-all by=gid",
		"query":      sa + "record=node",
		"verbs":      verbs,
		"hbl":        verbs + "wqs=128",
	} {
		saved := map[string]string{}
		for pair := range strings.FieldsSeq("arrivals=even seed=1 " + released) {
			key, value, _ := strings.Cut(pair, "=")
			saved[key] = value
		}
		result := func(run, load map[string]string) *results.Result {
			return &results.Result{Settings: run, Phases: []results.Phase{{Measured: true, Loads: []results.Load{{Settings: load}}}}}
		}
		load, options := job.WithOptions(workload.Find(name).New())
		today := result(new(job.Spec).Options(!load.Kind().Verbs).Saved(), options.Saved())
		if found := result(nil, saved).Differences(today); len(found) > 0 {
			t.Errorf("%s: %q; teach results/settings.go what older results meant", name, found)
		}
	}
}
