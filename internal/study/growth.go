package study

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/aclements/go-moremath/stats"

	"ibstress/internal/human"
	"ibstress/results"
)

// linearBand is how far from 1 an exponent may be, and be called linear.
const linearBand = 0.1

// leastForInterval is the fewest trials that give an exponent an interval. Two of them go into the fit.
const leastForInterval = 4

func (c *curve) growth() {
	what, figure := "the time until all ports are back", func(t *results.Trial) (float64, bool) {
		ns, ok := t.Result.AllBack()
		return float64(ns), ok && ns > 0
	}
	if c.trials[0].Result.Back() == nil {
		what, figure = "the time for one request for each port", func(t *results.Trial) (float64, bool) {
			r := &t.Result
			return float64(r.Ports.Total) / r.RatePerS, r.RatePerS > 0 && r.Ports.Total > 0
		}
	}
	times := c.points(figure)
	if len(times) < 2 {
		c.find("no_growth_exponent", 0, "no growth exponent: %s is known for fewer than two sizes", what)
		return
	}
	k, margin, known := exponent(times)
	f := results.Finding{Name: "growth_exponent", Value: k}
	judgement := ", from too few trials for an interval (try --count 3)"
	if known {
		f.Low, f.High = k-margin, k+margin
		judgement = fmt.Sprintf(" (95%% interval %.2f to %.2f), %s", f.Low, f.High, pace(f.Low, f.High))
	}
	f.Text = fmt.Sprintf("growth exponent %.2f%s: from %s to %s ports, %s grows as ports^%.2[1]f",
		k, judgement, human.Number(times[0].x), human.Number(times[len(times)-1].x), what)
	c.findings = append(c.findings, f)
}

func pace(low, high float64) string {
	switch k := (low + high) / 2; {
	case low > 1 && k > 1+linearBand:
		return "worse than linear"
	case high < 1 && k < 1-linearBand:
		return "better than linear"
	case low > 1-2*linearBand && high < 1+2*linearBand:
		return "about linear"
	}
	return "too wide to tell from linear"
}

// exponent returns the k of the y = c·x^k that fits the medians best, by least squares on
// the logarithms, and its margin at 95%, from how far all the trials lie from that line.
func exponent(points []point) (k, margin float64, known bool) {
	var meanX, meanY, spread float64
	for _, p := range points {
		meanX += math.Log(p.x) / float64(len(points))
		meanY += math.Log(p.y) / float64(len(points))
	}
	for _, p := range points {
		dx := math.Log(p.x) - meanX
		spread, k = spread+dx*dx, k+dx*(math.Log(p.y)-meanY)
	}
	k /= spread
	var n, squares, weight float64
	for _, p := range points {
		dx := math.Log(p.x) - meanX
		for _, y := range p.repeats {
			off := math.Log(y) - meanY - k*dx
			n, squares = n+1, squares+off*off
		}
		variance := 1 / float64(len(p.repeats))
		if len(p.repeats) > 2 {
			variance *= math.Pi / 2 // a median varies so much more than a mean
		}
		weight += dx * dx * variance
	}
	if n < leastForInterval {
		return k, 0, false
	}
	return k, stats.InvCDF(stats.TDist{V: n - 2})(0.975) * math.Sqrt(squares/(n-2)*weight) / spread, true
}

// A function is named if it has notableShare of the SM's listed cost on the largest
// fabric, and costs at least notableGrowth times what it did on the smallest: by more
// than chanceErrors standard errors of the two counts of samples.
const (
	notableShare  = 0.05
	notableGrowth = 1.5
	chanceErrors  = 2.5
)

// growingFunctions names the functions of a profiled SM whose cost for a request grows with the fabric.
func (c *curve) growingFunctions() {
	profiled := slices.DeleteFunc(slices.Clone(c.trials), func(t results.Trial) bool { return t.Result.Costs() == nil })
	slices.SortStableFunc(profiled, func(a, b results.Trial) int { return cmp.Compare(a.Value, b.Value) })
	sizes := results.Repeats(profiled)
	if len(sizes) < 2 {
		return
	}
	small, large := sizes[0], sizes[len(sizes)-1]
	before, after := medianCosts(small), medianCosts(large)
	total, least := 0.0, slices.Min(slices.Collect(maps.Values(before)))
	for _, cost := range after {
		total += cost
	}
	span, found := fmt.Sprintf("from %s to %s ports", human.Number(small[0].Value), human.Number(large[0].Value)), false
	for _, symbol := range slices.SortedFunc(maps.Keys(after),
		func(a, b string) int { return cmp.Compare(after[b], after[a]) }) {
		from, bound := before[symbol], ""
		if from == 0 { // it was not among the busiest, so it cost less than the last of them
			from, bound = least, "under "
		}
		to := after[symbol]
		chance := chanceErrors * math.Sqrt(from*sampleCost(small)+to*sampleCost(large))
		if from > 0 && to >= notableShare*total && to >= notableGrowth*from && to-from > chance {
			found = true
			c.find("growing_function", to/from,
				"%s grows with the fabric: %s its cost for a request goes from %s%s to %s",
				symbol, span, bound, human.Duration(int64(from)), human.Duration(int64(to)))
		}
	}
	if !found {
		c.find("no_growing_function", 0,
			"none of the SM's busiest functions is shown to grow with the fabric: %s none clearly costs %.1f times "+
				"as much for a request", span, notableGrowth)
	}
}

// sampleCost returns the cost for a request that one sample stands for, in all the repeats together.
func sampleCost(repeats []results.Trial) float64 {
	var samples float64
	for _, t := range repeats {
		samples += float64(t.Result.SM.Samples)
	}
	return repeats[0].Result.Cost() / max(samples, 1)
}

// medianCosts returns each function's median cost in the repeats that list it.
func medianCosts(repeats []results.Trial) map[string]float64 {
	all, medians := map[string][]float64{}, map[string]float64{}
	for i := range repeats {
		for symbol, cost := range repeats[i].Result.Costs() {
			all[symbol] = append(all[symbol], cost)
		}
	}
	for symbol, costs := range all {
		medians[symbol] = results.Median(costs)
	}
	return medians
}
