// Package profiles reads load profiles, and holds those that ibstress ships.
//
// A profile is a TOML file: settings for the run, then phases, each with one or
// more loads. This package checks its form. Which settings there are, and which
// values they take, is for the command that runs it to say.
package profiles

import (
	"embed"
	"fmt"
	"strings"
)

// Profile is phases to run one after another.
type Profile struct {
	// File names it in messages.
	File        string
	Description string
	// Settings are for the run as a whole, or defaults for its loads.
	Settings []Setting
	Phases   []Phase
}

// Phase is loads to run side by side.
type Phase struct {
	// Name is unique within the profile.
	Name string
	// Unmeasured keeps the phase out of the figures.
	Unmeasured bool
	// LabOnly leaves it out unless the target is a lab on the direct link.
	LabOnly bool
	Loads   []Load
	Events  []Event
	Line    int
}

// Event is something to do to a lab during a phase: at, action, and for some actions node or duration.
type Event struct {
	Settings []Setting
	Line     int
}

// Load is one stream of operations.
type Load struct {
	// Kind is a load command, and Name unique within the phase.
	Kind, Name string
	// Canary marks a slow load that only watches what the others do to the SA.
	Canary   bool
	Settings []Setting
	// Line is where the load begins, and KindLine where its kind stands.
	Line, KindLine int
}

// Setting is a key, which is a flag's long name, and its value as a flag would have it.
type Setting struct {
	Key string
	// Values has one entry unless List is set.
	Values []string
	List   bool
	Line   int
}

// Errorf returns an error that names a line of the profile.
func (p *Profile) Errorf(line int, format string, args ...any) error {
	return fmt.Errorf("%s: %w", p.Place(line), fmt.Errorf(format, args...))
}

// Place names a line of the profile.
func (p *Profile) Place(line int) string { return fmt.Sprintf("%s, line %d", p.File, line) }

//go:embed *.toml
var shipped embed.FS

const extension = ".toml"

// Names lists the shipped profiles, sorted.
func Names() []string {
	files, _ := shipped.ReadDir(".") // the root of an embedded tree is always there
	var names []string
	for _, f := range files {
		names = append(names, strings.TrimSuffix(f.Name(), extension))
	}
	return names
}

// Source returns the text of a shipped profile, if there is one of that name.
func Source(name string) (text string, ok bool) {
	data, err := shipped.ReadFile(name + extension)
	return string(data), err == nil
}
