// Package runnertest runs loads in the process, for tests and benchmarks.
package runnertest

import (
	"context"
	"io"
	"strings"
	"testing"

	"ibstress/internal/exit"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/runner"
	"ibstress/internal/target"
	"ibstress/internal/ui"
	"ibstress/results"
)

// Maker makes a load and its options, as an entry of the catalog does.
type Maker interface {
	New() (job.Load, option.List)
}

// Plan returns the plan of one load on a target. A flag is name=value, or the name of a switch.
func Plan(tb testing.TB, t *target.Target, load Maker, flags ...string) *job.Plan {
	tb.Helper()
	spec, options := job.OneLoad(load.New())
	words := []string{"--target=" + t.Name}
	for _, flag := range flags {
		words = append(words, "--"+flag)
	}
	if err := options.SetFrom(words); err != nil {
		tb.Fatal(err)
	}
	plan, err := job.NewPlan(*spec, nil)
	if err != nil {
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
func Run(tb testing.TB, t *target.Target, code int, load Maker, flags ...string) *results.Result {
	tb.Helper()
	plan := Plan(tb, t, load, flags...)
	r, got, err := Try(tb.Context(), plan, t)
	if got != code || r == nil {
		var summary strings.Builder
		if r != nil {
			_ = r.WriteText(&summary)
		}
		tb.Fatalf("%s %q ended with exit %d, and not %d: %v\n%s", plan.Command, flags, got, code, err, &summary)
	}
	return r
}
