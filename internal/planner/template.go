// Package planner makes a Spec from flags, or from a profile and the flags that override it.
package planner

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"ibstress/internal/exit"
	"ibstress/internal/workload"
	"ibstress/profiles"
)

// Template is a profile with the flags that override it. It can make any number of Specs.
type Template struct {
	// Name is the profile's name in results.
	Name  string
	Flags []Flag

	profile *profiles.Profile
	// path is the profile's file; empty for a shipped one.
	path string
}

// Flag is a setting from the command line.
type Flag struct {
	// Scope is "load" or "phase/load". Without one, a flag goes to the run, or
	// else to every load that has the option and is no canary.
	Scope      string
	Key, Value string
	// Typed names the flag in messages.
	Typed string
}

// ParseSet reads the value of --set: [[PHASE/]LOAD.]KEY[=VALUE].
func ParseSet(text string) (Flag, error) {
	name, value, valued := strings.Cut(text, "=")
	f := Flag{Key: name, Value: value, Typed: "--set " + name}
	if !valued {
		f.Value = "true"
	}
	if scope, key, scoped := strings.Cut(name, "."); scoped {
		f.Scope, f.Key = scope, key
	}
	if f.Key == "" {
		return f, errors.New("it takes KEY=VALUE or LOAD.KEY=VALUE")
	}
	return f, nil
}

// Open finds a profile: a shipped one, a load command as a profile of one load, or a file.
func Open(name string) (*Template, error) {
	if text, ok := profiles.Source(name); ok {
		return read(&Template{Name: name}, "profile "+name, strings.NewReader(text))
	}
	if workload.Find(name) != nil {
		phase := profiles.Phase{Name: "load", Loads: []profiles.Load{{Kind: name, Name: name}}}
		return &Template{Name: name, profile: &profiles.Profile{Phases: []profiles.Phase{phase}}}, nil
	}
	f, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, exit.Usagef("%q is no file, no load command, and none of the shipped profiles: %s",
			name, strings.Join(profiles.Names(), ", "))
	} else if err != nil {
		return nil, exit.Usage(err)
	}
	defer f.Close()
	return read(&Template{Name: strings.TrimSuffix(filepath.Base(name), ".toml"), path: name}, name, f)
}

func read(t *Template, file string, in io.Reader) (_ *Template, err error) {
	if t.profile, err = profiles.Read(file, in); err != nil {
		return nil, exit.Usage(err)
	}
	if err := t.check(); err != nil {
		return nil, exit.Usage(err)
	}
	return t, nil
}

// Description is the profile's own line about itself.
func (t *Template) Description() string { return t.profile.Description }

func (t *Template) needsSA() bool {
	for _, phase := range t.profile.Phases {
		for _, l := range phase.Loads {
			if !workload.Find(l.Kind).Kind().Verbs {
				return true
			}
		}
	}
	return false
}
