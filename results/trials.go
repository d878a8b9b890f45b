package results

import (
	"cmp"
	"slices"
	"strings"

	"ibstress/internal/human"
)

// ValueText returns a trial's value for people.
func (t *Trial) ValueText() string { return cmp.Or(t.Label, human.Number(t.Value)) }

// TrialName says what was varied in a trial: "opensm new/opensm, ports 1,024".
func (s *Study) TrialName(t *Trial) string {
	if s.Series == "" {
		return s.Vary + " " + t.ValueText()
	}
	return s.Series + " " + t.Series + ", " + s.Vary + " " + t.ValueText()
}

// TargetNote says what was real about the targets of all trials.
func (s *Study) TargetNote() string {
	var notes []string
	for i := range s.Trials {
		if note := s.Trials[i].Result.TargetNote; !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
	}
	return strings.Join(notes, "; or ")
}

// groupBy splits values by a key, in the order in which the keys first come.
func groupBy[T any, K comparable](all []T, key func(*T) K) (groups [][]T) {
	index := map[K]int{}
	for i := range all {
		k := key(&all[i])
		if _, ok := index[k]; !ok {
			index[k] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], all[i])
	}
	return groups
}

// Curves returns the trials of each series; all of them, if one setting varied.
func (s *Study) Curves() [][]Trial {
	return groupBy(s.Trials, func(t *Trial) string { return t.Series })
}

// Repeats returns the trials of each value.
func Repeats(all []Trial) [][]Trial {
	return groupBy(all, func(t *Trial) float64 { return t.Value })
}

// Median returns the median of one value or more.
func Median[N int64 | float64](values []N) N {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// Cost returns the SM's CPU time for one measured request, in nanoseconds; 0 if that is not known.
func (r *Result) Cost() float64 {
	var requests int64
	for _, p := range r.Phases {
		for i := 0; p.Measured && i < len(p.Loads); i++ {
			for _, op := range p.Loads[i].Ops {
				requests += op.Requests.Sent
			}
		}
	}
	if r.SM == nil || requests == 0 {
		return 0
	}
	return float64(r.SM.CPUNS) / float64(requests)
}

// Costs returns the part of Cost that each of the SM's busiest functions has; nil without a profile.
func (r *Result) Costs() map[string]float64 {
	all := r.Cost()
	if all == 0 || r.SM.SMProfile == nil || len(r.SM.Hot) == 0 {
		return nil
	}
	costs := map[string]float64{}
	for _, f := range r.SM.Hot {
		costs[f.Symbol] += f.Share * all
	}
	return costs
}

// IsCurve reports whether a sweep is there for its curve: that more is slower is then no verdict.
func (s *Study) IsCurve() bool {
	return s.Series == "" && s.MaxRegress == nil &&
		slices.Contains([]string{"ports", "qps", "window", "workers"}, s.Vary)
}

// Judged reports whether a study is a sweep with repeats, and values to hold against the first.
func (s *Study) Judged() bool {
	values, curves := len(Repeats(s.Trials)), len(s.Curves())
	return s.Study == "sweep" && len(s.Trials) > values*curves && (curves > 1 || s.Series == "" && values > 1)
}
