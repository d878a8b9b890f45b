package main

import (
	"slices"

	"ibstress/internal/option"
	"ibstress/internal/planner"
	"ibstress/internal/study"
)

// trialLength is how long the loads of a trial last without --duration.
const trialLength = "3s"

func init() {
	register(&command{
		name: "capacity", category: studyCommands, usage: "search for the highest rate that meets limits", args: "PROFILE",
		help: "For example: ibstress capacity path --target lab --require 'p99<50ms'\n" +
			"A trial passes if it meets the limits, nothing fails, and it achieves its rate. Exit 4 if none does.\n" + profileHelp,
		options: func() []option.Option {
			options := planner.Options(searchOptions(new(study.Search)), append([]string{"qps", "rounds"}, singleRunFlags...)...)
			options[slices.IndexFunc(options, func(o option.Option) bool { return o.Name == "duration" })].Usage = "how long each trial lasts (default " + trialLength + ")"
			return options
		},
		run: runCapacity,
	})
}

func searchOptions(s *study.Search) *option.Set {
	return option.NewSet([]option.Option{
		{Name: "start-qps", Arg: "N", Default: "1000", Usage: "the first rate to try", Parse: option.Float(&s.Start, 1, 1e9)},
		{Name: "min-qps", Arg: "N", Default: "10", Usage: "the lowest rate to try", Parse: option.Float(&s.Min, 1, 1e9)},
		{Name: "max-qps", Arg: "N", Default: "1e9", Usage: "the highest rate to try", Parse: option.Float(&s.Max, 1, 1e9)},
		{Name: "precision", Arg: "SHARE", Default: "2%", Usage: "stop when a passing and a failing rate are this near", Parse: option.Share(&s.Precision)},
	})
}

func runCapacity(in *invocation) error {
	var search study.Search
	own := searchOptions(&search)
	if err := in.apply(own); err != nil {
		return err
	}
	r, err := planner.FromCommand(in.args, in.flags, own)
	if err != nil {
		return err
	}
	r.Flags = slices.Insert(r.Flags, 0, planner.Flag{Key: "duration", Value: trialLength, Typed: "--duration"})
	s, err := study.NewCapacity(r, search)
	if err != nil {
		return err
	}
	return in.runStudy(s)
}
