package main

import (
	"context"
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
	// wraps says that the first argument ends the flags: the rest is another program's.
	wraps bool
	// new returns the command with its defaults.
	new func() action
}

// action is one use of a command.
type action interface {
	// options lists the flags. They are set before run.
	options() option.List
	run(in *invocation) error
}

// plain is an action without flags.
type plain func(in *invocation) error

func (plain) options() option.List       { return nil }
func (f plain) run(in *invocation) error { return f(in) }

var commands []*command

func register(c *command) { commands = append(commands, c) }

// invocation is a command line, taken apart.
type invocation struct {
	// ctx ends with exit.ErrInterrupted after a call of catchSignals, and cleanup after a second signal.
	ctx, cleanup context.Context
	ui           *ui.UI
	// overrides are the flags that go to a profile.
	overrides []option.Typed
	args      []string
}

// env returns what a run takes from the command.
func (in *invocation) env() runner.Env {
	return runner.Env{UI: in.ui, Cleanup: in.cleanup}
}

const purpose = "load an InfiniBand subnet administrator, and measure it"

const description = `Try it with nothing installed:  ibstress mcm-rereg --target model --ports 4096

Exit codes: 0 all done; 1 something failed for good; 2 bad flag or input, or cannot judge;
3 no device, permission or answer; 4 a limit was missed, or a regression found; 130 interrupted.`

// newApp returns the program as the library sees it.
func newApp(ui *ui.UI) *cli.App {
	app := &cli.App{
		Name: "ibstress", HelpName: "ibstress", Usage: purpose, Description: description,
		UsageText: "ibstress COMMAND [flags]\nibstress COMMAND --help",
		Version:   runner.Version(), Writer: ui.Stdout, ErrWriter: ui.Stderr,
		DisableSliceFlagSeparator: true, HideHelpCommand: true,
		ExitErrHandler: func(*cli.Context, error) {}, OnUsageError: usageError,
	}
	for _, c := range commands {
		app.Commands = append(app.Commands, c.define(ui))
	}
	slices.SortFunc(app.Commands, func(a, b *cli.Command) int { return strings.Compare(a.Name, b.Name) })
	return app
}

func usageError(_ *cli.Context, err error, _ bool) error { return exit.Usage(err) }

func (c *command) define(ui *ui.UI) *cli.Command {
	action := c.new()
	var typed []option.Typed
	return &cli.Command{
		Name: c.name, Category: c.category, Usage: c.usage, Description: c.help,
		UsageText:       strings.TrimSpace("ibstress " + c.name + " [flags] " + c.args),
		HideHelpCommand: true, OnUsageError: usageError,
		Flags: c.options().Flags(&typed),
		Action: func(parsed *cli.Context) error {
			in := &invocation{ctx: parsed.Context, ui: ui, args: parsed.Args().Slice()}
			if c.args == "" && len(in.args) > 0 {
				return exit.Usagef("%s takes flags only, and %q is none; see ibstress %[1]s --help", c.name, in.args[0])
			}
			own := action.options()
			if err := own.Apply(typed); err != nil {
				return exit.Usage(err)
			}
			in.overrides = slices.DeleteFunc(typed, func(f option.Typed) bool { return own.Has(f.Name) })
			return action.run(in)
		},
	}
}

// profileAction is an action that takes a profile, and with it the flags that override one.
type profileAction interface {
	overrides() option.List
}

// options lists all of the command's flags.
func (c *command) options() option.List {
	action := c.new()
	if withProfile, ok := action.(profileAction); ok {
		return option.Union(action.options(), withProfile.overrides())
	}
	return action.options()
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
	words := []string{app.Name, args[0]}
	switch i := slices.IndexFunc(commands, func(c *command) bool { return c.name == args[0] }); {
	case i >= 0:
		rest, err := commands[i].options().Getopt(args[1:], commands[i].wraps)
		if err != nil {
			return exit.Usagef("%w; see ibstress %s --help", err, args[0])
		}
		words = append(words, rest...)
	case slices.Contains([]string{"-h", "--help", "-v", "--version"}, args[0]):
	case strings.HasPrefix(args[0], "-"):
		return exit.Usagef("the command comes first, and then its flags: ibstress COMMAND %s", option.FlagName(args[0]))
	default:
		return exit.Usagef("no such command as %q; see ibstress --help", args[0])
	}
	return app.RunContext(ctx, words)
}
