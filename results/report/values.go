package report

import (
	"cmp"
	"maps"
	"slices"

	"gonum.org/v1/plot/plotter"

	"ibstress/internal/human"
	"ibstress/results"
)

// curve is the trials of a study that differ in its last setting alone.
type curve struct {
	*results.Study
	name    string
	color   int
	repeats map[float64][]run
	labels  map[float64]string
}

func (c curve) values() []float64 { return slices.Sorted(maps.Keys(c.repeats)) }

// labelled reports whether the values are names, with nothing between them.
func (c curve) labelled() bool { return c.Trials[0].Label != "" }

// figure is one number of a run, if the run has it.
type figure func(run) (float64, bool)

// lines has a mark for each trial, and a line through the medians. Named values each
// get a level at their median, with the trials side by side in the order that they ran.
func (c curve) lines(of figure) []line {
	lines := []line{{Name: c.name, style: style{Color: c.color}, pieces: make([]plotter.XYs, 1)}}
	for i, x := range c.values() {
		if c.labelled() && c.Series == "" {
			lines = append(lines, line{style: style{Color: i}})
		}
		l, repeats := &lines[len(lines)-1], c.repeats[x]
		var ys []float64
		for j, r := range repeats {
			y, ok := of(r)
			if !ok {
				continue
			}
			mark := plotter.XY{X: x, Y: y}
			if c.labelled() {
				mark.X += 0.5 * ((float64(j)+0.5)/float64(len(repeats)) - 0.5)
			}
			ys = append(ys, y)
			if r.Verdict().Good {
				l.dots = append(l.dots, mark)
			} else {
				l.alarms = append(l.alarms, mark)
			}
		}
		switch {
		case len(ys) == 0:
		case c.labelled():
			l.pieces = append(l.pieces,
				plotter.XYs{{X: x - 0.3, Y: results.Median(ys)}, {X: x + 0.3, Y: results.Median(ys)}})
		default:
			l.pieces[0] = append(l.pieces[0], plotter.XY{X: x, Y: results.Median(ys)})
		}
	}
	return lines
}

// proportional is the line that a curve would follow if it grew in step with X from its first point.
func proportional(curve plotter.XYs) line {
	if len(curve) < 2 {
		return line{}
	}
	first, last := curve[0], curve[len(curve)-1]
	return line{style: style{Color: guide, Dashed: true},
		pieces: []plotter.XYs{{first, {X: last.X, Y: first.Y * last.X / first.X}}}}
}

// studyCharts draws curves over the same setting.
func studyCharts(curves []curve) []chart {
	vary, x := curves[0].Vary, varyAxis(curves)
	some := func(is func(*results.Trial) bool) bool {
		return slices.ContainsFunc(curves, func(c curve) bool {
			return slices.ContainsFunc(c.Trials, func(t results.Trial) bool { return is(&t) })
		})
	}
	draw := func(title, caption string, y axis, of figure) chart {
		c := chart{Title: title + ", by " + vary, Caption: caption, x: x, y: y}
		for _, s := range curves {
			c.lines = append(c.lines, s.lines(of)...)
		}
		if slices.ContainsFunc(c.lines, func(l line) bool { return len(l.alarms) > 0 }) {
			c.Caption += " ▲ did not pass."
		}
		return c
	}
	timeAxis := axis{format: asTime, log: x.log}
	back := draw("Time until all ports were back", "A dot for each trial, and a line through the medians.", timeAxis,
		func(r run) (float64, bool) {
			ns, ok := r.AllBack()
			return float64(ns), ok
		})
	rate := draw("Rate", "Operations that succeeded, a second.", axis{format: asNumber},
		func(r run) (float64, bool) { return r.RatePerS, true })
	latency := draw("Latency", "p99, and dashed p50.", latencyAxis, func(r run) (float64, bool) {
		return float64(r.LatencyNS.P99), r.LatencyNS.P99 > 0
	})
	for _, s := range curves {
		for _, p50 := range s.lines(func(r run) (float64, bool) {
			return float64(r.LatencyNS.P50),
				r.LatencyNS.P50 > 0
		}) {
			p50.alarms = nil
			if len(s.repeats) > 1 { // its dots would mingle with those of p99
				p50.dots = nil
			}
			latency.lines = append(latency.lines, dashed(p50))
		}
	}
	cpu := draw("SM CPU time", "In the measured phases.", timeAxis, func(r run) (float64, bool) {
		return float64(cmp.Or(r.SM, &results.SMUsage{}).CPUNS), r.SM != nil
	})
	memory := draw("SM memory", "Its largest resident size.", axis{format: asBytes}, func(r run) (float64, bool) {
		return float64(cmp.Or(r.SM, &results.SMUsage{}).PeakRSS), r.SM != nil
	})
	timeouts := draw("Timeouts", "The share of attempts that timed out.", axis{format: human.Percent, atLeast: 0.01},
		func(r run) (float64, bool) { return r.totals.TimeoutShare(), true })
	charts := []*chart{&back, &rate}
	switch {
	case curves[0].labelled():
	case vary == "ports":
		back.Caption = "The grey line grows in step with the ports; a steeper curve is worse than linear."
		back.lines = append(back.lines, proportional(back.lines[0].pieces[0]))
		for _, c := range curves {
			charts = append(charts, new(costChart(c, x, len(curves) > 1)))
		}
	case vary == "qps":
		rate.Caption += " Grey is the plan."
		var asked plotter.XYs
		for _, v := range curves[0].values() {
			asked = append(asked, plotter.XY{X: v, Y: v})
		}
		rate.lines = append(rate.lines, line{style: style{Color: guide, Dashed: true}, pieces: []plotter.XYs{asked}})
	}
	if some(func(t *results.Trial) bool { return t.Result.LimitedBy != "" }) {
		rate.Caption += " Some are not the SM's: see the trials."
	}
	if some(func(t *results.Trial) bool { return t.Result.OwnQueue }) {
		latency.Caption += " Under an adaptive window this is our own queue."
	}
	var shown []chart
	for _, c := range append(charts, &latency, &cpu, &memory, &timeouts) {
		if !c.empty() {
			shown = append(shown, *c)
		}
	}
	return shown
}

// labelRoom is about how many letters fit along an axis.
const labelRoom = 64

// varyAxis is logarithmic where the values span a wide range, and marks the values themselves if they are few.
func varyAxis(curves []curve) axis {
	labels := map[float64]string{}
	for _, c := range curves {
		maps.Copy(labels, c.labels)
	}
	values := slices.Sorted(maps.Keys(labels))
	x := axis{label: curves[0].Vary, format: human.Number}
	switch {
	case curves[0].labelled():
		x.slots, x.ticks, x.format = len(values), values, func(v float64) string {
			return shorten(labels[v], labelRoom/len(values))
		}
	case len(values) > 1 && curves[0].Vary != "qps":
		x.log = values[0] > 0 && values[len(values)-1] >= 4*values[0]
		x.tight = x.log
		if len(values) <= 8 && curves[0].Study.Study == "sweep" { // a search's lie too close
			x.ticks = values
		}
	}
	return x
}

// shorten keeps the end of a name, which is where paths differ.
func shorten(name string, letters int) string {
	if all := []rune(name); len(all) > max(letters, 2) {
		return "…" + string(all[len(all)-max(letters, 2)+1:])
	}
	return name
}
