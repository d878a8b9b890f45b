package main

import (
	"errors"
	"slices"

	"ibstress/internal/doctor"
	"ibstress/internal/exit"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/userfile"
)

func init() {
	register(&command{
		name: "doctor", category: toolCommands, usage: "check this host's ports, permissions and way to the SA",
		help: "It lists the ports, and gives each failed check a cause and a remedy. To see whether proxy requests\n" +
			"are allowed, it joins one other port to a temporary group, and removes that again.",
		new: func() action { return new(checkup) },
	})
}

// checkup is the flags of doctor.
type checkup struct {
	spec job.Spec
	pace job.Paced
}

func (c *checkup) options() option.List {
	json := c.spec.JSONOption()
	json.Usage = "save the findings; - is standard output"
	return slices.Concat(c.spec.TargetOptions(), option.In(job.GroupTarget, c.pace.AttemptOptions()), option.List{json})
}

func (c *checkup) run(in *invocation) error {
	d, err := doctor.New(c.spec, c.pace)
	if err != nil {
		return err
	}
	defer in.catchSignals()()
	report, err := d.Run(in.ctx, in.env())
	if err != nil {
		return err
	}
	outputs := d.Plan.Output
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
