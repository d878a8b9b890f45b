package main

import (
	"errors"
	"os"

	"ibstress/internal/exit"
	"ibstress/internal/option"
	"ibstress/internal/output"
	"ibstress/internal/userfile"
	"ibstress/results"
)

func init() {
	register(&command{
		name: "merge", category: resultCommands, args: "RESULT...",
		usage: "add up the results of the ranks of one launch",
		help: "Each RESULT is what a rank wrote with --json 'rank-{rank}.json'. Counts and histograms add exactly,\n" +
			"and the exit code is that of one run with these figures and failures.",
		new: func() action { return new(merger) },
	})
}

// merger is the flags of merge.
type merger struct {
	output.Files
	partial bool
}

func (m *merger) options() option.List {
	return option.List{
		{Name: "json", Arg: "FILE", Traits: option.Path,
			Usage: "save the merged result; - is standard output", Value: option.Text(&m.JSON)},
		{Name: "hlog", Arg: "FILE", Traits: option.Path,
			Usage: "write an HdrHistogram interval log", Value: option.Text(&m.Hlog)},
		{Name: "bench", Arg: "FILE", Traits: option.Path,
			Usage: "write Go benchmark lines, for benchstat", Value: option.Text(&m.Bench)},
		{Name: "verbose", Usage: "print the whole summary", Value: option.Bool(&m.Verbose)},
		{Name: "partial", Usage: "merge even if ranks are missing, and mark the result partial",
			Value: option.Bool(&m.partial)},
	}
}

func (m *merger) run(in *invocation) error {
	if len(in.args) == 0 {
		return exit.Usagef("name the ranks' results: ibstress merge RESULT... --json OUT")
	}
	if err := m.checkOutputs(in.args); err != nil {
		return err
	}
	var parts []results.Part
	for _, file := range in.args {
		saved, err := results.ReadFile(file)
		if err != nil {
			return exit.Usage(err)
		}
		if saved.Result == nil {
			return exit.Usagef("%s is a %s, not the result of a rank", file, saved.Study.Study)
		}
		parts = append(parts, results.Part{Name: file, Result: saved.Result})
	}
	merged, err := results.Merge(parts, m.partial)
	if errors.Is(err, results.ErrMissingRanks) {
		return exit.Usagef("%w; --partial merges the others", err)
	} else if err != nil {
		return exit.Usage(err)
	}
	for _, warning := range merged.Warnings {
		in.ui.Warn(warning)
	}
	if err := m.Write(merged, in.ui); err != nil {
		return err
	}
	return exit.With(exit.ResultCode(merged, nil))
}

func (m *merger) checkOutputs(inputs []string) error {
	if err := userfile.CheckOutputs(inputs, m.Outputs()...); err != nil {
		return exit.Usage(err)
	}
	// After "--json rank-*.json" the shell has made an output of the first input.
	if info, _ := os.Stat(m.JSON); info == nil || !info.Mode().IsRegular() || userfile.IsStdout(m.JSON) {
		return nil
	}
	saved, _ := results.ReadFile(m.JSON) // a damaged file is no loss
	if r := saved.Result; r != nil && len(r.Shard.Ranks) == 1 && r.Shard.Of > 1 {
		return exit.Usagef("%s holds the result of %s, which merge would overwrite", m.JSON, r.Shard)
	}
	return nil
}
