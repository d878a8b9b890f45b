package main

import (
	"slices"

	"ibstress/internal/exit"
	"ibstress/internal/model"
	"ibstress/internal/option"
	"ibstress/internal/planner"
	"ibstress/internal/study"
)

func init() {
	register(&command{
		name: "capacity", category: studyCommands, usage: "search for the highest rate, or the largest fabric, that meets limits", args: "PROFILE",
		help: "For example: ibstress capacity path --target lab --require 'p99<50ms'\n" +
			"         or: ibstress capacity failover --target lab --cause restart --vary ports --require 'back<30s'\n" +
			"A trial passes if it meets the limits, nothing fails, and it achieves its rate. Exit 4 if none does.\n" + profileHelp,
		options: func() []option.Option {
			options := planner.Options(new(capacity).options(), singleRunFlags...)
			options[slices.IndexFunc(options, func(o option.Option) bool { return o.Name == "duration" })].Usage =
				"how long each trial lasts (default " + study.TrialLength + " in a search for a rate)"
			return options
		},
		run: func(in *invocation) error { return new(capacity).run(in) },
	})
}

// capacity is the flags of capacity.
type capacity struct {
	vary                           string
	rate                           study.Search
	startPorts, minPorts, maxPorts int
}

func (c *capacity) options() *option.Set {
	return option.NewSet([]option.Option{
		{Name: "vary", Arg: "KEY", Default: study.QPS, Usage: "what to search: qps, or ports for the largest lab or model", Parse: option.OneOf(&c.vary, study.QPS, study.Ports)},
		{Name: "start-qps", Arg: "N", Default: "1000", Usage: "the first rate to try", Parse: option.Float(&c.rate.Start, 1, 1e9)},
		{Name: "min-qps", Arg: "N", Default: "10", Usage: "the lowest rate to try", Parse: option.Float(&c.rate.Min, 1, 1e9)},
		{Name: "max-qps", Arg: "N", Default: "1e9", Usage: "the highest rate to try", Parse: option.Float(&c.rate.Max, 1, 1e9)},
		{Name: "start-ports", Arg: "N", Default: "1024", Usage: "the first fabric to try", Parse: option.Int(&c.startPorts, 1, model.MaxPorts)},
		{Name: "min-ports", Arg: "N", Usage: "the smallest fabric to try (default 16)", Parse: option.Int(&c.minPorts, 1, model.MaxPorts)},
		{Name: "max-ports", Arg: "N", Usage: "the largest fabric to try (default 40000 for a lab, 131072 for a model)", Parse: option.Int(&c.maxPorts, 1, model.MaxPorts)},
		{Name: "precision", Arg: "SHARE", Usage: "stop when a passing and a failing value are this near (default 2%, and 5% for ports)", Parse: option.Share(&c.rate.Precision)},
	})
}

func (c *capacity) search(own *option.Set) (study.Search, error) {
	search, other := c.rate, study.Ports
	if search.Vary = c.vary; c.vary == study.Ports {
		search.Start, search.Min, search.Max, other = float64(c.startPorts), float64(c.minPorts), float64(c.maxPorts), study.QPS
	}
	if !own.Given("precision") {
		search.Precision = map[string]float64{study.QPS: 0.02, study.Ports: 0.05}[c.vary]
	}
	for _, bound := range []string{"start-", "min-", "max-"} {
		if own.Given(bound + other) {
			return search, exit.Usagef("--%s%s is for --vary %[2]s", bound, other)
		}
	}
	return search, nil
}

func (c *capacity) run(in *invocation) error {
	own := c.options()
	if err := in.apply(own); err != nil {
		return err
	}
	search, err := c.search(own)
	if err != nil {
		return err
	}
	r, err := planner.FromCommand(in.args, in.flags, own)
	if err != nil {
		return err
	}
	s, err := study.NewCapacity(r, search)
	if err != nil {
		return err
	}
	return in.runStudy(s)
}
