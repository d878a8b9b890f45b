package report

import (
	"math"
	"strconv"
	"strings"

	"gonum.org/v1/plot"

	"ibstress/internal/human"
)

// axis is a scale with round ticks. A linear one starts at 0.
type axis struct {
	label string
	log   bool
	// format writes a tick's value.
	format func(float64) string
	// ticks, if set, are the values to mark. They do not widen the scale.
	ticks []float64
	// tight ends the scale with the data, not at the next tick.
	tight bool
	// slots, if not 0, makes the scale hold so many things side by side, at 1, 2 and so on.
	slots int
	// atLeast is the lowest that the scale may end.
	atLeast float64
}

// fit sets up a plot's axis, whose range is that of its data.
func (a axis) fit(to *plot.Axis) {
	low, high := to.Min, max(to.Max, a.atLeast)
	if low > to.Max { // no data
		low, high = 1, max(a.atLeast, 1)
	}
	var values []float64
	if a.log {
		to.Scale, values = plot.LogScale{}, logTicks(low, high)
	} else {
		low, values = 0, linearTicks(high)
	}
	if !a.tight || low == high {
		low, high = values[0], values[len(values)-1]
	}
	if a.slots > 0 {
		low, high = 0.5, float64(a.slots)+0.5
	}
	if a.ticks != nil {
		values = a.ticks
	}
	var ticks plot.ConstantTicks
	for _, v := range values {
		if v >= low && v <= high {
			ticks = append(ticks, plot.Tick{Value: v, Label: a.format(v)})
		}
	}
	to.Min, to.Max, to.Tick.Marker, to.Label.Text = low, high, ticks, a.label
}

// linearTicks runs from 0 to at least high, in at most six steps of 1, 2 or 5 times a power of ten.
func linearTicks(high float64) []float64 {
	if high <= 0 {
		high = 1
	}
	step := math.Pow10(int(math.Floor(math.Log10(high))) - 1)
	for _, factor := range []float64{2, 5, 10, 20} {
		if high/(step*factor) <= 6 {
			step *= factor
			break
		}
	}
	ticks := []float64{0}
	for ticks[len(ticks)-1] < high {
		ticks = append(ticks, float64(len(ticks))*step)
	}
	return ticks
}

// logTicks brackets low and high with powers of ten, and with 2 and 5 times those if they are close.
func logTicks(low, high float64) []float64 {
	factors := []float64{1}
	if high/low < 100 {
		factors = []float64{1, 2, 5}
	}
	var ticks []float64
	for power := math.Floor(math.Log10(low)) - 1; ; power++ {
		for _, factor := range factors {
			v := factor * math.Pow(10, power)
			if v <= low {
				ticks = ticks[:0]
			}
			ticks = append(ticks, v)
			if v >= high && len(ticks) > 1 {
				return ticks
			}
		}
	}
}

// short drops a round number's idle decimals: "1.00 ms" becomes "1 ms".
func short(text string) string {
	number, unit, _ := strings.Cut(text, " ")
	if strings.Contains(number, ".") {
		number = strings.TrimSuffix(strings.TrimRight(number, "0"), ".")
	}
	return strings.TrimSpace(number + " " + unit)
}

func asTime(ns float64) string {
	if ns == 0 {
		return "0"
	}
	return short(human.Duration(int64(math.Round(ns))))
}

func asNumber(v float64) string { return short(human.Rate(v)) }

func asBytes(v float64) string { return short(human.Bytes(v)) }

// asPercentile names the percentile that one value in n exceeds.
func asPercentile(n float64) string {
	return "p" + short(strconv.FormatFloat(100-100/n, 'f', 7, 64))
}

var (
	elapsedAxis    = axis{label: "time since measuring began", format: asTime, tight: true}
	latencyAxis    = axis{log: true, format: asTime}
	percentileAxis = axis{label: "percentile", log: true, format: asPercentile, tight: true,
		ticks: []float64{1, 2, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}}
)
