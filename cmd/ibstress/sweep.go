package main

import (
	"errors"

	"ibstress/internal/exit"
	"ibstress/internal/option"
	"ibstress/internal/planner"
	"ibstress/internal/study"
	"ibstress/results/compare"
)

// singleRunFlags make no sense for a series of runs.
var singleRunFlags = []string{"hlog", "shard", "start-at"}

func init() {
	register(&command{
		name: "sweep", category: studyCommands, usage: "run a profile over the values of a setting: find the knee, or judge a change", args: "PROFILE",
		help: "For example: ibstress sweep rereg-storm --target lab --vary ports=256,1024,4096\n" +
			"         or: ibstress sweep rereg-storm --target lab --vary opensm=old/opensm,new/opensm --count 6 --max-regress 10%\n" + profileHelp,
		options: func() []option.Option { return planner.Options(sweepOptions(new(study.Sweep)), singleRunFlags...) },
		run:     runSweep,
	})
}

func sweepOptions(s *study.Sweep) *option.Set {
	vary := func(text string) error {
		over, err := study.ParseRange(text)
		s.Over = append(s.Over, over)
		return err
	}
	return option.NewSet([]option.Option{
		{Name: "vary", Arg: "KEY=V1,V2,...", Many: true, Parse: vary,
			Usage: "any option and its values, or sm.KEY for a line of opensm.conf; a second gives a curve for each value of the first"},
		{Name: "count", Arg: "N", Default: "1", Usage: "trials of each value; from 4 on, each value is judged against the first", Parse: option.Int(&s.Count, 1, 100)},
		{Name: "max-count", Arg: "N", Parse: option.Int(&s.MaxCount, 1, 1000),
			Usage: "with --max-regress, add trials up to N of each value until there is a verdict (default 5 times --count)"},
		maxRegressOption(&s.MaxRegress), markdownOption(&s.Markdown),
	})
}

func runSweep(in *invocation) error {
	sweep := study.Sweep{MaxRegress: compare.NoGate}
	own := sweepOptions(&sweep)
	if err := in.apply(own); err != nil {
		return err
	}
	r, err := planner.FromCommand(in.args, in.flags, own)
	if err != nil {
		return err
	}
	s, err := study.NewSweep(r, sweep)
	if err != nil {
		return err
	}
	return in.runStudy(s)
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
