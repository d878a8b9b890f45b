package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"ibstress/internal/exit"
	"ibstress/internal/option"
	"ibstress/internal/userfile"
	"ibstress/results"
	"ibstress/results/compare"
)

func init() {
	register(&command{
		name: "compare", category: resultCommands, args: "OLD NEW",
		usage: "judge whether repeats of a new build are worse than those of an old one",
		help: "Each side is a folder of --json results, a sweep with --count, or Go benchmark text, with at least\n" +
			"4 repeats. Exit 4 is a regression beyond --max-regress, 0 says that the repeats rule one out, and\n" +
			"2 that it cannot judge.",
		new: func() action { return &comparison{maxRegress: compare.NoGate} },
	})
}

// comparison is the flags of compare.
type comparison struct {
	maxRegress float64
	markdown   bool
}

func (c *comparison) options() option.List {
	return option.List{maxRegressOption(&c.maxRegress), markdownOption(&c.markdown)}
}

func markdownOption(markdown *bool) option.Option {
	return option.Option{Name: "markdown", Value: option.Bool(markdown),
		Usage: "write the judgement as Markdown, for a pull request"}
}

// maxRegressOption insists on the sign: a bare 1 could mean 1% or 100%.
func maxRegressOption(share *float64) option.Option {
	parse := func(text string) (float64, error) {
		number, signed := strings.CutSuffix(text, "%")
		percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		if inRange := percent >= 0 && percent <= 1e6; err != nil || !inRange || !signed {
			return 0, fmt.Errorf("%q is not a percentage with its sign, such as 10%%", text)
		}
		return percent / 100, nil
	}
	return option.Option{Name: "max-regress", Arg: "PERCENT",
		Value: option.One(share, option.Form[float64]{Parse: parse}),
		Usage: "exit 4 if a figure is significantly worse by more than this, such as 10%"}
}

// compareSides reads and judges two sides.
func compareSides(oldPath, newPath string, maxRegress float64) (*compare.Comparison, error) {
	before, err := compare.Read(oldPath)
	if err != nil {
		return nil, exit.Usage(err)
	}
	after, err := compare.Read(newPath)
	if err != nil {
		return nil, exit.Usage(err)
	}
	return compare.Compare(before, after, maxRegress), nil
}

func (c *comparison) run(in *invocation) error {
	if len(in.args) != 2 {
		return exit.Usagef("compare takes two sides, OLD and NEW, and got %d; put the repeats of each in a folder",
			len(in.args))
	}
	judged, err := compareSides(in.args[0], in.args[1], c.maxRegress)
	if err != nil {
		return err
	}
	write := judged.WriteText
	if c.markdown {
		write = judged.WriteMarkdown
	}
	if err := userfile.Write(userfile.Stdout, in.ui.Stdout, write); err != nil {
		return err
	}
	switch judged.Outcome() {
	case results.Fail:
		return exit.With(exit.CodeLimit)
	case results.CannotJudge: // on standard error too, for a job that saves the table
		return &exit.Error{Code: exit.CodeCannotJudge, Err: errors.New(judged.Verdict())}
	}
	return nil
}
