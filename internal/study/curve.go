package study

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"ibstress/internal/human"
	"ibstress/results"
)

// curve is the trials of a sweep that differ in its last setting alone, and what they show.
type curve struct {
	vary     string
	trials   []results.Trial
	findings []results.Finding
}

func (c *curve) find(name string, value float64, format string, args ...any) {
	c.findings = append(c.findings, results.Finding{Name: name, Value: value, Text: fmt.Sprintf(format, args...)})
}

// point is a value of the setting, a figure of its repeats, and their median.
type point struct {
	x, y    float64
	repeats []float64
}

// points returns one for each value that has the figure, in rising order.
func (c *curve) points(figure func(*results.Trial) (float64, bool)) (points []point) {
	for _, repeats := range results.Repeats(c.trials) {
		p := point{x: repeats[0].Value}
		for i := range repeats {
			if y, ok := figure(&repeats[i]); ok {
				p.repeats = append(p.repeats, y)
			}
		}
		if len(p.repeats) > 0 {
			p.y = results.Median(p.repeats)
			points = append(points, p)
		}
	}
	slices.SortFunc(points, func(a, b point) int { return cmp.Compare(a.x, b.x) })
	return points
}

// nearBest is the share of the best rate that counts as much the same.
const nearBest = 0.9

// concludeCurves adds the findings of each curve.
func (s *Study) concludeCurves() {
	for _, series := range s.Saved.Curves() {
		c := curve{vary: s.Saved.Vary, trials: series}
		c.conclude()
		for _, f := range c.findings {
			f.Series = series[0].Series
			if f.Series != "" {
				f.Text = s.Saved.Series + " " + f.Series + ": " + f.Text
			}
			s.Saved.Findings = append(s.Saved.Findings, f)
		}
	}
}

func (c *curve) conclude() {
	rates := c.points(func(t *results.Trial) (float64, bool) { return t.Result.RatePerS, true })
	if len(rates) < 2 || !slices.Contains([]string{QPS, Window, Workers, Ports}, c.vary) {
		c.windowLimit("the figures there are", math.Inf(-1), math.Inf(1))
		return
	}
	unit := c.trials[0].Result.Unit()
	best := slices.MaxFunc(rates, func(a, b point) int { return cmp.Compare(a.y, b.y) })
	switch {
	case c.vary == QPS:
		c.rateKnee(rates, unit)
	case c.trials[0].Result.IsPaced():
		c.find("knee", 0, "no knee: the load has a fixed qps, so its rate says nothing of the SM's")
		c.windowLimit("the figures there are", 0, math.Inf(1))
	case best.y == 0:
		c.find("knee", 0, "no knee: nothing succeeded")
	case c.vary == Ports:
		if !c.trials[0].Result.IsStorm() { // a storm's rate is mostly its hosts' waiting
			c.sizeKnee(rates, best, unit)
		}
		c.growth()
		c.windowLimit("the knee and the growth are", 0, math.Inf(1))
		c.growingFunctions()
	default:
		c.gainKnee(rates, best, unit)
		largest := rates[len(rates)-1].x // that smaller ones hold the rate down is what the sweep is to show
		c.windowLimit("the best rate and the knee are", largest, largest)
	}
}

// windowLimit names the values, from low to high, at which a limit on the requests in flight set most trials' figures.
func (c *curve) windowLimit(what string, low, high float64) {
	var values []string
	var last results.Finding
	for _, repeats := range results.Repeats(c.trials) {
		limited := slices.DeleteFunc(slices.Clone(repeats), func(t results.Trial) bool {
			return !t.Result.LimitedBy.InFlightLimit()
		})
		if x := repeats[0].Value; x >= low && x <= high && 2*len(limited) >= len(repeats) {
			values = append(values, repeats[0].ValueText())
			last, _ = limited[0].Result.Finding(results.FindingWindowLimit)
		}
	}
	if len(values) > 0 {
		c.find(results.FindingWindowLimit, last.Value, "%s not the SM's: at %s %s, %v",
			what, c.vary, strings.Join(values, " and "), last)
	}
}

// rateKnee finds the highest rate up to which most trials kept to their plan.
func (c *curve) rateKnee(rates []point, unit string) {
	kept := c.points(func(t *results.Trial) (float64, bool) {
		if t.Fault != "" {
			return 0, true
		}
		return 1, true
	})
	i := slices.IndexFunc(kept, func(p point) bool { return p.y < 0.5 })
	switch i {
	case -1:
		c.find("knee", 0, "no knee up to qps %s: every rate was sustained", human.Number(kept[len(kept)-1].x))
		return
	case 0:
		c.find("knee", 0, "the knee is below qps %s, which was not sustained", human.Number(kept[0].x))
	default:
		c.find("knee", kept[i-1].x, "knee at qps %s, the last rate sustained; qps %s was not, and gave %s %s a second",
			human.Number(kept[i-1].x), human.Number(kept[i].x), human.Rate(rates[i].y), unit)
	}
	c.windowLimit("the knee is", kept[i].x, kept[i].x)
}

// gainKnee finds the smallest window, or the fewest workers, that come near the best rate.
func (c *curve) gainKnee(rates []point, best point, unit string) {
	vary := c.vary
	i := slices.IndexFunc(rates, func(p point) bool { return p.y >= nearBest*best.y })
	gain := fmt.Sprintf("%s %s a second, and larger values gain %.0f%% at most",
		human.Rate(rates[i].y), unit, math.Ceil(100*(best.y/rates[i].y-1)))
	switch i {
	case len(rates) - 1:
		c.find("knee", 0, "no knee up to %s %s: the rate is still rising, at %s %s a second",
			vary, human.Number(best.x), human.Rate(best.y), unit)
	case 0:
		c.find("knee", 0, "the knee is at or below %s %s, the least tried: %s", vary, human.Number(rates[i].x), gain)
	default:
		c.find("knee", rates[i].x, "knee at %s %s: %s", vary, human.Number(rates[i].x), gain)
	}
}

// sizeKnee finds the largest fabric on which the rate is near the best.
func (c *curve) sizeKnee(rates []point, best point, unit string) {
	last := rates[len(rates)-1]
	for i, p := range slices.Backward(rates) {
		switch {
		case p.y < nearBest*best.y:
			continue
		case i == len(rates)-1:
			c.find("knee", 0, "no knee up to %s ports: the rate holds, at %s %s a second",
				human.Number(p.x), human.Rate(p.y), unit)
		case i == 0:
			c.find("knee", 0, "the knee is at or below %s ports, the fewest tried: the rate falls from %s %s a "+
				"second to %s at %s",
				human.Number(p.x), human.Rate(p.y), unit, human.Rate(last.y), human.Number(last.x))
		default:
			c.find("knee", p.x, "knee at %s ports: beyond them the rate falls, from %s %s a second to %s at %s",
				human.Number(p.x), human.Rate(p.y), unit, human.Rate(last.y), human.Number(last.x))
		}
		return
	}
}
