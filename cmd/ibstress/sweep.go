package main

import (
	"errors"

	"ibstress/internal/exit"
	"ibstress/internal/option"
	"ibstress/internal/planner"
	"ibstress/internal/study"
)

// singleRunFlags make no sense for a series of runs.
var singleRunFlags = []string{"hlog", "shard", "start-at"}

func init() {
	register(&command{
		name: "sweep", category: studyCommands, usage: "run a profile over a range of one setting, and find the knee", args: "PROFILE",
		help:    "For example: ibstress sweep rereg-storm --target lab --vary ports=256,1024,4096\n" + profileHelp,
		options: func() []option.Option { return planner.Options(new(sweep).options(), singleRunFlags...) },
		run:     runSweep,
	})
}

type sweep struct {
	over  study.Range
	count int
}

func (s *sweep) options() *option.Set {
	return option.NewSet([]option.Option{
		{Name: "vary", Arg: "KEY=V1,V2,...", Usage: "the setting, one of qps, window, workers and ports, and its values", Parse: s.over.Parse},
		{Name: "count", Arg: "N", Default: "1", Usage: "trials of each value", Parse: option.Int(&s.count, 1, 100)},
	})
}

func runSweep(in *invocation) error {
	var flags sweep
	own := flags.options()
	if err := in.apply(own); err != nil {
		return err
	}
	r, err := planner.FromCommand(in.args, in.flags, own)
	if err != nil {
		return err
	}
	if !own.Given("vary") {
		return exit.Usagef("sweep needs a setting to vary, as in --vary window=1,4,16")
	}
	s, err := study.NewSweep(r, flags.over, flags.count)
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
