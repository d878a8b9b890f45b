// Ibstress is a load generator for the subnet administrator of an InfiniBand
// fabric, and for the creation of verbs objects. Run it with --help.
package main

import (
	"context"
	"errors"
	"os"

	"go.uber.org/automaxprocs/maxprocs"

	"ibstress/internal/job"
)

func main() {
	// A worker keeps its thread busy, and signals and progress need one more.
	_, _ = maxprocs.Set(maxprocs.Min(2))
	ui := &job.UI{Stdout: os.Stdout, Stderr: os.Stderr}
	os.Exit(run(context.Background(), os.Args[1:], ui))
}

// run runs a command line, prints its error, and returns the exit code.
func run(ctx context.Context, args []string, ui *job.UI) int {
	err := dispatch(ctx, args, ui)
	if exit := (*job.ExitError)(nil); err != nil && (!errors.As(err, &exit) || exit.Err != nil) {
		ui.Note(err.Error())
	}
	return job.Code(err)
}

// exit ends a command with a code, and prints nothing more.
func exit(code int) error {
	if code == job.ExitOK {
		return nil
	}
	return &job.ExitError{Code: code}
}
