package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"gonum.org/v1/plot/plotter"

	"ibstress/internal/human"
	"ibstress/results"
)

// study is a sweep or a capacity search, with its trials made ready to show.
type study struct {
	*results.Study
	name   string
	color  int
	trials []run
	values []float64 // each once, rising
}

func newStudy(name string, s *results.Study) (study, error) {
	st := study{Study: s, name: name}
	for i := range s.Trials {
		trial := &s.Trials[i]
		r, err := newRun(s.Vary+" "+asValue(trial.Value), &trial.Result)
		if err != nil {
			return st, fmt.Errorf("trial %d: %w", i+1, err)
		}
		r.fault = trial.Fault
		st.trials, st.values = append(st.trials, r), append(st.values, trial.Value)
	}
	slices.Sort(st.values)
	st.values = slices.Compact(st.values)
	return st, nil
}

func asValue(v float64) string {
	if v == float64(int64(v)) {
		return human.Count(int64(v))
	}
	return strconv.FormatFloat(v, 'g', 6, 64)
}

func (s study) verdict() verdict {
	v := verdict{Name: s.name, Good: !s.Partial && len(s.trials) > 0, Simulated: s.Simulated}
	bad := 0
	for _, r := range s.trials {
		if v.Note = r.TargetNote; !r.Verdict().Good {
			bad++
		}
		if caveats := r.Caveats(); len(caveats) > 0 && len(v.Cautions) == 0 {
			v.Cautions = []string{"At " + r.Name + ", " + caveats[0]}
		}
	}
	outcome := human.Plural(len(s.trials), "trial")
	found := slices.IndexFunc(s.Findings, func(f results.Finding) bool { return f.Name == "capacity" && f.Value > 0 })
	switch {
	case found >= 0 && len(s.trials) > 0: // a search must overshoot, so trials that fail are no fault
		outcome = fmt.Sprintf("%s %s/s, found in %s", human.Rate(s.Findings[found].Value), s.trials[0].Unit(), outcome)
	case bad == 0 && len(s.trials) > 0:
		outcome += ", all done"
	case bad > 0:
		outcome += fmt.Sprintf(", of which %d did not pass", bad)
		v.Good = false
	}
	if s.Partial {
		outcome = "partial, cut short after " + outcome
	}
	v.Text = fmt.Sprintf("%s of %s on %s: %s", s.Study.Study, s.Profile, s.Target, outcome)
	for _, f := range s.Findings {
		v.Facts, v.Good = append(v.Facts, f.Text), v.Good && f.Name != "missed_limit"
	}
	return v
}

// repeats returns the trials of one value.
func (s study) repeats(value float64) []run {
	var runs []run
	for i, r := range s.trials {
		if s.Trials[i].Value == value {
			runs = append(runs, r)
		}
	}
	return runs
}

// typical returns the trial with the median rate of each value, for as many values as there are colours.
func (s study) typical() []run {
	var runs []run
	n := min(len(s.values), len(palette))
	for i := range n {
		repeats := s.repeats(s.values[i*(len(s.values)-1)/max(n-1, 1)])
		slices.SortFunc(repeats, func(a, b run) int { return cmp.Compare(a.RatePerS, b.RatePerS) })
		r := repeats[len(repeats)/2]
		r.Color = i
		runs = append(runs, r)
	}
	return runs
}

// figure is one number of a run, if the run has it.
type figure func(run) (float64, bool)

// curve has a mark for each trial, and a line through the medians.
func (s study) curve(of figure) line {
	l := line{Name: s.name, style: style{Color: s.color}, pieces: make([]plotter.XYs, 1)}
	for _, x := range s.values {
		var ys []float64
		for _, r := range s.repeats(x) {
			y, ok := of(r)
			if !ok {
				continue
			}
			if ys = append(ys, y); r.Verdict().Good {
				l.dots = append(l.dots, plotter.XY{X: x, Y: y})
			} else {
				l.alarms = append(l.alarms, plotter.XY{X: x, Y: y})
			}
		}
		if slices.Sort(ys); len(ys) > 0 {
			l.pieces[0] = append(l.pieces[0], plotter.XY{X: x, Y: (ys[len(ys)/2] + ys[(len(ys)-1)/2]) / 2})
		}
	}
	return l
}

// proportional is the line that a curve would follow if it grew in step with X from its first point.
func proportional(curve plotter.XYs) line {
	if len(curve) < 2 {
		return line{}
	}
	first, last := curve[0], curve[len(curve)-1]
	return line{style: style{Color: guide, Dashed: true}, pieces: []plotter.XYs{{first, {X: last.X, Y: first.Y * last.X / first.X}}}}
}

// studyCharts draws studies that vary the same setting.
func studyCharts(studies []study) []chart {
	vary, x := studies[0].Vary, varyAxis(studies)
	draw := func(title, caption string, y axis, of figure) chart {
		c := chart{Title: title + ", by " + vary, Caption: caption, x: x, y: y}
		for _, s := range studies {
			c.lines = append(c.lines, s.curve(of))
			if len(c.lines[len(c.lines)-1].alarms) > 0 {
				c.Caption = caption + " ▲ did not pass."
			}
		}
		return c
	}
	timeAxis := axis{format: asTime, log: x.log}
	back := draw("Time until all ports were back", "A dot for each trial, and a line through the medians.", timeAxis, func(r run) (float64, bool) {
		ns, ok := r.allBack()
		return float64(ns), ok
	})
	rate := draw("Rate", "Operations that succeeded, a second.", axis{format: asNumber}, func(r run) (float64, bool) { return r.RatePerS, true })
	latency := draw("Latency", "p99, and dashed p50.", latencyAxis, func(r run) (float64, bool) { return float64(r.LatencyNS.P99), r.LatencyNS.P99 > 0 })
	for _, s := range studies {
		p50 := dashed(s.curve(func(r run) (float64, bool) { return float64(r.LatencyNS.P50), r.LatencyNS.P50 > 0 }))
		if p50.alarms = nil; len(s.values) > 1 { // its dots would mingle with those of p99
			p50.dots = nil
		}
		latency.lines = append(latency.lines, p50)
	}
	cpu := draw("SM CPU time", "In the measured phases.", timeAxis, func(r run) (float64, bool) { return float64(cmp.Or(r.SM, &results.SMUsage{}).CPUNS), r.SM != nil })
	memory := draw("SM memory", "Its largest resident size.", axis{format: asBytes}, func(r run) (float64, bool) { return float64(cmp.Or(r.SM, &results.SMUsage{}).PeakRSS), r.SM != nil })
	timeouts := draw("Timeouts", "The share of attempts that timed out.", axis{format: human.Percent, atLeast: 0.01}, func(r run) (float64, bool) { return r.totals.TimeoutShare(), true })
	switch vary {
	case "ports":
		back.Caption = "The grey line grows in step with the ports; a steeper curve is worse than linear."
		back.lines = append(back.lines, proportional(back.lines[0].pieces[0]))
	case "qps":
		rate.Caption += " Grey is the plan."
		var asked plotter.XYs
		for _, v := range studies[0].values {
			asked = append(asked, plotter.XY{X: v, Y: v})
		}
		rate.lines = append(rate.lines, line{style: style{Color: guide, Dashed: true}, pieces: []plotter.XYs{asked}})
	}
	return slices.DeleteFunc([]chart{back, rate, latency, cpu, memory, timeouts}, chart.empty)
}

// varyAxis is logarithmic where the values span a wide range, and marks the values themselves if they are few.
func varyAxis(studies []study) axis {
	var values []float64
	for _, s := range studies {
		values = append(values, s.values...)
	}
	slices.Sort(values)
	values = slices.Compact(values)
	x := axis{label: studies[0].Vary, format: asValue}
	if len(values) > 1 && studies[0].Vary != "qps" {
		x.log = values[0] > 0 && values[len(values)-1] >= 4*values[0]
		if x.tight = x.log; len(values) <= 8 {
			x.ticks = values
		}
	}
	return x
}
