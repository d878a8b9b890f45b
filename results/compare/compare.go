// Package compare judges whether repeats of a new build are worse than those of
// an old one. It takes medians and the Mann-Whitney U test from golang.org/x/perf.
package compare

import (
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"

	"golang.org/x/perf/benchmath"

	"ibstress/results"
)

// NoGate is the maxRegress of a comparison that only informs.
const NoGate = math.MaxFloat64

// Outcome is what a comparison found for one figure.
type Outcome int

// The outcomes of a figure.
const (
	// Unjudged figures have too few samples or no known better way, or are not the SM's.
	Unjudged Outcome = iota
	// Same figures did not change by more than noise can explain, nor worsen by more than is allowed.
	Same
	// Better figures improved significantly.
	Better
	// Worse figures worsened significantly, but by no more than is allowed.
	Worse
	// Regressed figures worsened significantly, and by more than is allowed.
	Regressed
	// Undecided figures may be worse by more than is allowed: the repeats neither show that nor rule it out.
	Undecided
)

// Row is one figure on both sides.
type Row struct {
	// Subject is a benchmark, a value of a sweep, or empty for plain results.
	Subject, Figure string
	Old, New        Sample
	// Change is the new median over the old, less 1. From an old median of 0 it is infinite.
	Change float64
	// P is the two-sided p-value of the U test.
	P       float64
	Outcome Outcome

	// like is the old side's series, for all that the sides share.
	like *series
	// oldLimit and newLimit say what set a side's figure, if the SM did not. The SM's is then better.
	oldLimit, newLimit results.Bottleneck
}

// Sample is a figure's values in the repeats of one side.
type Sample struct {
	// Values are in rising order.
	Values []float64
	Median float64
}

// Comparison is the judgement of two sides.
type Comparison struct {
	Old, New string
	Rows     []Row
	// Obstacles say why the sides, or some of their figures, cannot be judged.
	// With any, the absence of a regression proves nothing.
	Obstacles []string
	Notes     []string

	maxRegress float64
	sides      [2]*Side
	// tooFew says that one of the Obstacles is the number of repeats.
	tooFew bool
}

// Compare judges the side after a change against the side before it. A figure
// has regressed if it is significantly worse, and its median by more than
// maxRegress (0.1 for 10%). A rate is judged by the time for one operation.
func Compare(before, after *Side, maxRegress float64) *Comparison {
	c := compare(before, after, maxRegress, mismatches(before, after))
	for _, side := range c.sides {
		for _, r := range side.runs {
			if r.SM == nil || r.SM.SMLog == nil {
				continue
			}
			for _, caution := range r.SM.Cautions {
				c.Notes = append(c.Notes, "in "+side.Name+": "+caution)
			}
		}
	}
	c.Notes = distinct(append(c.Notes, optionsThatDiffer(before, after)...))
	return c
}

// optionsThatDiffer returns a note if the sides' SMs were configured differently.
func optionsThatDiffer(before, after *Side) []string {
	var options [2]map[string]string
	for i, side := range []*Side{before, after} {
		if len(side.runs) == 0 || side.runs[0].SM == nil || side.runs[0].SM.SMSetup == nil {
			return nil
		}
		options[i] = side.runs[0].SM.Options
	}
	keys := slices.AppendSeq(slices.Collect(maps.Keys(options[0])), maps.Keys(options[1]))
	keys = slices.DeleteFunc(distinct(keys), func(key string) bool { return options[0][key] == options[1][key] })
	if len(keys) == 0 {
		return nil
	}
	slices.Sort(keys)
	return []string{"the SMs differ in these options: " + strings.Join(keys, ", ")}
}

func compare(before, after *Side, maxRegress float64, mismatches []string) *Comparison {
	c := &Comparison{Old: before.Name, New: after.Name, maxRegress: maxRegress, sides: [2]*Side{before, after}}
	c.Obstacles = slices.Concat(before.flaws, after.flaws, mismatches)
	fit := len(c.Obstacles) == 0
	c.pair(before, after)
	c.note(before, after)
	if fit {
		c.judge()
	}
	if len(c.Regressions()) > 0 && (allBefore(before.runs, after.runs) || allBefore(after.runs, before.runs)) {
		c.Notes = append(c.Notes, "the sides did not run in turn, so a drift of the machine can pass for a change")
	}
	c.Obstacles, c.Notes = distinct(c.Obstacles), distinct(c.Notes)
	return c
}

func allBefore(first, second []run) bool {
	byStart := func(a, b run) int { return a.Start.Compare(b.Start) }
	return len(first) > 0 && len(second) > 0 &&
		byStart(slices.MaxFunc(first, byStart), slices.MinFunc(second, byStart)) < 0
}

// Regressions returns the rows that regressed.
func (c *Comparison) Regressions() []Row {
	return slices.DeleteFunc(slices.Clone(c.Rows), func(r Row) bool { return r.Outcome != Regressed })
}

// Outcome returns the verdict: Fail for a regression, and Pass only if every figure could be judged.
func (c *Comparison) Outcome() results.Outcome {
	switch {
	case c.has(Regressed):
		return results.Fail
	case len(c.Obstacles) > 0 || c.has(Undecided):
		return results.CannotJudge
	}
	return results.Pass
}

// NeedsRepeats reports whether more repeats would help: only noise or too few of them keep the
// comparison from a verdict, or it has a narrow one. Who looks again and again must not stop at the
// first narrow verdict, since each look is another chance of a wrong one.
func (c *Comparison) NeedsRepeats() bool {
	switch c.Outcome() {
	case results.Fail:
		return !slices.ContainsFunc(c.Regressions(), Row.isPlain)
	case results.Pass:
		return slices.ContainsFunc(c.Rows, func(r Row) bool {
			return (r.Outcome == Same || r.Outcome == Worse) && r.hidden(z99) > c.maxRegress
		})
	}
	return len(c.Obstacles) == 0 || len(c.Obstacles) == 1 && c.tooFew
}

func (c *Comparison) has(o Outcome) bool {
	return slices.ContainsFunc(c.Rows, func(r Row) bool { return r.Outcome == o })
}

// Results returns the repeats of each side. Benchmark text has none.
func (c *Comparison) Results() (before, after []*results.Result) {
	var sides [2][]*results.Result
	for i, side := range c.sides {
		for j := 0; side != nil && j < len(side.runs); j++ {
			sides[i] = append(sides[i], side.runs[j].Result)
		}
	}
	return sides[0], sides[1]
}

func mismatches(before, after *Side) []string {
	if (len(before.runs) == 0) != (len(after.runs) == 0) {
		return []string{"one side has results and the other Go benchmark lines"}
	}
	var found []string
	if before.source != nil && os.SameFile(before.source, after.source) {
		return []string{before.Name + " is both sides"}
	}
	for _, r := range before.runs {
		if copied := after.copyOf(r); copied != nil {
			return []string{fmt.Sprintf("%s on the new side is a copy of %s on the old", copied.name, r.name)}
		}
		if other := after.first(r.subject); other != nil {
			text := differences(withCanariesOf(r.Result, other.Result), withCanariesOf(other.Result, r.Result))
			if text != "" {
				found = append(found, "the sides ran with different settings ("+text+")")
			}
			if r.IsStorm() && (r.Failover() == nil) != (other.Failover() == nil) {
				found = append(found,
					"one side is from an older failover, whose ports did not act as Linux's do: run it again")
			}
		}
	}
	for _, key := range fixedKeys {
		values := slices.Concat(before.config[key], after.config[key])
		if key == "settings" {
			values = withSharedCanaries(values)
		}
		values = distinct(values)
		if len(values) > 1 {
			found = append(found, fmt.Sprintf("the benchmarks differ in %s (%s)", key, strings.Join(values, " and ")))
		}
	}
	return found
}

// canaries returns the names of a run's canaries, unless they are all that it measures.
func canaries(r *results.Result) (names []string) {
	for i, p := range r.Phases {
		for j, l := range p.Loads {
			if l.Canary && p.Measured && !slices.Contains(r.Headline(&r.Phases[i]), &p.Loads[j]) {
				names = append(names, l.Name)
			}
		}
	}
	return distinct(names)
}

// withCanariesOf returns a run without the canaries that another lacks. They are in no figure
// that is judged, and a later release of a profile may have more.
func withCanariesOf(r, other *results.Result) *results.Result {
	shared := *r
	mine, theirs := canaries(r), canaries(other)
	shared.Phases = slices.Clone(r.Phases)
	for i, p := range r.Phases {
		shared.Phases[i].Loads = slices.DeleteFunc(slices.Clone(p.Loads), func(l results.Load) bool {
			return l.Canary && slices.Contains(mine, l.Name) && !slices.Contains(theirs, l.Name)
		})
	}
	return &shared
}

// pair makes a row of each figure that both sides have.
func (c *Comparison) pair(before, after *Side) {
	var gone, added []string
	for _, old := range before.series {
		now := after.find(old)
		if now != nil && old.gaps && now.gaps {
			c.Obstacles = append(c.Obstacles, strings.TrimPrefix(old.subject+": ", ": ")+
				"on neither side did all ports come back in every run, so there is no time to compare")
		}
		if old.echoesRate && (now == nil || old.gaps || now.gaps) {
			continue
		}
		if now == nil {
			gone = append(gone, after.lacks(old))
			continue
		}
		a, b := sample(old.values), sample(now.values)
		row := Row{
			Subject: old.subject, Figure: old.figure, like: old, oldLimit: old.limit(), newLimit: now.limit(),
			Old: Sample{a.Values, results.Median(a.Values)}, New: Sample{b.Values, results.Median(b.Values)},
			P: min(benchmath.AssumeNothing.Compare(a, b).P, 1),
		}
		// older lines have no mark
		if len(before.runs) == 0 && (row.oldLimit == results.ByOwnQueue || row.newLimit == results.ByOwnQueue) {
			row.oldLimit, row.newLimit = results.ByOwnQueue, results.ByOwnQueue
		}
		if row.New.Median != row.Old.Median {
			row.Change = (row.New.Median - row.Old.Median) / math.Abs(row.Old.Median)
		}
		c.Rows = append(c.Rows, row)
	}
	for _, now := range after.series {
		if before.find(now) == nil && !now.echoesRate {
			added = append(added, before.lacks(now))
		}
	}
	if len(c.Rows) == 0 {
		c.Obstacles = append(c.Obstacles, "the sides have no figure in common")
		return
	}
	if len(gone) > 0 {
		c.Obstacles = append(c.Obstacles, "missing from the new side: "+strings.Join(distinct(gone), ", "))
	}
	if len(added) > 0 {
		c.Notes = append(c.Notes, "only on the new side: "+strings.Join(distinct(added), ", "))
	}
}

// lacks names a figure that the side does not have, or its subject if it has none of that.
func (s *Side) lacks(x *series) string {
	if slices.ContainsFunc(s.series, func(y *series) bool { return y.subject == x.subject }) {
		return x.subject + " " + x.figure
	}
	return x.subject
}

// note adds what the reader should know about the runs.
func (c *Comparison) note(before, after *Side) {
	var hosts []string
	runs := slices.Concat(before.runs, after.runs)
	for _, r := range runs {
		hosts = append(hosts, r.Environment.Host)
	}
	if slices.ContainsFunc(runs, func(r run) bool { return r.Simulated }) ||
		slices.Contains(before.config["simulated"], "true") {
		c.Notes = append(c.Notes, "the target is simulated: these figures are not those of a real SM or device")
	}
	if len(before.runs) > 0 && len(after.runs) > 0 {
		if old, now := canaries(before.runs[0].Result), canaries(after.runs[0].Result); !slices.Equal(old, now) {
			c.Notes = append(c.Notes,
				fmt.Sprintf("the sides have different canaries (%q and %q), and those load the SM a little", old, now))
		}
	}
	hosts = distinct(hosts)
	if len(hosts) > 1 {
		c.Notes = append(c.Notes, "the runs are from different hosts: "+strings.Join(hosts, "; "))
	}
}

func sample(values []float64) *benchmath.Sample {
	return benchmath.NewSample(slices.Clone(values), &benchmath.DefaultThresholds)
}

// distinct keeps the first of each value, in order.
func distinct[T comparable](values []T) []T {
	seen := map[T]bool{}
	return slices.DeleteFunc(values, func(v T) bool {
		defer func() { seen[v] = true }()
		return seen[v]
	})
}
