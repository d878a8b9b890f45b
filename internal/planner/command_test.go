package planner

import (
	"slices"
	"testing"

	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/internal/workload"
)

// One list of flags serves all profiles, so a name must take a value in every load or in none.
func TestEveryLoadsFlagsAreAProfilesToo(t *testing.T) {
	all := Options()
	for _, entry := range workload.Catalog() {
		_, options := job.OneLoad(entry.New())
		for _, o := range options {
			i := slices.IndexFunc(all, func(x option.Option) bool { return x.Name == o.Name || o.Short != "" && x.Short == o.Short })
			if i < 0 || all[i].Name != o.Name || all[i].Short != o.Short || (all[i].Arg == "") != (o.Arg == "") {
				t.Errorf("%s of %s is missing, or means something else", o.Flag(), entry.Kind().Name)
			}
		}
	}
}
