// Package ibstress loads the subnet administrator of an InfiniBand fabric, or a
// verbs device, and measures it. The ibstress command is built on it.
//
// A run is described by a [Spec], or as on the command line by the name of a load
// or a profile and its flags. It gives a [results.Result]. Nothing here handles
// signals or exits, and nothing prints unless a [Plan] is given writers. Package
// ibstresstest has the helpers for Go tests and benchmarks.
package ibstress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"ibstress/internal/exit"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/planner"
	"ibstress/internal/runner"
	"ibstress/internal/target"
	"ibstress/internal/ui"
	"ibstress/internal/workload"
	"ibstress/results"
)

// Run runs a load or a profile on the target that its flags name. See [NewPlan] and [Plan.Run].
func Run(ctx context.Context, name string, flags ...string) (*results.Result, error) {
	spec, err := parse(name, flags, nil)
	if err != nil {
		return nil, err
	}
	return spec.Run(ctx)
}

// NewPlan checks a run, and opens and sends nothing. The name is a load, such as
// "mcm-rereg"; a shipped profile; a TOML file; or "run", with the profile among
// the flags. Each flag is a word of a command line: "--ports=64", or "--ports" and "64".
func NewPlan(name string, flags ...string) (*Plan, error) {
	spec, err := parse(name, flags, nil)
	if err != nil {
		return nil, err
	}
	return spec.Plan()
}

// parse makes a Spec from a command line. Its words follow the given flags.
func parse(name string, words []string, given []option.Typed) (Spec, error) {
	spec, err := specOf(name, words, given)
	return Spec(spec), exit.Usage(err)
}

func specOf(name string, words []string, given []option.Typed) (job.Spec, error) {
	if load := workload.Find(name); load != nil {
		spec, options := job.OneLoad(load.New())
		err := cmp.Or(options.Apply(given), options.SetFrom(words))
		return *spec, err
	}
	flags, rest, err := planner.Options().Parse(words)
	if err != nil {
		return job.Spec{}, err
	}
	if name != "run" {
		rest = append(rest, name)
	}
	return planner.Profile(rest, slices.Concat(given, flags))
}

// Plan is a run whose settings have been checked. It runs once.
type Plan struct {
	// Stdout gets the summary, and an output file named "-". Stderr gets notes,
	// warnings and, if it is a terminal, progress. Either may be nil.
	Stdout, Stderr io.Writer
	// Cleanup, if not nil, can end the clean-up, which outlasts the run's context.
	Cleanup context.Context

	plan   *job.Plan
	target *target.Target
}

// Run runs the plan, cleans up, and writes the files that it names.
//
// Failed ports and missed limits are no error: the result's Verdict has them.
// If the run ends early, by ctx or the loss of the SA, there is an error and,
// unless nothing was sent, a result marked partial.
func (p *Plan) Run(ctx context.Context) (*results.Result, error) {
	plan := p.plan
	if plan == nil {
		return nil, exit.Usagef("a plan comes from NewPlan, and runs once")
	}
	p.plan = nil
	ctx, release := interruptible(ctx)
	defer release()
	return runner.RunAndWrite(ctx, plan, runner.Env{UI: newUI(p.Stdout, p.Stderr), Cleanup: p.Cleanup, Target: p.target})
}

// ErrDryRun is what a run returns once it has written to its plan's Stdout what it would do.
var ErrDryRun = runner.ErrDryRun

// interruptible returns a context whose end, whatever its cause, counts as an interrupt and not as a fault of the SM.
func interruptible(parent context.Context) (context.Context, func() bool) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(parent))
	interrupt := func() { cancel(interruption(parent)) }
	if parent.Err() != nil {
		interrupt()
	}
	return ctx, context.AfterFunc(parent, interrupt)
}

// interruption returns the cause of a context's end, as an interrupt.
func interruption(ctx context.Context) error {
	cause := context.Cause(ctx)
	if errors.Is(cause, exit.ErrInterrupted) {
		return cause
	}
	return fmt.Errorf("%w: %w", exit.ErrInterrupted, cause)
}

func newUI(stdout, stderr io.Writer) *ui.UI {
	return &ui.UI{Stdout: cmp.Or(stdout, io.Discard), Stderr: cmp.Or(stderr, io.Discard)}
}

// ExitCode returns the command's exit code for what a run has returned: 0 all
// done; 1 something failed for good; 2 a bad flag or input, or it cannot judge; 3 no
// device, permission or answer; 4 a limit was missed; 130 the context has ended.
func ExitCode(result *results.Result, err error) int { return exit.ResultCode(result, err) }
