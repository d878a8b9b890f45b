// Package workload has the kinds of load, one file each. A file registers its
// kind from an init function, and the kind is then a command and can be used in
// profiles, with every target, shared flag and output.
package workload

import (
	"slices"

	"ibstress/internal/job"
)

var kinds []*job.Kind

func register(kind *job.Kind) { kinds = append(kinds, kind) }

// Kinds returns all kinds of load.
func Kinds() []*job.Kind { return slices.Clone(kinds) }

// Find returns the kind of that name, or nil.
func Find(name string) *job.Kind {
	if i := slices.IndexFunc(kinds, func(k *job.Kind) bool { return k.Name == name }); i >= 0 {
		return kinds[i]
	}
	return nil
}
