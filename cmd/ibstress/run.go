package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"ibstress/internal/exit"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/planner"
	"ibstress/internal/settings"
	"ibstress/profiles"
)

const profileHelp = "PROFILE is a shipped profile, a TOML file, or a load command such as path. Flags override the\n" +
	"profile: those of length and pace go to every load that is no canary, and --set reaches a load's own options."

func init() {
	register(&command{
		name: "run", category: studyCommands, usage: "run a profile: phases of loads side by side", args: "PROFILE",
		help:    profileHelp + "\nWith no PROFILE it lists the shipped ones.",
		options: func() []option.Option { return profileOptions(new(catalogue).options()) },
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

// profileOptions lists the flags of a command that takes a profile: its own, and all the others but some.
func profileOptions(own *option.Set, without ...string) []option.Option {
	set := option.NewSet([]option.Option{{Name: "set", Arg: "[LOAD.]KEY=VALUE", Many: true, Usage: "set an option of all loads that have it, such as pattern=incast, or of LOAD or PHASE/LOAD; a canary only by name"}})
	anySA := &job.Kind{SA: true, New: func() job.Job { return job.SetupOnly(nil) }}
	options := union(own, set, settings.New(true).Options, job.NewLoad(anySA).Options)
	options[slices.IndexFunc(options, func(o option.Option) bool { return o.Name == "target" })].Usage += "; without SA loads, device or sim"
	return slices.DeleteFunc(options, func(o option.Option) bool { return slices.Contains(without, o.Name) })
}

// template opens the profile that the command line names, with all flags but the command's own.
func (in *invocation) template(own *option.Set) (*planner.Template, error) {
	if len(in.args) != 1 {
		return nil, exit.Usagef("give one profile: a TOML file, a load command, or one of %s", strings.Join(profiles.Names(), ", "))
	}
	r, err := planner.Open(in.args[0])
	if err != nil {
		return nil, err
	}
	for _, f := range in.flags {
		flag := planner.Flag{Key: f.option.Name, Value: f.value, Typed: f.option.Flag()}
		if _, ok := own.Find(flag.Key); ok {
			continue
		}
		if flag.Key == "set" {
			if flag, err = planner.ParseSet(f.value); err != nil {
				return nil, exit.Usagef("--set: %w", err)
			}
		}
		r.Flags = append(r.Flags, flag)
	}
	return r, nil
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
	r, err := in.template(own)
	if err != nil {
		return err
	}
	plan, err := r.Plan()
	if err != nil {
		return err
	}
	return in.runPlan(plan)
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
