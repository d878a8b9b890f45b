package results

import (
	"cmp"
	"fmt"
	"regexp"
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

// GroupTrials splits trials by a key, in the order in which the keys first come.
func GroupTrials[K comparable](all []Trial, key func(*Trial) K) [][]Trial {
	var groups [][]Trial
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
func (s *Study) Curves() [][]Trial {
	return GroupTrials(s.Trials, func(t *Trial) string { return t.Series })
}

// Repeats returns the trials of each value.
func Repeats(all []Trial) [][]Trial {
	return GroupTrials(all, func(t *Trial) float64 { return t.Value })
}

// Median returns the median of one value or more.
func Median[N int64 | float64](values []N) N {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// AllBack returns the time until all ports were back, if they ever were.
func (r *Result) AllBack() (ns int64, ok bool) {
	if back := r.Back(); back != nil {
		return back.Until(100)
	}
	return 0, false
}

// IsStorm reports whether a run's answer is when its ports were back.
func (r *Result) IsStorm() bool {
	return slices.ContainsFunc(r.Phases, func(p Phase) bool {
		return slices.ContainsFunc(r.Headline(&p), func(l *Load) bool { return l.Storm })
	})
}

// Failover returns the timeline of a run's first storm; nil if it has none, or is older than they are.
func (r *Result) Failover() *Failover {
	for _, p := range r.Phases {
		for _, l := range r.Headline(&p) {
			if l.Failover != nil {
				return l.Failover
			}
		}
	}
	return nil
}

// AllWarnings returns what a run says against itself, whoever set its figures.
func (r *Result) AllWarnings() []string {
	return slices.Concat(r.Warnings, cmp.Or(r.Failover(), &Failover{}).Notes, complaints(r))
}

// Limit names what, other than the SM, set a run's rate or time.
func (r *Result) Limit() string {
	switch r.LimitedBy {
	case "":
		return ""
	case ByPorts:
		return "one request for each port"
	}
	return "the " + string(r.LimitedBy)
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

// complaints returns a line for each error code in the log of a run's SM, the most frequent few.
func complaints(r *Result) (lines []string) {
	if r.SM == nil || r.SM.SMLog == nil {
		return nil
	}
	for _, c := range r.SM.Complaints[:min(len(r.SM.Complaints), 3)] {
		what := "logged ERR " + c.Code
		if c.Code == Shed {
			what = "shed a request that had waited too long"
		}
		lines = append(lines, fmt.Sprintf("the SM %s, %s: %.140s", what, human.Plural(c.Count, "time"), c.Example))
	}
	return lines
}

// particulars are what differs between two cautions of one kind: figures, and a complaint's example.
var particulars = regexp.MustCompile(`, [\d,]+ times?: .*|\b(ERR \w+)|[\d.,]+( [nµm]?s\b)?`)

// Cautions returns what a reader must know before trusting a study's figures:
// each kind of caution and warning once, from the first trial that has it.
func (s *Study) Cautions() (cautions []string) {
	seen := map[string]bool{}
	for i := range s.Trials {
		r := &s.Trials[i].Result
		texts := r.AllWarnings()
		if s.Study == "sweep" || s.Vary == "ports" { // a search for a rate overloads on purpose, and its findings say whose limit it met
			texts = append(texts, r.Cautions()...)
			if f, ok := r.Finding(FindingCollapse); ok {
				texts = append(texts, f.Text)
			}
			if r.OwnQueue {
				texts = append(texts, "p50 and p99 are our own queue; without load the SM answers in "+human.Duration(r.UnloadedLatencyNS))
			}
		}
		for _, text := range texts {
			if kind := particulars.ReplaceAllString(text, "$1"); !seen[kind] {
				seen[kind], cautions = true, append(cautions, "first at "+s.TrialName(&s.Trials[i])+": "+text)
			}
		}
	}
	return cautions
}

// IsCurve reports whether a sweep is there for its curve: that more is slower is then no verdict.
func (s *Study) IsCurve() bool {
	return s.Series == "" && s.MaxRegress == nil && slices.Contains([]string{"ports", "qps", "window", "workers"}, s.Vary)
}

// Judged reports whether a study is a sweep with repeats, and values to hold against the first.
func (s *Study) Judged() bool {
	values, curves := len(Repeats(s.Trials)), len(s.Curves())
	return s.Study == "sweep" && len(s.Trials) > values*curves && (curves > 1 || s.Series == "" && values > 1)
}
