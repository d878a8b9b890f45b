package main

import (
	"errors"

	"ibstress/internal/exit"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/output"
	"ibstress/internal/runner"
	"ibstress/internal/workload"
)

// Every kind of load is a command.
func init() {
	for _, entry := range workload.Catalog() {
		register(&command{
			name: entry.Kind().Name, category: loadCommands, usage: entry.Usage, help: entry.Help,
			new: func() action {
				spec, flags := job.OneLoad(entry.New())
				return oneLoad{spec, flags}
			},
		})
	}
}

// oneLoad is a load command: a Spec, and the flags that fill it.
type oneLoad struct {
	spec  *job.Spec
	flags option.List
}

func (l oneLoad) options() option.List     { return l.flags }
func (l oneLoad) run(in *invocation) error { return in.runSpec(*l.spec) }

// runSpec runs a load or a profile, on the terminal and under signals.
func (in *invocation) runSpec(spec job.Spec) error {
	plan, err := job.NewPlan(spec, nil)
	if err != nil {
		return err
	}
	defer in.catchSignals()()
	result, err := runner.RunAndWrite(in.ctx, plan, in.env())
	code := exit.ResultCode(result, err)
	if result == nil || code == exit.CodeUnavailable || errors.Is(err, output.ErrNotWritten) {
		return &exit.Error{Code: code, Err: err}
	}
	return exit.With(code) // the summary has said why
}
