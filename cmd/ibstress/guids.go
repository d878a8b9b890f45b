package main

import (
	"context"
	"slices"

	"ibstress/internal/guidlist"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/runner"
	"ibstress/internal/settings"
)

func init() {
	register(&command{
		name: "guids", category: toolCommands, usage: "print port GUIDs: those of a file, or the fabric's CA ports",
		help: "With -F it reads a list, a spreadsheet or the output of a tool such as ibnetdiscover or iblinkinfo,\n" +
			"and sends nothing. Without -F it asks the SA.",
		options: func() []option.Option {
			runSettings, load := settings.New(true), job.NewLoad(listing(nil))
			options := slices.DeleteFunc(option.Union(runSettings.Options, load.Options), func(o option.Option) bool {
				return o.Name == "force" || !slices.Contains([]string{settings.GroupTarget, settings.GroupLab}, o.Group) &&
					!slices.Contains([]string{"timeout", "retries", "window"}, o.Name)
			})
			options[slices.IndexFunc(options, func(o option.Option) bool { return o.Name == "guids" })].Usage = "read this file, - for standard input, and ask no SA"
			return options
		},
		run: printGUIDs,
	})
}

// listing is a kind of load whose set-up finds the fabric's ports.
func listing(into *[]uint64) *job.Kind {
	return &job.Kind{Name: "guids", SA: true, New: func() job.Job {
		return job.SetupOnly(func(ctx context.Context, s *job.Session, l *job.Load) (err error) {
			*into, err = s.Ports.Discover(ctx, l)
			return err
		})
	}}
}

func printGUIDs(in *invocation) error {
	var guids []uint64
	runSettings, load := settings.New(true), job.NewLoad(listing(&guids))
	if err := in.apply(runSettings.Options, load.Options); err != nil {
		return err
	}
	if runSettings.GUIDFile != "" {
		list, err := settings.ReadGUIDs(runSettings.GUIDFile)
		if err != nil {
			return err
		}
		for _, warning := range list.Warnings {
			in.ui.Warn(warning)
		}
		return guidlist.Write(in.ui.Stdout, list.GUIDs)
	}
	runSettings.NoPorts = true
	plan := &job.Plan{Command: "guids", Settings: runSettings, Phases: []job.Phase{{Loads: []*job.Load{load}}}}
	if err := plan.Check(); err != nil {
		return err
	}
	defer in.catchSignals()()
	if _, err := runner.Run(in.ctx, plan, in.env()); err != nil {
		return err
	}
	if runSettings.Target.Name == "model" {
		in.ui.Note("these are the ports of a simulated fabric")
	}
	return guidlist.Write(in.ui.Stdout, guids)
}
