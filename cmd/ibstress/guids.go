package main

import (
	"context"
	"slices"

	"ibstress/internal/guidlist"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/runner"
)

func init() {
	register(&command{
		name: "guids", category: toolCommands, usage: "print port GUIDs: those of a file, or the fabric's CA ports",
		help: "With -F it reads a list, a spreadsheet or the output of a tool such as ibnetdiscover or iblinkinfo,\n" +
			"and sends nothing. Without -F it asks the SA.",
		new: func() action { return new(lister) },
	})
}

// lister is the flags of guids.
type lister struct {
	spec job.Spec
	pace job.Paced
}

func (l *lister) options() option.List {
	target := l.spec.TargetOptions()
	target.Find("guids").Usage = "read this file, - for standard input, and ask no SA"
	return slices.Concat(target, l.pace.AttemptOptions(), l.pace.WindowOptions())
}

func (l *lister) run(in *invocation) error {
	find := l.discover
	if l.spec.GUIDFile != "" {
		find = l.read
	}
	guids, err := find(in)
	if err != nil {
		return err
	}
	return guidlist.Write(in.ui.Stdout, guids)
}

func (l *lister) read(in *invocation) ([]uint64, error) {
	list, err := job.ReadGUIDs(l.spec.GUIDFile)
	if err != nil {
		return nil, err
	}
	for _, warning := range list.Warnings {
		in.ui.Warn(warning)
	}
	return list.GUIDs, nil
}

func (l *lister) discover(in *invocation) (guids []uint64, err error) {
	l.pace.Load = job.Errand{Name: "guids", OwnPorts: true, Do: func(ctx context.Context, s *job.Session) (err error) {
		guids, err = s.Discover(ctx)
		return err
	}}
	l.spec.Loads = []job.Load{l.pace}
	plan, err := job.NewPlan(l.spec, nil)
	if err != nil {
		return nil, err
	}
	defer in.catchSignals()()
	if _, err := runner.Run(in.ctx, plan, in.env()); err != nil {
		return nil, err
	}
	if plan.Target == job.Model {
		in.ui.Note("these are the ports of a simulated fabric")
	}
	return guids, nil
}
