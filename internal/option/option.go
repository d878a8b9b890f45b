// Package option describes a setting once, for flags, profile keys and saved results alike.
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
	// Arg names the value in help. An option without one is a switch, set with "true".
	Arg   string
	Usage string
	// Default, if not empty, is parsed when the set is made.
	Default string
	// Group is the heading that help lists it under.
	Group string
	// Many lets it be given more than once, each value adding to the others.
	Many bool
	// Unsaved keeps it out of results: a secret, or no part of what is measured.
	Unsaved bool
	// Redact, if set, returns a value as results may hold it, without its secret.
	Redact func(string) string
	// Parse checks a value and stores it. Its error need not name the option.
	Parse func(string) error
}

// Flag returns the option as a user types it.
func (o Option) Flag() string {
	if o.Short != "" {
		return "-" + o.Short + "/--" + o.Name
	}
	return "--" + o.Name
}

// In puts options under a heading.
func In(group string, options ...Option) []Option {
	for i := range options {
		options[i].Group = group
	}
	return options
}

// Set is some options, bound to the variables that they fill.
type Set struct {
	list  []Option
	given map[string][]string
}

// NewSet returns a set with its defaults in place.
func NewSet(lists ...[]Option) *Set {
	s := &Set{list: slices.Concat(lists...), given: map[string][]string{}}
	for _, o := range s.list {
		if o.Default != "" {
			if err := o.Parse(o.Default); err != nil {
				panic(fmt.Sprintf("option %s refuses its own default: %v", o.Name, err))
			}
		}
	}
	return s
}

// List returns the options in the order of their declaration.
func (s *Set) List() []Option { return s.list }

// Find returns the option of that name.
func (s *Set) Find(name string) (Option, bool) {
	i := slices.IndexFunc(s.list, func(o Option) bool { return o.Name == name })
	if i < 0 {
		return Option{}, false
	}
	return s.list[i], true
}

// Set parses a value for an option. The error says what is wrong with the
// value, and leaves it to the caller to say where it stood.
func (s *Set) Set(name, value string) error {
	o, ok := s.Find(name)
	if !ok {
		return fmt.Errorf("no such setting as %q", name)
	}
	if err := o.Parse(value); err != nil {
		return err
	}
	if !o.Many {
		s.given[name] = nil
	}
	if o.Redact != nil {
		value = o.Redact(value)
	}
	s.given[name] = append(s.given[name], value)
	return nil
}

// Given reports whether Set has been called for any of the options.
func (s *Set) Given(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return len(s.given[name]) > 0 })
}

// Values returns an option's values as they were set.
func (s *Set) Values(name string) []string { return s.given[name] }

// Saved returns the values for a result: as typed, or else the defaults.
func (s *Set) Saved() map[string]string {
	saved := map[string]string{}
	for _, o := range s.list {
		switch {
		case o.Unsaved:
		case s.Given(o.Name):
			saved[o.Name] = strings.Join(s.given[o.Name], "\n")
		case o.Default != "":
			saved[o.Name] = o.Default
		}
	}
	return saved
}
