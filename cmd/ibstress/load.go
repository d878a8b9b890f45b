package main

import (
	"errors"
	"slices"

	library "ibstress"
	"ibstress/internal/exit"
	"ibstress/internal/option"
	"ibstress/internal/output"
	"ibstress/internal/planner"
	"ibstress/internal/workload"
)

// Every kind of load is a command.
func init() {
	for _, kind := range workload.Kinds() {
		register(&command{
			name: kind.Name, category: loadCommands, usage: kind.Usage, help: kind.Help,
			options: func() []option.Option { return planner.LoadOptions(kind) },
			run:     func(in *invocation) error { return in.runPlan(kind.Name) },
		})
	}
}

// runPlan runs a load command or a profile through the library, on the terminal and under signals.
func (in *invocation) runPlan(command string) error {
	var args []string
	for _, f := range in.flags {
		args = append(args, f.String())
	}
	plan, err := library.NewPlan(command, slices.Concat(args, []string{"--"}, in.args)...)
	if err != nil {
		return err
	}
	defer in.catchSignals()()
	plan.Stdout, plan.Stderr, plan.Cleanup = in.ui.Stdout, in.ui.Stderr, in.cleanup
	result, err := plan.Run(in.ctx)
	code := library.ExitCode(result, err)
	if result == nil || code == exit.CodeUnavailable || errors.Is(err, output.ErrNotWritten) {
		return &exit.Error{Code: code, Err: err}
	}
	return exit.With(code) // the summary has said why
}
