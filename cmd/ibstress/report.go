package main

import (
	"bytes"
	"io"
	"path/filepath"
	"slices"

	"ibstress/internal/exit"
	"ibstress/internal/option"
	"ibstress/internal/outfile"
	"ibstress/results"
	"ibstress/results/report"
)

func init() {
	register(&command{
		name: "report", category: resultCommands, usage: "draw saved results, sweeps and searches as one HTML page", args: "RESULT...",
		help:    "Each RESULT is a file that --json wrote. Several are overlaid. The page opens offline.",
		options: func() []option.Option { return reportOptions(new(string)) },
		run:     writeReport,
	})
}

func reportOptions(output *string) []option.Option {
	return []option.Option{{Name: "output", Short: "o", Arg: "FILE", Default: "report.html", Usage: "the page to write; - is standard output", Parse: option.Text(output)}}
}

func writeReport(in *invocation) error {
	var output string
	if err := in.parse(reportOptions(&output)); err != nil {
		return err
	}
	if len(in.args) == 0 {
		return exit.Usagef("name the results to draw: ibstress report RESULT... -o report.html")
	}
	if err := checkOutput(output, in.args); err != nil {
		return err
	}
	if _, ok := savedAt(output); ok {
		return exit.Usagef("%s holds a result, which the page would overwrite", output)
	}
	var inputs []report.Input
	for _, file := range in.args {
		saved, err := results.ReadFile(file)
		if err != nil {
			return exit.Usage(err)
		}
		inputs = append(inputs, report.Input{Name: shortName(file, in.args), Saved: saved})
	}
	var page bytes.Buffer
	if err := report.Write(&page, inputs...); err != nil {
		return exit.Usage(err)
	}
	err := outfile.Write(output, in.ui.Stdout, func(w io.Writer) error {
		_, err := page.WriteTo(w)
		return err
	})
	if err == nil && !outfile.IsStdout(output) {
		in.ui.Note("wrote " + output)
	}
	return err
}

// shortName drops a file's folder, unless that is what tells it from another.
func shortName(file string, all []string) string {
	if slices.ContainsFunc(all, func(other string) bool { return other != file && filepath.Base(other) == filepath.Base(file) }) {
		return file
	}
	return filepath.Base(file)
}
