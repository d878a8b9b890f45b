package option

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Typed is an option with a value, as a command line has them.
type Typed struct {
	Option
	Value string
}

// String returns the flag as --name=value.
func (t Typed) String() string { return "--" + t.Name + "=" + t.Value }

// ErrHelp says that a command line asks for help.
var ErrHelp = errors.New("--help runs nothing")

// Split takes a command's arguments apart, in any of getopt's forms and in any
// order. With wraps, the first that is no flag ends the flags. The command line
// library would take a flag after an argument for one more argument, and knows no -t100.
func Split(args []string, options []Option, wraps bool) (flags []Typed, rest []string, err error) {
	for len(args) > 0 {
		arg := args[0]
		args = args[1:]
		switch {
		case arg == "--":
			rest, args = append(rest, args...), nil
			continue
		case arg == "-" || !strings.HasPrefix(arg, "-"):
			if !wraps && keyWithValue.MatchString(arg) {
				return nil, nil, errStrayKey
			}
			if rest = append(rest, arg); wraps {
				rest, args = append(rest, args...), nil
			}
			continue
		case arg == "-h" || arg == "--help" || arg == "-help":
			return nil, nil, ErrHelp
		}
		name, value, joined := strings.Cut(strings.TrimPrefix(arg[1:], "-"), "=")
		i := slices.IndexFunc(options, func(o Option) bool { return o.Name == name })
		if i < 0 && arg[1] != '-' {
			i = slices.IndexFunc(options, func(o Option) bool { return o.Short == arg[1:2] })
			value, joined = strings.TrimPrefix(arg[2:], "="), len(arg) > 2
			if i >= 0 && options[i].Arg == "" && joined && arg[2] != '=' { // -cG is -c -G
				args, joined = append([]string{"-" + arg[2:]}, args...), false
			}
		}
		switch {
		case i < 0:
			return nil, nil, fmt.Errorf("no such flag as %s", FlagName(arg))
		case joined:
		case options[i].Arg == "":
			value = "true"
		case len(args) == 0:
			return nil, nil, fmt.Errorf("%s needs a value, %s", options[i].Flag(), options[i].Arg)
		default:
			value, args = args[0], args[1:]
		}
		if flags = append(flags, Typed{options[i], value}); strayKey(flags[len(flags)-1], args) {
			return nil, nil, errStrayKey
		}
	}
	return flags, rest, nil
}

// A slip in typing the SA's key would put it where an error quotes it.
var (
	keyWithValue = regexp.MustCompile(`(?i)^\W*sm[-_]?key[=: ]`)
	numberLike   = regexp.MustCompile(`^\d[[:xdigit:]xX]*$`)
	errStrayKey  = errors.New("the SA's key is out of place: give it as --sm-key=KEY, with no space in or before it")
)

// strayKey reports whether the SA's key has slipped into a flag's value, or in whole or part into the next argument.
func strayKey(f Typed, next []string) bool {
	key, value, _ := strings.Cut(f.Value, "=")
	switch {
	case f.Name == "sm-key":
		value = strings.TrimPrefix(f.Value, "=")
	case f.Name != "set" || key != "sm-key":
		return keyWithValue.MatchString(f.Value) && (f.Name == "set" || strings.HasPrefix(f.Value, "--sm-key")) || f.Value == "--sm-key"
	}
	return len(next) > 0 && (value == "" && !strings.HasPrefix(next[0], "-") || numberLike.MatchString(next[0]))
}

var flagStart = regexp.MustCompile(`(?i)^-*(sm[-_]?key|[^=: ]*)`)

// FlagName returns a flag without its value, which may be a secret.
func FlagName(arg string) string { return flagStart.FindString(arg) }

// Apply gives each flag to the first of the sets that has it.
func Apply(flags []Typed, sets ...*Set) error {
	for _, f := range flags {
		if i := slices.IndexFunc(sets, func(s *Set) bool { return s.Has(f.Name) }); i >= 0 {
			if err := sets[i].Set(f.Name, f.Value); err != nil {
				return fmt.Errorf("%s: %w", f.Flag(), err)
			}
		}
	}
	return nil
}

// Has reports whether the set has an option of that name.
func (s *Set) Has(name string) bool {
	_, ok := s.Find(name)
	return ok
}

// Union lists the options of some sets. Of two with one name it keeps the first.
func Union(sets ...*Set) []Option {
	var all []Option
	for _, set := range sets {
		for _, o := range set.List() {
			if !slices.ContainsFunc(all, func(other Option) bool { return other.Name == o.Name }) {
				all = append(all, o)
			}
		}
	}
	return all
}
