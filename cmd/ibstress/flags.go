package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"ibstress/internal/option"
)

// flag collects an option's values as text. They are parsed later, by whatever
// they are applied to, so that the library never prints one.
type flag struct {
	cli.GenericFlag
	option option.Option
	values []string
}

type collector struct{ into *[]string }

func (c collector) Set(value string) error {
	*c.into = append(*c.into, value)
	return nil
}

func (collector) String() string { return "" }

func newFlag(o option.Option) *flag {
	f := &flag{option: o}
	f.Name, f.Category, f.Usage, f.Value = o.Name, o.Group, o.Usage, collector{&f.values}
	return f
}

// TakesValue tells a switch from the other flags.
func (f *flag) TakesValue() bool { return f.option.Arg != "" }

// String returns the flag's line of help.
func (f *flag) String() string {
	o := f.option
	names, usage := "    --"+o.Name, o.Usage
	if o.Short != "" {
		names = "-" + o.Short + ", --" + o.Name
	}
	if o.Default != "" {
		usage += " (default " + o.Default + ")"
	}
	if o.Many {
		usage += "; repeatable"
	}
	return names + " " + o.Arg + "\t" + usage
}

// normalize rewrites a command's arguments, in any of getopt's forms and in any
// order, as --name=value flags, then --, then the rest. The library would take
// a flag after an argument for one more argument, and knows no -t100.
func normalize(args []string, options []option.Option, wraps bool) ([]string, error) {
	var flags, rest []string
	for len(args) > 0 {
		arg := args[0]
		args = args[1:]
		switch {
		case arg == "--":
			rest, args = append(rest, args...), nil
			continue
		case arg == "-" || !strings.HasPrefix(arg, "-"):
			if rest = append(rest, arg); wraps {
				rest, args = append(rest, args...), nil
			}
			continue
		case arg == "-h" || arg == "--help" || arg == "-help":
			return []string{"--help"}, nil
		}
		name, value, joined := strings.Cut(strings.TrimPrefix(arg[1:], "-"), "=")
		i := slices.IndexFunc(options, func(o option.Option) bool { return o.Name == name })
		if i < 0 && arg[1] != '-' {
			i = slices.IndexFunc(options, func(o option.Option) bool { return o.Short == arg[1:2] })
			value, joined = strings.TrimPrefix(arg[2:], "="), len(arg) > 2
			if i >= 0 && options[i].Arg == "" && joined && arg[2] != '=' { // -cG is -c -G
				args, joined = append([]string{"-" + arg[2:]}, args...), false
			}
		}
		switch {
		case i < 0:
			return nil, fmt.Errorf("no such flag as %s", flagName(arg))
		case joined:
		case options[i].Arg == "":
			value = "true"
		case len(args) == 0:
			return nil, fmt.Errorf("%s needs a value, %s", options[i].Flag(), options[i].Arg)
		default:
			value, args = args[0], args[1:]
		}
		flags = append(flags, "--"+options[i].Name+"="+value)
	}
	return slices.Concat(flags, []string{"--"}, rest), nil
}

// flagName returns a flag without its value, which may be a secret.
func flagName(arg string) string {
	name, _, _ := strings.Cut(arg, "=")
	return name
}
