package report

import (
	"cmp"
	"math"
	"slices"
	"time"

	"gonum.org/v1/plot/plotter"

	"ibstress/internal/human"
	"ibstress/results"
)

// track is what one colour stands for in the charts of runs: a run's headline
// loads or, if there is only one run, the loads of one name.
type track struct {
	name    string
	color   int
	latency results.Histogram
	// timelines has one for each phase, with offsets from one origin.
	timelines [][]results.Interval
	back      *results.Back
	// events have offsets from the same origin, and storm is that of the phase in which ports came back.
	events events
	storm  float64
}

func measured(r *results.Result) []results.Phase {
	return slices.DeleteFunc(slices.Clone(r.Phases), func(p results.Phase) bool { return !p.Measured })
}

// runTrack makes a track of a run's headline loads. Its time runs from origin
// or, if that is zero, from their start.
func runTrack(r run, origin time.Time) (track, error) {
	t := track{name: r.Name, color: r.Color, latency: r.totals.Latency, back: r.Back()}
	for i, p := range r.Phases {
		timeline, err := r.Timeline(&r.Phases[i])
		if err != nil {
			return t, err
		}
		for j := range timeline {
			origin = cmp.Or(origin, p.Start)
			timeline[j].OffsetNS += int64(p.Start.Sub(origin))
		}
		t.timelines = append(t.timelines, timeline)
	}
	if i := slices.IndexFunc(r.Phases, func(p results.Phase) bool {
		return slices.ContainsFunc(r.Headline(&p), func(l *results.Load) bool { return l.Back != nil })
	}); i >= 0 {
		t.storm = float64(r.Phases[i].Start.Sub(origin))
	}
	t.events = eventsOf(r.Result, origin, r.style)
	return t, nil
}

// loadTracks makes a track of each load's name, as if the run had held that load alone.
func loadTracks(r *results.Result) ([]track, error) {
	var tracks []track
	phases := measured(r)
	for _, p := range phases {
		for _, l := range p.Loads {
			if slices.ContainsFunc(tracks, func(t track) bool { return t.name == l.Name }) {
				continue
			}
			alone := results.Result{Phases: slices.Clone(phases), Events: r.Events}
			for i, p := range phases {
				alone.Phases[i].Loads = slices.DeleteFunc(slices.Clone(p.Loads),
					func(x results.Load) bool { return x.Name != l.Name })
			}
			totals, err := alone.Totals()
			if err != nil {
				return nil, err
			}
			one := run{Result: &alone, Name: l.Name, totals: totals, style: style{Color: len(tracks)}}
			t, err := runTrack(one, phases[0].Start)
			if err != nil {
				return nil, err
			}
			tracks = append(tracks, t)
		}
	}
	return tracks, nil
}

// runCharts draws one run load by load, or several runs overlaid.
func runCharts(runs []run) ([]chart, error) {
	tracks, spreads, err := tracksOf(runs)
	if err != nil {
		return nil, err
	}
	percentiles := chart{Title: "Latency by percentile",
		Caption: "From the first planned send to completion. Both scales are logarithmic.", x: percentileAxis,
		y: latencyAxis}
	for _, t := range spreads {
		points, err := percentileCurve(t.latency)
		if err != nil {
			return nil, err
		}
		percentiles.lines = append(percentiles.lines, t.line(points))
	}
	back := chart{Title: "Ports rejoined over time", Caption: "The share of all ports that were back.",
		x: axis{label: "time since the storm began", format: asTime}, y: axis{format: human.Percent, atLeast: 1}}
	rate := chart{Title: "Rate over time", Caption: "Operations that succeeded, a second.", x: elapsedAxis,
		y: axis{format: asNumber}}
	latency := chart{Title: "Latency over time",
		Caption: "p99, and dashed p50, of the operations that ended in each step.", x: elapsedAxis, y: latencyAxis}
	timeouts := chart{Title: "Timeouts over time",
		Caption: "Attempts that timed out, and dashed the operations given up, a second.", x: elapsedAxis,
		y: axis{format: asNumber, atLeast: 4}}
	var happened events
	for i, t := range tracks {
		if len(runs) == 1 { // its loads share them
			t.events = t.events.in(style{Color: guide})
		}
		if i == 0 || len(runs) > 1 {
			happened = append(happened, t.events...)
		}
		points, err := backCurve(t.back)
		if err != nil {
			return nil, err
		}
		if len(points) > 0 {
			back.lines, back.events = append(back.lines, t.line(points)),
				append(back.events, t.events.since(t.storm)...)
		}
		rate.lines = append(rate.lines, t.rates(func(i results.Interval) int64 { return i.Succeeded }))
		latency.lines = append(latency.lines,
			t.latencies(func(h results.Histogram) int64 { return h.P99 }),
			dashed(t.latencies(func(h results.Histogram) int64 { return h.P50 })))
		timeouts.lines = append(timeouts.lines,
			t.rates(func(i results.Interval) int64 { return i.TimedOut }),
			dashed(t.rates(func(i results.Interval) int64 { return i.Failed })))
	}
	var offered chart
	if len(happened) > 0 ||
		slices.ContainsFunc(runs, func(r run) bool { return r.totals.Requests.TimedOut > 0 || r.IsStorm() }) {
		offered = offeredChart(tracks)
	}
	offered.events, rate.events, latency.events, timeouts.events = happened, happened, happened, happened
	charts := []chart{percentiles, back, offered, rate, latency, timeouts}
	if len(runs) > 0 && runs[0].IsStorm() { // its answer is when the ports were back
		charts = append(charts[1:], percentiles)
	}
	return slices.DeleteFunc(charts, chart.empty), nil
}

// offeredChart draws the requests that were sent against the replies that came in time.
func offeredChart(tracks []track) chart {
	c := chart{Title: "Requests offered and answered",
		Caption: "Requests sent, repeats too, and dashed the answers in time, a second.", x: elapsedAxis,
		y: axis{format: asNumber}}
	for _, t := range tracks {
		sent := t.rates(func(i results.Interval) int64 { return i.Sent })
		// older results count only successes
		answered := t.rates(func(i results.Interval) int64 { return max(i.Answered, i.Succeeded) })
		if len(tracks) > 1 {
			c.lines = append(c.lines, sent, dashed(answered))
			continue
		}
		late := t.rates(func(i results.Interval) int64 { return i.Late })
		sent.Name, answered.Name, answered.Color, late.Name, late.Color = "offered", "answered in time", 2,
			"answered too late", 1
		c.Caption, c.lines = "Requests a second, repeats too. The gap between the lines is work in vain.",
			[]line{late, sent, answered}
	}
	return c
}

// tracksOf returns the tracks to draw over time, and those to draw by
// percentile. They differ for a single load, whose operations are told apart.
func tracksOf(runs []run) (tracks, spreads []track, err error) {
	if len(runs) != 1 {
		for _, r := range runs {
			t, err := runTrack(r, time.Time{})
			if err != nil {
				return nil, nil, err
			}
			tracks = append(tracks, t)
		}
		return tracks, tracks, nil
	}
	tracks, err = loadTracks(runs[0].Result)
	phases := measured(runs[0].Result)
	if len(phases) != 1 || len(phases[0].Loads) != 1 {
		return tracks, tracks, err
	}
	for _, op := range phases[0].Loads[0].Ops {
		if op.Latency.Count > 0 {
			spreads = append(spreads, track{name: op.Words(), color: len(spreads), latency: op.Latency})
		}
	}
	return tracks, spreads, err
}

func (t track) line(pieces ...plotter.XYs) line {
	return line{Name: t.name, style: style{Color: t.color}, pieces: pieces}
}

func dashed(l line) line {
	l.Name, l.Dashed = "", true
	return l
}

// rates draws a count a second, as a step for each interval.
func (t track) rates(count func(results.Interval) int64) line {
	var pieces []plotter.XYs
	for _, timeline := range t.timelines {
		var points plotter.XYs
		for i := 0; i < len(timeline); i++ {
			step, n := timeline[i], count(timeline[i])
			if last := timeline[len(timeline)-1]; i == len(timeline)-2 && last.LengthNS < step.LengthNS/2 {
				// A sliver at the end would show as a spike.
				step.LengthNS, n, i = step.LengthNS+last.LengthNS, n+count(last), i+1
			}
			points = append(points, level(step, float64(n)*1e9/float64(max(step.LengthNS, 1)))...)
		}
		pieces = append(pieces, points)
	}
	return t.line(pieces...)
}

// latencies draws a percentile of each interval, with a gap where no operation ended.
func (t track) latencies(percentile func(results.Histogram) int64) line {
	var pieces []plotter.XYs
	for _, timeline := range t.timelines {
		joined := false
		for _, step := range timeline {
			if step.Latency.Count > 0 {
				if !joined {
					pieces = append(pieces, nil)
				}
				last := &pieces[len(pieces)-1]
				*last = append(*last, level(step, float64(max(percentile(step.Latency), 1)))...)
			}
			joined = step.Latency.Count > 0
		}
	}
	return t.line(pieces...)
}

func level(step results.Interval, y float64) plotter.XYs {
	return plotter.XYs{{X: float64(step.OffsetNS), Y: y}, {X: float64(step.OffsetNS + step.LengthNS), Y: y}}
}

// curvePoints is how many points make a smooth curve.
const curvePoints = 120

// percentileCurve has at X the latency that one operation in X exceeds, and ends at the maximum.
func percentileCurve(h results.Histogram) (plotter.XYs, error) {
	r, err := h.Recording()
	if err != nil || h.Count == 0 {
		return nil, err
	}
	var points plotter.XYs
	for i := range curvePoints + 1 {
		n := math.Pow(float64(h.Count+1), float64(i)/curvePoints)
		points = append(points, plotter.XY{X: n, Y: float64(max(r.Percentile(100-100/n), 1))})
	}
	return points, nil
}

func backCurve(b *results.Back) (plotter.XYs, error) {
	if b == nil || b.Time.Count == 0 {
		return nil, nil
	}
	r, err := b.Time.Recording()
	points := plotter.XYs{{}, {X: float64(b.Time.Min)}}
	for i := 1; i <= curvePoints; i++ {
		part := float64(i) / curvePoints
		points = append(points,
			plotter.XY{X: float64(r.Percentile(100 * part)), Y: part * float64(b.Time.Count) / float64(b.Ports)})
	}
	return points, err
}
