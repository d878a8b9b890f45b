// Package workload has the kinds of load, one file each. A file registers its
// kind from an init function, and the kind is then a command and can be used in
// profiles, with every target, shared flag and output.
package workload

import (
	"fmt"
	"slices"
	"sync"

	"ibstress/internal/job"
	"ibstress/profiles"
)

var (
	kindsMu sync.Mutex
	kinds   []*job.Kind
)

// Register adds a kind of load, unless its name is taken.
func Register(kind *job.Kind) error {
	kindsMu.Lock()
	defer kindsMu.Unlock()
	if _, profile := profiles.Source(kind.Name); profile || kind.Name == "run" || slices.ContainsFunc(kinds, func(k *job.Kind) bool { return k.Name == kind.Name }) {
		return fmt.Errorf("the name %s is taken", kind.Name)
	}
	kinds = append(kinds, kind)
	return nil
}

// register is Register for the kinds of this package.
func register(kind *job.Kind) { kinds = append(kinds, kind) }

// Kinds returns all kinds of load.
func Kinds() []*job.Kind {
	kindsMu.Lock()
	defer kindsMu.Unlock()
	return slices.Clone(kinds)
}

// Find returns the kind of that name, or nil.
func Find(name string) *job.Kind {
	for _, kind := range Kinds() {
		if kind.Name == name {
			return kind
		}
	}
	return nil
}
