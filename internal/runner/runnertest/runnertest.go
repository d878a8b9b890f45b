// Package runnertest runs loads in the process, for tests and benchmarks.
package runnertest

import (
	"context"
	"io"
	"strings"
	"testing"

	"ibstress/internal/exit"
	"ibstress/internal/job"
	"ibstress/internal/runner"
	"ibstress/internal/settings"
	"ibstress/internal/target"
	"ibstress/internal/ui"
	"ibstress/results"
)

// Plan returns a checked plan of one load on a target. A flag is name=value, or the name of a switch.
func Plan(tb testing.TB, t *target.Target, kind *job.Kind, flags ...string) *job.Plan {
	tb.Helper()
	runSettings, load := settings.New(true), job.NewLoad(kind)
	runSettings.Target.Name = t.Name
	for _, flag := range flags {
		name, value, ok := strings.Cut(flag, "=")
		if !ok {
			value = "true"
		}
		set := load.Options
		if _, ok := runSettings.Options.Find(name); ok {
			set = runSettings.Options
		}
		if err := set.Set(name, value); err != nil {
			tb.Fatalf("%s: %v", name, err)
		}
	}
	plan := &job.Plan{Command: kind.Name, Settings: runSettings, Phases: []job.Phase{{Name: "load", Loads: []*job.Load{load}}}}
	if err := plan.Check(); err != nil {
		tb.Fatal(err)
	}
	return plan
}

// Try runs a plan on a target, and returns its result, its exit code and its error.
func Try(ctx context.Context, plan *job.Plan, t *target.Target) (*results.Result, int, error) {
	r, err := runner.Run(ctx, plan, runner.Env{UI: &ui.UI{Stdout: io.Discard, Stderr: io.Discard}, Target: t})
	return r, exit.ResultCode(r, err), err
}

// Run runs one load on a target, and fails the test unless it ends with the exit code.
func Run(tb testing.TB, t *target.Target, code int, kind *job.Kind, flags ...string) *results.Result {
	tb.Helper()
	r, got, err := Try(tb.Context(), Plan(tb, t, kind, flags...), t)
	if got != code || r == nil {
		var summary strings.Builder
		if r != nil {
			_ = r.WriteText(&summary)
		}
		tb.Fatalf("%s %q ended with exit %d, and not %d: %v\n%s", kind.Name, flags, got, code, err, &summary)
	}
	return r
}
