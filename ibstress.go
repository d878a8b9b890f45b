// Package ibstress loads the subnet administrator of an InfiniBand fabric, or a
// verbs device, and measures it. The ibstress command is built on it.
//
// A run is described as on the command line, by the name of a load or a profile
// and its flags, and gives a [results.Result]. Nothing here handles signals or
// exits, and nothing prints unless a [Plan] is given writers. Package
// ibstresstest has the helpers for Go tests and benchmarks.
package ibstress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"ibstress/internal/exit"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/output"
	"ibstress/internal/planner"
	"ibstress/internal/runner"
	"ibstress/internal/target"
	"ibstress/internal/ui"
	"ibstress/internal/workload"
	"ibstress/results"
)

// Run runs a load or a profile on the target that its flags name. See [NewPlan] and [Plan.Run].
func Run(ctx context.Context, name string, flags ...string) (*results.Result, error) {
	plan, err := NewPlan(name, flags...)
	if err != nil {
		return nil, err
	}
	return plan.Run(ctx)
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

// NewPlan checks a run, and opens and sends nothing. The name is a load, such as
// "mcm-rereg"; a shipped profile; a TOML file; or "run", with the profile among
// the flags. Each flag is a word of a command line: "--ports=64", or "--ports" and "64".
func NewPlan(name string, flags ...string) (*Plan, error) {
	plan, err := parse(name, flags, nil)
	if err == nil {
		err = plan.Check()
	}
	if err != nil {
		return nil, err
	}
	return &Plan{plan: plan}, nil
}

// parse makes a plan that has yet to be checked. The words follow the given flags.
func parse(name string, words []string, given []option.Typed) (*job.Plan, error) {
	kind, none := workload.Find(name), option.NewSet()
	options := planner.Options(none)
	if kind != nil {
		options = planner.LoadOptions(kind)
	}
	flags, rest, err := option.Split(words, options, false)
	switch flags = slices.Concat(given, flags); {
	case err != nil:
		return nil, exit.Usage(err)
	case kind != nil && len(rest) > 0:
		return nil, exit.Usagef("%s takes flags only, and %q is none", name, rest[0])
	case kind != nil:
		return planner.OneLoad(kind, flags)
	case name != "run":
		rest = append(rest, name)
	}
	template, err := planner.FromCommand(rest, flags, none)
	if err != nil {
		return nil, err
	}
	return template.Plan()
}

// Run runs the plan, cleans up, and writes the files that its flags name.
//
// Failed ports and missed limits are no error: the result's Verdict has them.
// If the run ends early, by ctx or the loss of the SA, there is an error and,
// unless nothing was sent, a result marked partial.
func (p *Plan) Run(ctx context.Context) (*results.Result, error) {
	plan := p.plan
	if p.plan = nil; plan == nil {
		return nil, exit.Usagef("a plan comes from NewPlan, and runs once")
	}
	ctx, release := interruptible(ctx)
	defer release()
	screen := newUI(p.Stdout, p.Stderr)
	result, err := runner.Run(ctx, plan, runner.Env{UI: screen, Cleanup: p.Cleanup, Target: p.target})
	if result == nil {
		return nil, err
	}
	if failed := plan.Settings.Outputs.Write(result, screen); failed != nil {
		code := max(ExitCode(result, err), exit.CodeFailed)
		return result, &exit.Error{Code: code, Err: errors.Join(err, fmt.Errorf("%w: %w", output.ErrNotWritten, failed))}
	}
	return result, err
}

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
	if stdout == nil {
		stdout = io.Discard
	}
	if stderr == nil {
		stderr = io.Discard
	}
	return &ui.UI{Stdout: stdout, Stderr: stderr}
}

// ExitCode returns the command's exit code for what a run has returned: 0 all
// done; 1 something failed for good; 2 a bad flag or input; 3 no device,
// permission or answer; 4 a limit was missed; 130 the context has ended.
func ExitCode(result *results.Result, err error) int { return exit.ResultCode(result, err) }
