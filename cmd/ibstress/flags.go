package main

import (
	"github.com/urfave/cli/v2"

	"ibstress/internal/option"
)

// flag shows an option in help. The library never sees a value, and so never prints one.
type flag struct {
	cli.StringFlag
	option option.Option
}

func newFlag(o option.Option) *flag {
	return &flag{cli.StringFlag{Name: o.Name, Category: o.Group, Usage: o.Usage}, o}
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
