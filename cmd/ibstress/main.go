// Ibstress is a load generator for the subnet administrator of an InfiniBand
// fabric, and for the creation of verbs objects. Run it with --help.
package main

import (
	"context"
	"errors"
	"os"

	"ibstress/internal/exit"
	"ibstress/internal/ui"

	"go.uber.org/automaxprocs/maxprocs"
)

func main() {
	// A worker keeps its thread busy, and signals and progress need one more.
	_, _ = maxprocs.Set(maxprocs.Min(2))
	os.Exit(run(context.Background(), os.Args[1:], &ui.UI{Stdout: os.Stdout, Stderr: os.Stderr}))
}

// run runs a command line, prints its error, and returns the exit code.
func run(ctx context.Context, args []string, ui *ui.UI) int {
	err := dispatch(ctx, args, ui)
	if coded := (*exit.Error)(nil); err != nil && (!errors.As(err, &coded) || coded.Err != nil) {
		ui.Note(err.Error())
	}
	return exit.Code(err)
}
