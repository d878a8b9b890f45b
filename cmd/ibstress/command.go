package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"ibstress/internal/exit"
	"ibstress/internal/option"
	"ibstress/internal/runner"
	"ibstress/internal/ui"
)

// The headings of the list of commands, which help sorts by name.
const (
	loadCommands   = "Loads"
	studyCommands  = "Profiles and studies"
	resultCommands = "Saved results"
	toolCommands   = "Tools"
)

// command is one subcommand. Its file registers it from an init function.
type command struct {
	name, category string
	// usage is one line, args the arguments after the flags, and help the rest.
	usage, args, help string
	// options lists the flags. It is asked only when they are needed.
	options func() []option.Option
	// wraps says that the first argument ends the flags: the rest is another program's.
	wraps bool
	run   func(in *invocation) error
}

var commands []*command

func register(c *command) { commands = append(commands, c) }

// invocation is a command line, taken apart.
type invocation struct {
	// ctx ends with exit.ErrInterrupted after a call of catchSignals, and cleanup after a second signal.
	ctx, cleanup context.Context
	ui           *ui.UI
	flags        []option.Typed
	args         []string
}

// apply gives each flag to the first of the sets that has it.
func (in *invocation) apply(sets ...*option.Set) error {
	return exit.Usage(option.Apply(in.flags, sets...))
}

// env returns what a run takes from the command.
func (in *invocation) env() runner.Env {
	return runner.Env{UI: in.ui, Cleanup: in.cleanup}
}

const purpose = "load an InfiniBand subnet administrator, and measure it"

const description = `Try it with nothing installed:  ibstress mcm-rereg --target model --ports 4096

Exit codes: 0 all done; 1 something failed for good; 2 bad flag or input; 3 no device,
permission or answer; 4 a limit was missed, or a regression found; 130 interrupted.`

// newApp returns the program as the library sees it.
func newApp(ui *ui.UI) *cli.App {
	app := &cli.App{
		Name: "ibstress", HelpName: "ibstress", Usage: purpose, Description: description,
		UsageText: "ibstress COMMAND [flags]\nibstress COMMAND --help",
		Version:   runner.Version(), Writer: ui.Stdout, ErrWriter: ui.Stderr, DisableSliceFlagSeparator: true, HideHelpCommand: true,
		ExitErrHandler: func(*cli.Context, error) {}, OnUsageError: usageError,
	}
	for _, c := range commands {
		app.Commands = append(app.Commands, c.define())
	}
	slices.SortFunc(app.Commands, func(a, b *cli.Command) int { return strings.Compare(a.Name, b.Name) })
	return app
}

func usageError(_ *cli.Context, err error, _ bool) error { return exit.Usage(err) }

func (c *command) define() *cli.Command {
	defined := &cli.Command{
		Name: c.name, Category: c.category, Usage: c.usage, Description: c.help, HideHelpCommand: true, OnUsageError: usageError,
		UsageText: strings.TrimSpace("ibstress " + c.name + " [flags] " + c.args),
	}
	for _, o := range c.options() {
		defined.Flags = append(defined.Flags, newFlag(o))
	}
	return defined
}

// dispatch runs the command that args name.
func dispatch(ctx context.Context, args []string, ui *ui.UI) error {
	app := newApp(ui)
	if len(args) == 0 {
		app.Writer = ui.Stderr
		_ = app.RunContext(ctx, []string{app.Name, "--help"})
		return exit.With(exit.CodeUsage)
	}
	if args[0] == "help" {
		args = append(slices.Clone(args[1:]), "--help")
	}
	i := slices.IndexFunc(commands, func(c *command) bool { return c.name == args[0] })
	switch {
	case i >= 0:
		c := commands[i]
		flags, rest, err := option.Split(args[1:], c.options(), c.wraps)
		switch {
		case errors.Is(err, option.ErrHelp):
			args = []string{c.name, "--help"}
		case err != nil:
			return exit.Usagef("%w; see ibstress %s --help", err, c.name)
		case c.args == "" && len(rest) > 0:
			return exit.Usagef("%s takes flags only, and %q is none; see ibstress %s --help", c.name, rest[0], c.name)
		default:
			return c.run(&invocation{ctx: ctx, ui: ui, flags: flags, args: rest})
		}
	case slices.Contains([]string{"-h", "--help", "-v", "--version"}, args[0]):
		args = args[:1]
	case strings.HasPrefix(args[0], "-"):
		return exit.Usagef("the command comes first, and then its flags: ibstress COMMAND %s", option.FlagName(args[0]))
	default:
		return exit.Usage(fmt.Errorf("no such command as %q; see ibstress --help", args[0]))
	}
	return app.RunContext(ctx, append([]string{app.Name}, args...))
}
