package main

import (
	"fmt"
	"io"
	"slices"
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
		help:    profileHelp + "\nWith no PROFILE it lists the shipped ones.",
		options: func() []option.Option { return planner.Options(new(catalogue).options()) },
		run:     runProfile,
	})
}

// catalogue is the flags of run that run nothing.
type catalogue struct {
	list bool
	show string
}

func (c *catalogue) options() *option.Set {
	return option.NewSet([]option.Option{
		{Name: "list", Usage: "list the shipped profiles", Parse: option.Bool(&c.list)},
		{Name: "show", Arg: "NAME", Usage: "print a shipped profile, to start your own from", Parse: option.OneOf(&c.show, profiles.Names()...)},
	})
}

func runProfile(in *invocation) error {
	var c catalogue
	own := c.options()
	if err := in.apply(own); err != nil {
		return err
	}
	switch {
	case (c.list || c.show != "") && len(in.args) > 0:
		return exit.Usagef("--list and --show run nothing, and take no profile")
	case c.show != "":
		text, _ := profiles.Source(c.show)
		_, err := io.WriteString(in.ui.Stdout, text)
		return err
	case c.list || len(in.args)+len(in.flags) == 0:
		return listProfiles(in.ui.Stdout)
	}
	in.flags = slices.DeleteFunc(in.flags, func(f option.Typed) bool { return own.Has(f.Name) })
	return in.runPlan("run")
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
