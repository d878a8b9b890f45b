package option

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const helpFlag = "--help"

// Getopt rewrites a command line in the one form that urfave/cli reads rightly: flags as
// --name=value, then --, then the rest. The library knows no -t100, and would take a flag after an
// argument, even --help, for one more argument. With wraps, the first argument ends the flags.
func (l List) Getopt(args []string, wraps bool) ([]string, error) {
	var flags, rest []string
	for len(args) > 0 {
		arg := args[0]
		isFlag := arg != "-" && strings.HasPrefix(arg, "-")
		switch {
		case arg == "--":
			return slices.Concat(flags, args[:1], rest, args[1:]), nil
		case arg == "-h" || arg == "-help" || arg == helpFlag:
			return []string{helpFlag}, nil
		case isFlag:
			f, after, err := l.takeFlag(arg, args[1:])
			if err != nil {
				return nil, err
			}
			flags = append(flags, "--"+f.Name+"="+f.Text)
			args = after
		case wraps:
			return slices.Concat(flags, []string{"--"}, args), nil
		case keyWithValue.MatchString(arg):
			return nil, errStrayKey
		default:
			rest = append(rest, arg)
			args = args[1:]
		}
	}
	return slices.Concat(flags, []string{"--"}, rest), nil
}

// takeFlag reads the flag that begins with arg, and returns what is left of the arguments after it.
func (l List) takeFlag(arg string, after []string) (Typed, []string, error) {
	name, value, joined := strings.Cut(strings.TrimPrefix(arg[1:], "-"), "=")
	o := l.Find(name)
	if short := l.Where(func(o Option) bool { return o.Short == arg[1:2] }); o == nil && len(short) > 0 {
		o = &short[0]
		value = strings.TrimPrefix(arg[2:], "=")
		joined = len(arg) > 2
		if o.IsSwitch() && joined && arg[2] != '=' { // -cG is -c -G
			after = append([]string{"-" + value}, after...)
			joined = false
		}
	}
	switch {
	case o == nil:
		return Typed{}, nil, fmt.Errorf("no such flag as %s", FlagName(arg))
	case joined:
	case o.IsSwitch():
		value = "true"
	case len(after) == 0:
		return Typed{}, nil, fmt.Errorf("%s needs a value, %s", o.Flag(), o.Arg)
	default:
		value, after = after[0], after[1:]
	}
	f := Typed{*o, value}
	if strayKey(f, after) {
		return Typed{}, nil, errStrayKey
	}
	return f, after, nil
}

// A slip in typing the SA's key would put it where an error quotes it.
var (
	keyWithValue = regexp.MustCompile(`(?i)^\W*sm[-_]?key[=: ]`)
	numberLike   = regexp.MustCompile(`^\d[[:xdigit:]xX]*$`)
	flagStart    = regexp.MustCompile(`(?i)^-*(sm[-_]?key|[^=: ]*)`)
	errStrayKey  = errors.New("the SA's key is out of place: give it as --sm-key=KEY, with no space in or before it")
)

// strayKey reports whether the SA's key has slipped into a flag's value, or in whole or part into the next argument.
func strayKey(f Typed, next []string) bool {
	key, value, _ := strings.Cut(f.Text, "=")
	switch {
	case f.Name == "sm-key":
		value = strings.TrimPrefix(f.Text, "=")
	case f.Name != "set" || key != "sm-key":
		inValue := keyWithValue.MatchString(f.Text) && (f.Name == "set" || strings.HasPrefix(f.Text, "--sm-key"))
		return inValue || f.Text == "--sm-key"
	}
	return len(next) > 0 && (value == "" && !strings.HasPrefix(next[0], "-") || numberLike.MatchString(next[0]))
}

// FlagName returns a flag without its value, which may be a secret.
func FlagName(arg string) string { return flagStart.FindString(arg) }
