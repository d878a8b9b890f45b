package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"ibstress/internal/exit"
	"ibstress/internal/option"
	"ibstress/internal/userfile"
	"ibstress/results"
	"ibstress/results/compare"
	"ibstress/results/report"
)

func init() {
	register(&command{
		name: "report", category: resultCommands, args: "RESULT... | OLD/ NEW/",
		usage: "draw saved results, sweeps and searches as one HTML page",
		help: "Each RESULT is a file that --json wrote. Several are overlaid. Two folders of repeats are judged as\n" +
			"by compare, and drawn old against new. The page opens offline.",
		new: func() action { return &reporter{maxRegress: compare.NoGate} },
	})
}

// reporter is the flags of report.
type reporter struct {
	output     string
	maxRegress float64
}

func (r *reporter) options() option.List {
	limit := maxRegressOption(&r.maxRegress)
	limit.Usage = "judge OLD and NEW by this limit, as compare does, such as 10%"
	return option.List{
		{Name: "output", Short: "o", Arg: "FILE", Value: option.Text(&r.output), Default: "report.html",
			Traits: option.Path,
			Usage:  "the page to write; - is standard output"},
		limit,
	}
}

func (r *reporter) run(in *invocation) error {
	r.options().FillDefaults()
	output, maxRegress := r.output, r.maxRegress
	if len(in.args) == 0 {
		return exit.Usagef("name the results to draw: ibstress report RESULT... -o report.html")
	}
	if err := userfile.CheckOutputs(in.args, userfile.Output{Name: output, Kind: userfile.Page}); err != nil {
		return exit.Usage(err)
	}
	var page bytes.Buffer
	if err := draw(&page, in.args, maxRegress); err != nil {
		return exit.Usage(err)
	}
	err := userfile.Write(output, in.ui.Stdout, func(w io.Writer) error {
		_, err := page.WriteTo(w)
		return err
	})
	if err == nil && !userfile.IsStdout(output) {
		in.ui.Note("wrote " + output)
	}
	return err
}

func draw(w io.Writer, paths []string, maxRegress float64) error {
	if maxRegress != compare.NoGate || slices.ContainsFunc(paths, isFolder) {
		if len(paths) != 2 {
			return errors.New("folders and --max-regress are for two sides, OLD and NEW; to overlay results, name " +
				"their files")
		}
		judged, err := compareSides(paths[0], paths[1], maxRegress)
		if err != nil {
			return err
		}
		return report.WriteComparison(w, judged)
	}
	var inputs []report.Input
	for _, file := range paths {
		saved, err := results.ReadFile(file)
		if err != nil {
			return err
		}
		inputs = append(inputs, report.Input{Name: shortName(file, paths), Saved: saved})
	}
	return report.Write(w, inputs...)
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// shortName drops a file's folder, unless that is what tells it from another.
func shortName(file string, all []string) string {
	if slices.ContainsFunc(all,
		func(other string) bool { return other != file && filepath.Base(other) == filepath.Base(file) }) {
		return file
	}
	return filepath.Base(file)
}
