package main

import (
	"errors"
	"slices"

	"ibstress/internal/doctor"
	"ibstress/internal/exit"
	"ibstress/internal/option"
	"ibstress/internal/settings"
	"ibstress/internal/userfile"
)

func init() {
	register(&command{
		name: "doctor", category: toolCommands, usage: "check this host's ports, permissions and way to the SA",
		help: "It lists the ports, and gives each failed check a cause and a remedy. To see whether proxy requests\n" +
			"are allowed, it joins one other port to a temporary group, and removes that again.",
		options: func() []option.Option {
			plan := doctor.New().Plan
			options := slices.DeleteFunc(option.Union(plan.Settings.Options, plan.Loads()[0].Options), func(o option.Option) bool {
				return o.Name == "force" || !slices.Contains([]string{settings.GroupTarget, settings.GroupLab}, o.Group) &&
					!slices.Contains([]string{"timeout", "retries", "json"}, o.Name)
			})
			for i, o := range options {
				if o.Name == "json" {
					options[i].Usage = "save the findings; - is standard output"
				} else if o.Group != settings.GroupLab {
					options[i].Group = settings.GroupTarget
				}
			}
			return options
		},
		run: runDoctor,
	})
}

func runDoctor(in *invocation) error {
	d := doctor.New()
	if err := in.apply(d.Plan.Settings.Options, d.Plan.Loads()[0].Options); err != nil {
		return err
	}
	if err := d.Plan.Check(); err != nil {
		return err
	}
	defer in.catchSignals()()
	report, err := d.Run(in.ctx, in.env())
	if err != nil {
		return err
	}
	outputs := d.Plan.Settings.Outputs
	if outputs.JSON != "" {
		err = userfile.Write(outputs.JSON, in.ui.Stdout, report.WriteJSON)
	}
	switch err := errors.Join(err, report.WriteText(outputs.Summary(in.ui))); {
	case err != nil:
		return err
	case report.Unreachable():
		return exit.With(exit.CodeUnavailable)
	case report.Failed():
		return exit.With(exit.CodeFailed)
	}
	return nil
}
