package main

import (
	"ibstress/internal/exit"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/runner"
	"ibstress/internal/settings"
	"ibstress/internal/workload"
)

// Every kind of load is a command.
func init() {
	for _, kind := range workload.Kinds() {
		register(&command{
			name: kind.Name, category: loadCommands, usage: kind.Usage, help: kind.Help,
			options: func() []option.Option { return union(settings.New(kind.SA).Options, job.NewLoad(kind).Options) },
			run: func(in *invocation) error {
				runSettings, load := settings.New(kind.SA), job.NewLoad(kind)
				if err := in.apply(runSettings.Options, load.Options); err != nil {
					return err
				}
				return in.runPlan(&job.Plan{Command: kind.Name, Settings: runSettings, Phases: []job.Phase{{Name: "load", Loads: []*job.Load{load}}}})
			},
		})
	}
}

// runPlan checks and runs a plan, and writes its outputs.
func (in *invocation) runPlan(plan *job.Plan) error {
	if err := plan.Check(); err != nil {
		return err
	}
	defer in.catchSignals()()
	result, err := runner.Run(in.ctx, plan, in.env())
	if result == nil {
		return err
	}
	code := exit.ResultCode(result, err)
	if code == exit.CodeUnavailable {
		in.ui.Note(err.Error())
	}
	if err := plan.Settings.Outputs.Write(result, in.ui); err != nil {
		return &exit.Error{Code: max(code, exit.CodeFailed), Err: err}
	}
	return exit.With(code)
}
