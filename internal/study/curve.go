package study

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"ibstress/internal/human"
	"ibstress/results"
)

// point is a value of the setting, and the median of a figure over its repeats.
type point struct{ x, y float64 }

// curve returns a point for each value that has the figure, in rising order.
func curve(trials []results.Trial, figure func(*results.Result) (float64, bool)) []point {
	repeats := map[float64][]float64{}
	for i := range trials {
		if y, ok := figure(&trials[i].Result); ok {
			repeats[trials[i].Value] = append(repeats[trials[i].Value], y)
		}
	}
	var points []point
	for _, x := range slices.Sorted(maps.Keys(repeats)) {
		ys := slices.Sorted(slices.Values(repeats[x]))
		points = append(points, point{x, (ys[len(ys)/2] + ys[(len(ys)-1)/2]) / 2})
	}
	return points
}

// nearBest is the share of the best rate that counts as much the same.
const nearBest = 0.9

func (s *Study) concludeSweep() {
	trials := s.Saved.Trials
	rates := curve(trials, func(r *results.Result) (float64, bool) { return r.RatePerS, true })
	if len(rates) < 2 {
		return
	}
	unit := trials[0].Result.Unit()
	best := slices.MaxFunc(rates, func(a, b point) int { return cmp.Compare(a.y, b.y) })
	switch {
	case s.Saved.Vary == QPS:
		s.rateKnee(rates, unit)
	case paced(&trials[0].Result):
		s.find("knee", 0, "no knee: the load has a fixed qps, so its rate says nothing of the SM's")
	case best.y == 0:
		s.find("knee", 0, "no knee: nothing succeeded")
	case s.Saved.Vary == Ports:
		s.sizeKnee(rates, best, unit)
		s.growth()
	default:
		s.gainKnee(rates, best, unit)
	}
}

// rateKnee finds the highest rate up to which most trials kept to their plan.
func (s *Study) rateKnee(rates []point, unit string) {
	kept := curve(s.Saved.Trials, func(r *results.Result) (float64, bool) {
		if fault(r) != "" {
			return 0, true
		}
		return 1, true
	})
	switch i := slices.IndexFunc(kept, func(p point) bool { return p.y < 0.5 }); i {
	case -1:
		s.find("knee", 0, "no knee up to qps %s: every rate was sustained", number(kept[len(kept)-1].x))
	case 0:
		s.find("knee", 0, "the knee is below qps %s, which was not sustained", number(kept[0].x))
	default:
		s.find("knee", kept[i-1].x, "knee at qps %s, the last rate sustained; qps %s was not, and gave %s %s a second",
			number(kept[i-1].x), number(kept[i].x), human.Rate(rates[i].y), unit)
	}
}

// gainKnee finds the smallest window, or the fewest workers, that come near the best rate.
func (s *Study) gainKnee(rates []point, best point, unit string) {
	vary := s.Saved.Vary
	i := slices.IndexFunc(rates, func(p point) bool { return p.y >= nearBest*best.y })
	gain := fmt.Sprintf("%s %s a second, and larger values gain %.0f%% at most", human.Rate(rates[i].y), unit, math.Ceil(100*(best.y/rates[i].y-1)))
	switch i {
	case len(rates) - 1:
		s.find("knee", 0, "no knee up to %s %s: the rate is still rising, at %s %s a second", vary, number(best.x), human.Rate(best.y), unit)
	case 0:
		s.find("knee", 0, "the knee is at or below %s %s, the least tried: %s", vary, number(rates[i].x), gain)
	default:
		s.find("knee", rates[i].x, "knee at %s %s: %s", vary, number(rates[i].x), gain)
	}
}

// sizeKnee finds the largest fabric on which the rate is near the best.
func (s *Study) sizeKnee(rates []point, best point, unit string) {
	last := rates[len(rates)-1]
	for i, p := range slices.Backward(rates) {
		switch {
		case p.y < nearBest*best.y:
			continue
		case i == len(rates)-1:
			s.find("knee", 0, "no knee up to %s ports: the rate holds, at %s %s a second", number(p.x), human.Rate(p.y), unit)
		case i == 0:
			s.find("knee", 0, "the knee is at or below %s ports, the fewest tried: the rate falls from %s %s a second to %s at %s",
				number(p.x), human.Rate(p.y), unit, human.Rate(last.y), number(last.x))
		default:
			s.find("knee", p.x, "knee at %s ports: beyond them the rate falls, from %s %s a second to %s at %s",
				number(p.x), human.Rate(p.y), unit, human.Rate(last.y), number(last.x))
		}
		return
	}
}

// linearBand is how far from 1 an exponent may be, and be called linear.
const linearBand = 0.1

func (s *Study) growth() {
	what, figure := "the time until all ports are back", func(r *results.Result) (float64, bool) {
		ns, ok := allBack(r)
		return float64(ns), ok && ns > 0
	}
	if s.Saved.Trials[0].Result.Back() == nil {
		what, figure = "the time for one request for each port", func(r *results.Result) (float64, bool) {
			return float64(r.Ports.Total) / r.RatePerS, r.RatePerS > 0 && r.Ports.Total > 0
		}
	}
	times := curve(s.Saved.Trials, figure)
	if len(times) < 2 {
		s.find("no_growth_exponent", 0, "no growth exponent: %s is known for fewer than two sizes", what)
		return
	}
	k, pace := exponent(times), "about linear"
	if k > 1+linearBand {
		pace = "worse than linear"
	} else if k < 1-linearBand {
		pace = "better than linear"
	}
	s.find("growth_exponent", k, "growth exponent %.2f, %s: from %s to %s ports, %s grows as ports^%.2f",
		k, pace, number(times[0].x), number(times[len(times)-1].x), what, k)
}

// exponent returns the k of the y = c·x^k that fits best, by least squares on the logarithms.
func exponent(points []point) float64 {
	var sumX, sumY, sumXX, sumXY float64
	for _, p := range points {
		x, y := math.Log(p.x), math.Log(p.y)
		sumX, sumY, sumXX, sumXY = sumX+x, sumY+y, sumXX+x*x, sumXY+x*y
	}
	n := float64(len(points))
	return (n*sumXY - sumX*sumY) / (n*sumXX - sumX*sumX)
}

func allBack(r *results.Result) (ns int64, ok bool) {
	if back := r.Back(); back != nil {
		return back.Until(100)
	}
	return 0, false
}

func number(v float64) string {
	if v == math.Trunc(v) {
		return human.Count(int64(v))
	}
	return strconv.FormatFloat(v, 'f', -1, 64)
}
