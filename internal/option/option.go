// Package option binds a typed field to its name, its range and its help, once, for flags,
// profile keys and saved results alike. A field that is zero has not been set.
package option

import (
	"fmt"
	"slices"
	"strings"
)

// Option is one setting. Its name is both a long flag and a profile's key.
type Option struct {
	Name string
	// Short is a one-letter flag, or empty.
	Short string
	// Arg names the value in help. An option without one is a switch.
	Arg   string
	Usage string
	// Group is the heading that help lists it under.
	Group string
	// Default is what an unset field means. Results save it.
	Default string
	Value   Value
	Traits  Trait

	// Targets are those that it describes; nil if it is for all.
	Targets []string
	// Replaces names an option that answers the same question: where both are given, the higher layer wins.
	Replaces string
	// Privilege, such as "lift the guards", is why only the command line may give it, and no profile.
	Privilege string
	// InProfile, if set, returns a value as a profile in that folder means it.
	InProfile func(value, folder string) (string, error)
	// Redact, if set, returns a value as results may hold it, without its secret.
	Redact func(string) string
}

// Trait is a set of facts about an option.
type Trait uint16

// The traits.
const (
	// Unsaved keeps it out of results: a secret, or no part of what is measured.
	Unsaved Trait = 1 << iota
	// Local says only where a process runs from, so the ranks of one launch may differ in it.
	Local
	// Incidental may differ between runs that are compared: chance, or the SM under test.
	Incidental
	// Opens counts when the target is opened, so a run on an open target cannot change it.
	Opens
	// Address is repeated in a command that must reach the same fabric and ports.
	Address
	// SingleRun makes no sense for a study.
	SingleRun
	// Invariant is no part of what a trial measures, so a sweep cannot vary it.
	Invariant
	// Pace is a default that does not reach a canary.
	Pace
	// Accumulates adds the values of a higher layer to those of a lower one.
	Accumulates
	// Path is the name of a file, which in a profile is relative to the profile.
	Path
	// Size is the size of a fabric, which a list of ports can give too.
	Size
)

// Is reports whether the option has any of the traits.
func (o Option) Is(traits Trait) bool { return o.Traits&traits != 0 }

// IsSwitch reports whether it takes no value on a command line.
func (o Option) IsSwitch() bool { return o.Arg == "" }

// Given reports whether its field is set.
func (o Option) Given() bool { return len(o.Value.Texts()) > 0 }

// Flag returns the option as a user types it.
func (o Option) Flag() string {
	if o.Short != "" {
		return "-" + o.Short + "/--" + o.Name
	}
	return "--" + o.Name
}

// List is some options, in the order of help.
type List []Option

// In puts options under a heading.
func In(group string, options List) List {
	for i := range options {
		options[i].Group = group
	}
	return options
}

// Union joins lists. Of two options with one name it keeps the first.
func Union(lists ...List) List {
	var all List
	for _, o := range slices.Concat(lists...) {
		if !all.Has(o.Name) {
			all = append(all, o)
		}
	}
	return all
}

// Find returns the option of that name, or nil.
func (l List) Find(name string) *Option {
	i := slices.IndexFunc(l, func(o Option) bool { return o.Name == name })
	if i < 0 {
		return nil
	}
	return &l[i]
}

// Has reports whether there is an option of that name.
func (l List) Has(name string) bool { return l.Find(name) != nil }

// Where returns the options that match.
func (l List) Where(match func(Option) bool) List {
	return slices.DeleteFunc(slices.Clone(l), func(o Option) bool { return !match(o) })
}

// With returns the options that have any of the traits.
func (l List) With(traits Trait) List { return l.Where(func(o Option) bool { return o.Is(traits) }) }

// Without returns the options that have none of the traits.
func (l List) Without(traits Trait) List {
	return l.Where(func(o Option) bool { return !o.Is(traits) })
}

// Given returns the options whose fields are set.
func (l List) Given() List { return l.Where(Option.Given) }

// Names returns the options' names.
func (l List) Names() (names []string) {
	for _, o := range l {
		names = append(names, o.Name)
	}
	return names
}

// Check holds the fields against their ranges, which a Go program may have ignored.
func (l List) Check() error {
	for _, o := range l {
		for _, text := range o.Value.Texts() {
			if err := o.Value.check(text); err != nil {
				return fmt.Errorf("%s: %w", o.Flag(), err)
			}
		}
	}
	return nil
}

// FillDefaults gives each unset field its default.
func (l List) FillDefaults() {
	for _, o := range l {
		if o.Default == "" || o.Given() {
			continue
		}
		if err := o.Value.Set(o.Default); err != nil {
			panic(fmt.Sprintf("option %s refuses its own default: %v", o.Name, err))
		}
	}
}

// Saved returns the values for a result: those that are set, or else the defaults.
func (l List) Saved() map[string]string {
	saved := map[string]string{}
	for _, o := range l.Without(Unsaved) {
		texts := o.Value.Texts()
		for i := range texts {
			if o.Redact != nil {
				texts[i] = o.Redact(texts[i])
			}
		}
		if len(texts) > 0 {
			saved[o.Name] = strings.Join(texts, "\n")
		} else if o.Default != "" {
			saved[o.Name] = o.Default
		}
	}
	return saved
}

// Words returns the options that are set, as a command line without secrets.
func (l List) Words() (words []string) {
	saved := l.Saved()
	for _, o := range l.Without(Unsaved).Given() {
		switch value := saved[o.Name]; {
		case o.IsSwitch():
			words = append(words, strings.TrimSuffix("--"+o.Name+"="+value, "=true"))
		case value != "-": // standard input cannot be read again
			words = append(words, "--"+o.Name, value)
		}
	}
	return words
}
