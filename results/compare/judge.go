package compare

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"golang.org/x/perf/benchmath"

	"ibstress/internal/human"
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
			c.Notes = append(c.Notes, fmt.Sprintf("%s is not judged: add a line such as \"Unit %[1]s better=higher\"", row.Figure))
			continue
		}
		if known++; row.like.twin || !row.isTheSMs() {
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
	for i := range c.Rows {
		row := &c.Rows[i]
		n, m := len(row.Old.Values), len(row.New.Values)
		switch {
		case row.like.better == 0 || !row.isTheSMs():
		case bestP(n, m) > alpha(varying):
			c.Obstacles = append(c.Obstacles, fmt.Sprintf("too few samples: %d old and %d new, and it takes %d of each to tell a change from noise", n, m, LeastRepeats(varying)))
		case row.P > max(level, bestP(n, m)*(1+1e-9)) || row.Change == 0: // sides wholly apart always count
			row.Outcome = Same
			if row.loss() > c.maxRegress {
				c.Notes = append(c.Notes, fmt.Sprintf("%s is over %s worse, but noise can explain it; more repeats would tell", row.name(), human.Percent(c.maxRegress)))
			}
		case row.loss() < 0:
			row.Outcome = Better
		case row.loss() > c.maxRegress && c.maxRegress != NoGate:
			row.Outcome = Regressed
		default:
			row.Outcome = Worse
		}
	}
	c.explainLimits()
}

// isTheSMs reports whether a change of the figure is one of the SM. Where something
// else set a side's figure, the SM's own is better still: so it holds only if that side wins.
func (r Row) isTheSMs() bool {
	return (r.oldLimit == "" || r.loss() > 0) && (r.newLimit == "" || r.loss() < 0)
}

// explainLimits names the figures that were not the SM's, and the subjects that have no other.
func (c *Comparison) explainLimits() {
	for _, limit := range []string{byWindow, byGenerator, byQueue} {
		var names []string
		for _, row := range c.Rows {
			if row.isTheSMs() || cmp.Or(row.newLimit, row.oldLimit) != limit {
				continue
			}
			if names = append(names, row.Figure); !slices.ContainsFunc(c.Rows, func(r Row) bool {
				return r.Subject == row.Subject && r.like.unit != shareUnit && r.isTheSMs()
			}) {
				c.Obstacles = append(c.Obstacles, strings.TrimPrefix(row.Subject+": ", ": ")+
					"neither the rate nor the latency is the SM's, so a slower SM could not show; a fixed --qps measures its latency")
			}
		}
		if len(names) == 0 {
			continue
		}
		note := fmt.Sprintf("not judged where set by %s, and not by the SM: %s", limit, strings.Join(distinct(names), ", "))
		if limit == byQueue {
			note += "; a fixed --qps measures the SM's latency"
		}
		c.Notes = append(c.Notes, note)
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

// hidden returns the largest loss that the repeats do not rule out: the upper end
// of the one-sided 95% interval of Hodges and Lehmann, over all pairs of repeats.
func (r Row) hidden() float64 {
	var losses []float64
	before, after := thinned(r.Old.Values), thinned(r.New.Values)
	for _, old := range before {
		for _, now := range after {
			losses = append(losses, r.lossFrom(old, now))
		}
	}
	slices.Sort(losses)
	n, m := float64(len(before)), float64(len(after))
	beyond := int(n*m/2 - 1.645*math.Sqrt(n*m*(n+m+1)/12))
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
