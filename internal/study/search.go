package study

import (
	"math"
	"slices"
)

// Search says where to look for the highest rate, or the largest fabric, that passes.
type Search struct {
	// Vary is QPS or Ports.
	Vary string
	// Start is the first value to try, and Min and Max bound them all. For ports, a bound of 0 is left to the search.
	Start, Min, Max float64
	// Precision is how near a passing and a failing value must come, as a share of the first.
	Precision float64
}

// bracket is what a search knows: the highest rate that passed, and the lowest
// above it that failed. Each is 0 if there is none.
type bracket struct{ passed, failed float64 }

// run doubles the rate until it fails, or quarters it until it passes, and then
// halves the gap. A hiccup of the machine can fail a trial but cannot pass one,
// so the rate that would end the search has to fail twice.
func (s Search) run(passes func(rate float64) (bool, error)) (bracket, error) {
	var b bracket
	var failures []float64 // each at or below the one before, and all above b.passed
	for rate := s.Start; ; {
		ok, err := passes(rate)
		if err != nil {
			return b, err
		}
		if ok {
			b.passed, failures = rate, slices.DeleteFunc(failures, func(f float64) bool { return f <= rate })
		} else {
			failures = append(failures, rate)
		}
		n := len(failures)
		if b.failed = 0; n > 0 {
			b.failed = failures[n-1]
		}
		switch middle := s.round(math.Sqrt(b.passed * b.failed)); {
		case n == 0 && rate >= s.Max:
			return b, nil
		case n == 0:
			rate = min(2*rate, s.Max)
		case b.passed == 0 && b.failed > s.Min:
			rate = max(s.round(b.failed/4), s.Min)
		case b.failed > b.passed*(1+s.Precision) && middle > b.passed && middle < b.failed:
			rate = middle
		case n > 1 && failures[n-2] == b.failed:
			return b, nil
		default:
			rate = b.failed
		}
	}
}

func (s Search) round(value float64) float64 {
	if s.Vary == Ports {
		return math.Round(round(value))
	}
	return round(value)
}

// round keeps three digits of a rate.
func round(rate float64) float64 {
	if rate == 0 {
		return 0
	}
	digits := int(math.Floor(math.Log10(rate))) - 2
	if digits < 0 {
		return math.Round(rate*math.Pow10(-digits)) / math.Pow10(-digits)
	}
	return math.Round(rate/math.Pow10(digits)) * math.Pow10(digits)
}
