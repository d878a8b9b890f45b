package main

import (
	"cmp"
	"slices"

	"ibstress/internal/exit"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/planner"
	"ibstress/internal/study"
)

func init() {
	register(&command{
		name: "capacity", category: studyCommands, args: "PROFILE",
		usage: "search for the highest rate, or the largest fabric, that meets limits",
		help: "For example: ibstress capacity path --target lab --require 'p99<50ms'\n" +
			"         or: ibstress capacity failover --target lab --cause restart --vary ports --require 'back<30s'\n" +
			"A trial passes if it meets the limits, nothing fails, and it achieves its rate. Exit 4 if none does.\n" + profileHelp,
		new: func() action { return new(capacity) },
	})
}

// capacity is the flags of capacity.
type capacity struct {
	vary                           string
	precision                      *float64
	rate                           study.Search
	startPorts, minPorts, maxPorts int
}

func (c *capacity) rateOptions() option.List {
	form := option.Float(1, 1e9)
	return option.List{
		{Name: "start-qps", Arg: "N", Value: option.One(&c.rate.Start, form), Default: "1000", Usage: "the first rate to try"},
		{Name: "min-qps", Arg: "N", Value: option.One(&c.rate.Min, form), Default: "10", Usage: "the lowest rate to try"},
		{Name: "max-qps", Arg: "N", Value: option.One(&c.rate.Max, form), Default: "1e9", Usage: "the highest rate to try"},
	}
}

func (c *capacity) sizeOptions() option.List {
	return option.List{
		{Name: "start-ports", Arg: "N", Value: option.One(&c.startPorts, job.PortsForm), Default: "1024",
			Usage: "the first fabric to try"},
		{Name: "min-ports", Arg: "N", Value: option.One(&c.minPorts, job.PortsForm),
			Usage: "the smallest fabric to try (default 16)"},
		{Name: "max-ports", Arg: "N", Value: option.One(&c.maxPorts, job.PortsForm),
			Usage: "the largest fabric to try (default 40000 for a lab, 131072 for a model)"},
	}
}

func (c *capacity) options() option.List {
	return slices.Concat(option.List{
		{Name: "vary", Arg: "KEY", Value: option.OneOf(&c.vary, study.QPS, study.Ports), Default: study.QPS,
			Usage: "what to search: qps, or ports for the largest lab or model"},
		{Name: "precision", Arg: "SHARE", Value: option.Optional(&c.precision, option.Share),
			Usage: "stop when a passing and a failing value are this near (default 2%, and 5% for ports)"},
	}, c.rateOptions(), c.sizeOptions())
}

func (*capacity) overrides() option.List {
	options := planner.Options().Without(option.SingleRun)
	options.Find("duration").Usage = "how long each trial lasts (default " + study.TrialLength + " in a search for a rate)"
	return options
}

func (c *capacity) search() (study.Search, error) {
	unused, other := c.sizeOptions(), study.Ports
	if c.vary == study.Ports {
		unused, other = c.rateOptions(), study.QPS
	}
	if given := unused.Given(); len(given) > 0 {
		return study.Search{}, exit.Usagef("%s is for --vary %s", given[0].Flag(), other)
	}
	c.options().FillDefaults()
	search := c.rate
	search.Precision = *cmp.Or(c.precision, new(0.02))
	if c.vary == study.Ports {
		search = study.Search{Start: float64(c.startPorts), Min: float64(c.minPorts), Max: float64(c.maxPorts)}
		search.Precision = *cmp.Or(c.precision, new(0.05))
	}
	search.Vary = c.vary
	return search, nil
}

func (c *capacity) run(in *invocation) error {
	search, err := c.search()
	if err != nil {
		return err
	}
	template, err := planner.FromCommand(in.args, in.overrides)
	if err != nil {
		return err
	}
	s, err := study.NewCapacity(template, search)
	if err != nil {
		return err
	}
	return in.runStudy(s)
}
