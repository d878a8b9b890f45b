package compare

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"ibstress/results"

	"golang.org/x/perf/benchmath"
)

// falseAlarms is the share of comparisons of a build with itself that may find
// a regression, in all figures together. It is only reached with the least
// repeats; more of them are held to half of it.
const falseAlarms = 0.05

// alpha is the p that samples must be able to reach, to be judged among so many
// figures. Only the worse half of a two-sided test can raise an alarm.
func alpha(figures int) float64 {
	return min(2*falseAlarms/float64(max(figures, 1)), benchmath.DefaultThresholds.CompareAlpha)
}

// LeastRepeats returns how many repeats each side needs if so many figures vary.
// In a run without failures up to three do.
func LeastRepeats(figures int) int {
	n := 2
	for bestP(n, n) > alpha(figures) {
		n++
	}
	return n
}

func (c *Comparison) judge() {
	var known, varying int
	var worse []float64
	for _, row := range c.Rows {
		if row.like.better == 0 {
			c.Notes = append(c.Notes,
				fmt.Sprintf("%s is not judged: add a line such as \"Unit %[1]s better=higher\"", row.Figure))
			continue
		}
		known++
		if row.like.echoesRate || !row.isTheSMs() {
			continue
		}
		if len(distinct(slices.Concat(row.Old.Values, row.New.Values))) > 1 {
			varying++
		}
		if row.loss() > 0 {
			worse = append(worse, row.P)
		}
	}
	if known == 0 && len(c.Rows) > 0 {
		c.Obstacles = append(c.Obstacles, "no figure says whether higher or lower is better")
	}
	level := sharedLevel(worse, max(varying, 1))
	for i, row := range c.Rows {
		c.Rows[i].Outcome = c.judgeRow(row, level, varying)
		if row.like.unit == shareUnit && slices.Max(row.New.Values) >= 1 && c.Rows[i].Outcome != Regressed {
			c.Obstacles = append(c.Obstacles, strings.TrimPrefix(row.Subject+": ", ": ")+
				"in a run of the new side everything failed, so its figures say nothing")
		}
	}
	c.explainLimits()
}

// judgeRow takes the largest p that is significant, and the number of figures that vary.
func (c *Comparison) judgeRow(row Row, level float64, varying int) Outcome {
	gated := c.maxRegress != NoGate
	tooMuch := gated && row.loss() > c.maxRegress
	n, m := len(row.Old.Values), len(row.New.Values)
	switch {
	case row.like.better == 0:
		return Unjudged
	case row.newlyFails() && gated:
		return Regressed
	case row.newlyFails():
		return Worse
	case !row.isTheSMs() && tooMuch && row.isSpeed(): // whoever set it, so large a loss is no pass
		return Undecided
	case !row.isTheSMs():
		return Unjudged
	case bestP(n, m) > alpha(varying):
		c.tooFew = true
		c.Obstacles = append(c.Obstacles, fmt.Sprintf(
			"too few samples: %d old and %d new, and it takes %d of each to tell a change from noise",
			n, m, LeastRepeats(varying)))
		return Unjudged
	}
	significant := row.Change != 0 && (row.P <= level || row.isWhollyApart())
	switch {
	case significant && row.loss() < 0:
		return Better
	case significant && tooMuch:
		return Regressed
	case tooMuch || gated && row.hidden(z95) > c.maxRegress:
		return Undecided
	case significant:
		return Worse
	}
	return Same
}

// isWhollyApart reports whether every repeat of one side is beyond every one of the other.
func (r Row) isWhollyApart() bool {
	return r.P <= bestP(len(r.Old.Values), len(r.New.Values))*(1+1e-9)
}

// isPlain reports whether a regression is beyond the doubt that several looks at the repeats leave.
func (r Row) isPlain() bool { return r.P <= falseAlarms/10 || r.isWhollyApart() || r.newlyFails() }

// newlyFails reports whether the new side has failures and the old has none. One such run is a fact, and no noise.
func (r Row) newlyFails() bool {
	return r.like.unit == shareUnit && slices.Max(r.Old.Values) == 0 && slices.Max(r.New.Values) > 0
}

// isSpeed reports whether the figure is a rate, or the time until ports were back.
func (r Row) isSpeed() bool { return r.like.better > 0 || r.like.echoesRate || r.Figure == "back-sec" }

// isTheSMs reports whether a change of the figure is one of the SM. Where something
// else set a side's figure, the SM's own is better still: so it holds only if that side wins.
func (r Row) isTheSMs() bool {
	return (r.oldLimit == "" || r.loss() > 0) && (r.newLimit == "" || r.loss() < 0)
}

// explainLimits names the figures that were not the SM's, and the subjects that have no other.
func (c *Comparison) explainLimits() {
	var limits []results.Bottleneck
	names := map[results.Bottleneck][]string{}
	for _, row := range c.Rows {
		if row.isTheSMs() {
			continue
		}
		limit := cmp.Or(row.newLimit, row.oldLimit)
		limits = append(limits, limit)
		names[limit] = append(names[limit], row.Figure)
		evidence := func(r Row) bool { return r.Subject == row.Subject && r.like.unit != shareUnit && r.isTheSMs() }
		if !slices.ContainsFunc(c.Rows, evidence) {
			c.Obstacles = append(c.Obstacles, strings.TrimPrefix(row.Subject+": ", ": ")+
				"neither the rate nor the latency is the SM's, so a slower SM could not show; a fixed --qps "+
				"measures its latency")
		}
	}
	for _, limit := range distinct(limits) {
		figures := strings.Join(distinct(names[limit]), ", ")
		c.Notes = append(c.Notes, fmt.Sprintf("not judged, as %s set them and not the SM: %s", limit.Words(), figures))
	}
}

// sharedLevel returns the largest two-sided p that is significant among so many
// figures, given the p of those that worsened. It is the step-up rule of Simes:
// k figures that worsen together, as those of a slower SM do, each get k shares.
func sharedLevel(worse []float64, figures int) float64 {
	slices.Sort(worse)
	share, k := falseAlarms/float64(figures), len(worse)
	for k > 1 && worse[k-1] > float64(k)*share {
		k--
	}
	return float64(max(k, 1)) * share
}

// loss is how much worse the new median is than the old; negative if it is better.
func (r Row) loss() float64 { return r.lossFrom(r.Old.Median, r.New.Median) }

// lossFrom takes a figure that is better higher as its inverse, a rate as the
// time for one operation: ten times slower is 900% worse, as it is for a latency.
func (r Row) lossFrom(old, now float64) float64 {
	if r.like.better > 0 {
		old, now = now, old
	}
	if old == now {
		return 0
	}
	return (now - old) / math.Abs(old)
}

// The quantiles of the normal distribution for one-sided intervals.
const z95, z99 = 1.645, 2.326

// hidden returns the largest loss that the repeats do not rule out: the upper end
// of the one-sided interval of Hodges and Lehmann, over all pairs of repeats.
func (r Row) hidden(z float64) float64 {
	var losses []float64
	before, after := thinned(r.Old.Values), thinned(r.New.Values)
	for _, old := range before {
		for _, now := range after {
			losses = append(losses, r.lossFrom(old, now))
		}
	}
	slices.Sort(losses)
	n, m := float64(len(before)), float64(len(after))
	beyond := int(n*m/2 - z*math.Sqrt(n*m*(n+m+1)/12))
	return losses[len(losses)-max(beyond, 1)]
}

// thinned keeps a few hundred of many sorted values, evenly spread.
func thinned(values []float64) (kept []float64) {
	step := len(values)/256 + 1
	for i := step / 2; i < len(values); i += step {
		kept = append(kept, values[i])
	}
	return kept
}

// bestP is the smallest p that samples of these sizes can give: two of all the
// ways to deal the ranks put one side wholly above the other.
func bestP(n, m int) float64 {
	p := 2.0
	for i := 1; i <= n; i++ {
		p *= float64(i) / float64(m+i)
	}
	return p
}
