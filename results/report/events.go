package report

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"ibstress/results"
)

// event is an upright line across a chart over time.
type event struct {
	name string
	at   float64
	style
}

type events []event

func eventsOf(r *results.Result, origin time.Time, s style) (all events) {
	for _, e := range r.Events {
		all = append(all, event{e.Words(), float64(e.Time.Sub(origin)), s})
	}
	return all
}

func (all events) in(s style) events {
	all = slices.Clone(all)
	for i := range all {
		all[i].style = s
	}
	return all
}

// since moves the origin.
func (all events) since(origin float64) events {
	all = slices.Clone(all)
	for i := range all {
		all[i].at -= origin
	}
	return all
}

// names returns the name of each kind of event once, in the order of time.
func (all events) names() (names []string) {
	for _, e := range all.inOrder() {
		if !slices.Contains(names, e.name) {
			names = append(names, e.name)
		}
	}
	return names
}

func (all events) inOrder() events {
	return slices.SortedStableFunc(slices.Values(all), func(a, b event) int { return cmp.Compare(a.at, b.at) })
}

// Events returns the key to the numbers above a chart.
func (c chart) Events() (key []string) {
	for i, name := range c.events.names() {
		key = append(key, strconv.Itoa(i+1)+": "+name)
	}
	return key
}

// Plot draws the events that fall within the chart, with their numbers above it, where they
// cover no curve. A number that would cover the one before moves right, or else is left out.
func (all events) Plot(c draw.Canvas, p *plot.Plot) {
	const gap, furthest = 8, 30 // points
	x, _ := p.Transforms(&c)
	label := p.X.Tick.Label
	label.Font.Size, label.Color = 8, ink
	label.XAlign, label.YAlign = draw.XCenter, draw.YBottom
	free, names := c.Min.X, all.names()
	for _, e := range all.inOrder() {
		at := x(e.at)
		if at < c.Min.X-2 || at > c.Max.X+2 {
			continue
		}
		c.StrokeLine2(draw.LineStyle{Color: e.rgba(), Width: 0.75, Dashes: []vg.Length{1, 2}}, at, c.Min.Y, at, c.Max.Y)
		if middle := max(at, free); middle-at < furthest && middle <= c.Max.X+gap/2 {
			c.FillText(label, vg.Point{X: middle, Y: c.Max.Y + 2}, strconv.Itoa(slices.Index(names, e.name)+1))
			free = middle + gap
		}
	}
}
