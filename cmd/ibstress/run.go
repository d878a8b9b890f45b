package main

import (
	"fmt"
	"io"
	"text/tabwriter"

	"ibstress/internal/exit"
	"ibstress/internal/option"
	"ibstress/internal/planner"
	"ibstress/profiles"
)

const profileHelp = "PROFILE is a shipped profile, a TOML file, or a load command such as path. Flags override the\n" +
	"profile: those of length and pace go to every load that is no canary, and --set reaches a load's own options."

func init() {
	register(&command{
		name: "run", category: studyCommands, usage: "run a profile: phases of loads side by side", args: "PROFILE",
		help: profileHelp + "\nWith no PROFILE it lists the shipped ones.",
		new:  func() action { return new(catalogue) },
	})
}

// catalogue is the flags of run that run nothing.
type catalogue struct {
	list bool
	show string
}

func (c *catalogue) options() option.List {
	return option.List{
		{Name: "list", Value: option.Bool(&c.list), Usage: "list the shipped profiles"},
		{Name: "show", Arg: "NAME", Value: option.OneOf(&c.show, profiles.Names()...),
			Usage: "print a shipped profile, to start your own from"},
	}
}

func (*catalogue) overrides() option.List { return planner.Options() }

func (c *catalogue) run(in *invocation) error {
	switch {
	case (c.list || c.show != "") && len(in.args) > 0:
		return exit.Usagef("--list and --show run nothing, and take no profile")
	case c.show != "":
		text, _ := profiles.Source(c.show)
		_, err := io.WriteString(in.ui.Stdout, text)
		return err
	case c.list || len(in.args)+len(in.overrides) == 0:
		return listProfiles(in.ui.Stdout)
	}
	spec, err := planner.Profile(in.args, in.overrides)
	if err != nil {
		return err
	}
	return in.runSpec(spec)
}

func listProfiles(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, name := range profiles.Names() {
		r, err := planner.Open(name)
		if err != nil {
			return err
		}
		fmt.Fprintf(table, "%s\t%s\n", name, r.Description())
	}
	return table.Flush()
}
