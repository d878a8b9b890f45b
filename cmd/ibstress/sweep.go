package main

import (
	"errors"

	"ibstress/internal/exit"
	"ibstress/internal/option"
	"ibstress/internal/planner"
	"ibstress/internal/study"
	"ibstress/results/compare"
)

func init() {
	register(&command{
		name: "sweep", category: studyCommands, args: "PROFILE",
		usage: "run a profile over the values of a setting: find the knee, or judge a change",
		help: "For example: ibstress sweep rereg-storm --target lab --vary ports=256,1024,4096\n" +
			"         or: ibstress sweep rereg-storm --target lab --vary opensm=old/opensm,new/opensm --count 6 --max-regress 10%\n" + profileHelp,
		new: func() action { return &sweeper{study.Sweep{MaxRegress: compare.NoGate}} },
	})
}

// sweeper is the flags of sweep.
type sweeper struct{ study.Sweep }

func (s *sweeper) options() option.List {
	return option.List{
		{Name: "vary", Arg: "KEY=V1,V2,...", Value: option.Many(&s.Over, option.Form[study.Range]{Parse: study.ParseRange}),
			Usage: "any option and its values, or sm.KEY for a line of opensm.conf; " +
				"a second gives a curve for each value of the first"},
		{Name: "count", Arg: "N", Value: option.Int(&s.Count, 1, 100), Default: "1",
			Usage: "trials of each value; from 4 on, each value is judged against the first"},
		{Name: "max-count", Arg: "N", Value: option.Int(&s.MaxCount, 1, 1000),
			Usage: "with --max-regress, add trials up to N of each value until there is a verdict (default 5 times --count)"},
		maxRegressOption(&s.MaxRegress), markdownOption(&s.Markdown),
	}
}

func (*sweeper) overrides() option.List { return planner.Options().Without(option.SingleRun) }

func (s *sweeper) run(in *invocation) error {
	s.options().FillDefaults()
	template, err := planner.FromCommand(in.args, in.overrides)
	if err != nil {
		return err
	}
	sweep, err := study.NewSweep(template, s.Sweep)
	if err != nil {
		return err
	}
	return in.runStudy(sweep)
}

// runStudy runs a study, and writes what it has found even if it ends early.
func (in *invocation) runStudy(s *study.Study) error {
	defer in.catchSignals()()
	code, err := s.Run(in.ctx, in.env())
	if err != nil && !errors.Is(err, exit.ErrInterrupted) {
		in.ui.Note(err.Error())
	}
	if err := s.Write(in.ui); err != nil {
		return &exit.Error{Code: max(code, exit.CodeFailed), Err: err}
	}
	return exit.With(code)
}
