// Package workload has the built-in loads, one file each. A file registers its
// load from an init function, and the load is then a command and can be used in
// profiles, with every target, shared flag and output.
package workload

import (
	"fmt"
	"slices"
	"sync"

	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/profiles"
)

// Entry is a kind of load that can be named: as a command, and as a profile's "kind".
type Entry struct {
	// Usage is one line for the list of commands, and Help the rest.
	Usage, Help string
	new         func() (job.Load, option.List)
}

// New returns a load with its defaults, and the options that set its fields.
func (e *Entry) New() (job.Load, option.List) { return e.new() }

// Kind returns that of the entry's loads.
func (e *Entry) Kind() job.Kind {
	load, _ := e.New()
	return load.Kind()
}

var (
	catalogMu sync.Mutex
	catalog   []*Entry
)

// register adds a built-in load.
func register[L any, P interface {
	*L
	job.Load
	options() option.List
}](usage, help string) {
	catalog = append(catalog, &Entry{Usage: usage, Help: help, new: func() (job.Load, option.List) {
		load := P(new(L))
		return load, load.options()
	}})
}

// Register adds a load of another program, unless its name is taken.
func Register(load job.Load) error {
	name := load.Kind().Name
	if !job.NameForm.MatchString(name) {
		return fmt.Errorf("the load %q needs a name of small letters, digits and -", name)
	}
	catalogMu.Lock()
	defer catalogMu.Unlock()
	if _, isProfile := profiles.Source(name); isProfile || name == "run" || find(catalog, name) != nil {
		return fmt.Errorf("the name %s is taken", name)
	}
	catalog = append(catalog, &Entry{new: func() (job.Load, option.List) { return load, nil }})
	return nil
}

// Catalog returns all loads that can be named.
func Catalog() []*Entry {
	catalogMu.Lock()
	defer catalogMu.Unlock()
	return slices.Clone(catalog)
}

// Find returns the load of that name, or nil.
func Find(name string) *Entry { return find(Catalog(), name) }

func find(entries []*Entry, name string) *Entry {
	i := slices.IndexFunc(entries, func(e *Entry) bool { return e.Kind().Name == name })
	if i < 0 {
		return nil
	}
	return entries[i]
}
