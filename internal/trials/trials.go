// Package trials names and groups the trials of a study, the same way for its
// summary, its comparison and its report.
package trials

import (
	"cmp"
	"slices"
	"strconv"

	"ibstress/internal/human"
	"ibstress/results"
)

// Number writes a value for people.
func Number(v float64) string {
	if v == float64(int64(v)) {
		return human.Count(int64(v))
	}
	return strconv.FormatFloat(v, 'f', -1, 64)
}

// Value returns a trial's value for people.
func Value(t *results.Trial) string { return cmp.Or(t.Label, Number(t.Value)) }

// Name says what was varied in a trial: "opensm new/opensm, ports 1,024".
func Name(s *results.Study, t *results.Trial) string {
	if s.Series == "" {
		return s.Vary + " " + Value(t)
	}
	return s.Series + " " + t.Series + ", " + s.Vary + " " + Value(t)
}

// Group splits trials by a key, in the order in which the keys first come.
func Group[K comparable](all []results.Trial, key func(*results.Trial) K) [][]results.Trial {
	var groups [][]results.Trial
	index := map[K]int{}
	for i := range all {
		k := key(&all[i])
		if _, ok := index[k]; !ok {
			index[k], groups = len(groups), append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], all[i])
	}
	return groups
}

// Curves returns the trials of each series; all of them, if one setting varied.
func Curves(all []results.Trial) [][]results.Trial {
	return Group(all, func(t *results.Trial) string { return t.Series })
}

// Repeats returns the trials of each value.
func Repeats(all []results.Trial) [][]results.Trial {
	return Group(all, func(t *results.Trial) float64 { return t.Value })
}

// Median returns the median of one value or more.
func Median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// AllBack returns the time until all ports were back, if they ever were.
func AllBack(r *results.Result) (ns int64, ok bool) {
	if back := r.Back(); back != nil {
		return back.Until(100)
	}
	return 0, false
}
