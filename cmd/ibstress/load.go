package main

import (
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/workload"
)

// Every kind of load is a command.
func init() {
	for _, kind := range workload.Kinds() {
		register(&command{
			name: kind.Name, category: loadCommands, usage: kind.Usage, help: kind.Help,
			options: func() []option.Option { return union(job.NewSettings(kind.SA).Options, job.NewLoad(kind).Options) },
			run: func(in *invocation) error {
				settings, load := job.NewSettings(kind.SA), job.NewLoad(kind)
				if err := in.apply(settings.Options, load.Options); err != nil {
					return err
				}
				return in.runPlan(&job.Plan{Command: kind.Name, Settings: settings, Phases: []job.Phase{{Name: "load", Loads: []*job.Load{load}}}})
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
	result, err := job.Run(in.ctx, plan, in.env())
	if result == nil {
		return err
	}
	code := job.ResultCode(result, err)
	if code == job.ExitUnavailable {
		in.ui.Note(err.Error())
	}
	if err := plan.Settings.Outputs.Write(result, in.ui); err != nil {
		return &job.ExitError{Code: max(code, job.ExitFailed), Err: err}
	}
	return exit(code)
}
