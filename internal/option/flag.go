package option

import (
	"cmp"
	"errors"
	goflag "flag"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"
)

// Typed is a flag of a command line, with its value.
type Typed struct {
	Option
	Text string
}

// Apply gives each flag to the first option that has its name, and passes over the others.
func (l List) Apply(flags []Typed) error {
	for _, f := range flags {
		o := l.Find(f.Name)
		if o == nil {
			continue
		}
		if err := o.Value.Set(f.Text); err != nil {
			return fmt.Errorf("%s: %w", f.Flag(), err)
		}
	}
	return nil
}

// Typed returns the flags that would set the fields as they are.
func (l List) Typed() (flags []Typed) {
	for _, o := range l {
		for _, text := range o.Value.Texts() {
			flags = append(flags, Typed{o, text})
		}
	}
	return flags
}

// Help returns the option's line of help, with a tab after its names.
func (o Option) Help() string {
	names := "    --" + o.Name
	if o.Short != "" {
		names = "-" + o.Short + ", --" + o.Name
	}
	usage := o.Usage
	if o.Default != "" {
		usage += " (default " + o.Default + ")"
	}
	if o.Value.Repeats {
		usage += "; repeatable"
	}
	return names + " " + o.Arg + "\t" + usage
}

// flag is an option as urfave/cli sees it. It only collects its values: the library would quote
// a bad one, which may be the SA's key, and a profile's layers need them in their order.
type flag struct {
	cli.StringFlag
	option Option
	typed  *[]Typed
}

func (f *flag) String() string   { return f.option.Help() }
func (f *flag) TakesValue() bool { return !f.option.IsSwitch() }

func (f *flag) Apply(set *goflag.FlagSet) error {
	define := set.Func
	if f.option.IsSwitch() {
		define = set.BoolFunc
	}
	define(f.Name, f.Usage, func(text string) error {
		*f.typed = append(*f.typed, Typed{f.option, text})
		return nil
	})
	return nil
}

// Flags returns the options as flags of urfave/cli, which adds each that it parses to typed.
// Its arguments must have been through Getopt.
func (l List) Flags(typed *[]Typed) (flags []cli.Flag) {
	for _, o := range l {
		flags = append(flags, &flag{cli.StringFlag{Name: o.Name, Category: o.Group, Usage: o.Usage}, o, typed})
	}
	return flags
}

// SetFrom sets the options from a command line that has only flags.
func (l List) SetFrom(args []string) error {
	flags, rest, err := l.Parse(args)
	if err == nil && len(rest) > 0 {
		err = fmt.Errorf("it takes flags only, and %q is none", rest[0])
	}
	return cmp.Or(err, l.Apply(flags))
}

// Parse returns the flags and the other arguments of a command line that a Go program has given.
func (l List) Parse(args []string) (flags []Typed, rest []string, err error) {
	args, err = l.Getopt(args, false)
	if err != nil {
		return nil, nil, err
	}
	if len(args) > 0 && args[0] == helpFlag {
		return nil, nil, errors.New("--help runs nothing")
	}
	app := cli.App{Flags: l.Flags(&flags), HideHelp: true, Writer: io.Discard, ErrWriter: io.Discard}
	app.Action = func(c *cli.Context) error {
		rest = c.Args().Slice()
		return nil
	}
	err = app.Run(append([]string{"ibstress"}, args...))
	return flags, rest, err
}
