package report

import (
	"cmp"
	"math"
	"slices"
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
		all = append(all, event{e.String(), float64(e.Time.Sub(origin)), s})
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

// Plot draws the events that fall within the chart. A name that would cover the one before moves
// right, or else is left out.
func (all events) Plot(c draw.Canvas, p *plot.Plot) {
	const gap, furthest = 10, 30 // points
	x, _ := p.Transforms(&c)
	label := p.X.Tick.Label
	label.Font.Size, label.Rotation, label.XAlign, label.YAlign = 8, math.Pi/2, draw.XRight, draw.YTop
	free := c.Min.X
	for _, e := range slices.SortedStableFunc(slices.Values(all),
		func(a, b event) int { return cmp.Compare(a.at, b.at) }) {
		at := x(e.at)
		if at < c.Min.X-2 || at > c.Max.X+2 {
			continue
		}
		c.StrokeLine2(draw.LineStyle{Color: e.rgba(), Width: 0.75, Dashes: []vg.Length{1, 2}}, at, c.Min.Y, at, c.Max.Y)
		label.Color = e.rgba()
		if e.Color == guide {
			label.Color = ink
		}
		if left := max(min(at+1, c.Max.X-gap/2), free); left-at < furthest && left <= c.Max.X {
			c.FillText(label, vg.Point{X: left, Y: c.Max.Y - 2}, shorten(e.name, 30))
			free = left + gap
		}
	}
}
