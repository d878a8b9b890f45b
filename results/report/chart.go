package report

import (
	"bytes"
	"fmt"
	"html/template"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// palette stays distinct for readers who are colour-blind.
var palette = []color.RGBA{
	{0x00, 0x72, 0xb2, 0xff}, {0xd5, 0x5e, 0x00, 0xff}, {0x00, 0x9e, 0x73, 0xff}, {0xcc, 0x79, 0xa7, 0xff},
	{0xe6, 0x9f, 0x00, 0xff}, {0x56, 0xb4, 0xe9, 0xff}, {0x5b, 0x3a, 0x9b, 0xff}, {0x33, 0x33, 0x33, 0xff},
}

var (
	alarm = color.RGBA{0xc0, 0x28, 0x1c, 0xff}
	ink   = color.Gray{Y: 0x55}
	faint = color.Gray{Y: 0xd8}
)

var sans = font.Font{Typeface: "Liberation", Variant: "Sans", Size: 9.5}

// style is how a line looks. Its zero value is a solid line in the first colour.
type style struct {
	// Color indexes the palette, round and round; guide is grey.
	Color  int
	Dashed bool
}

const guide = -1

func (s style) rgba() color.RGBA {
	if s.Color == guide {
		return color.RGBA{0x99, 0x99, 0x99, 0xff}
	}
	return palette[s.Color%len(palette)]
}

// Hex returns the colour for the page's legend.
func (s style) Hex() string {
	c := s.rgba()
	return fmt.Sprintf("#%02x%02x%02x", c.R, c.G, c.B)
}

// line is one curve of a chart. One without a name stays out of the legend.
type line struct {
	Name string
	style
	// pieces are drawn apart, with gaps between them.
	pieces []plotter.XYs
	// dots are drawn as single points, and alarms as trials that failed.
	dots, alarms plotter.XYs
}

// chart is a figure of the page. The template writes its title and its legend.
type chart struct {
	Title, Caption string
	x, y           axis
	lines          []line
	events         events
}

// Legend returns the lines that have names, if there is a choice of lines.
func (c chart) Legend() []line {
	named := slices.DeleteFunc(slices.Clone(c.lines), func(l line) bool { return l.Name == "" })
	if len(named) < 2 {
		return nil
	}
	return named
}

func (c chart) empty() bool {
	return !slices.ContainsFunc(c.lines, func(l line) bool {
		return len(slices.Concat(l.pieces...))+len(l.dots)+len(l.alarms) > 0
	})
}

// SVG draws the chart.
func (c chart) SVG() (template.HTML, error) {
	p := plot.New()
	p.BackgroundColor = nil
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = faint, faint
	p.Add(grid)
	for _, l := range c.lines {
		stroke := draw.LineStyle{Color: l.rgba(), Width: 1.5}
		if l.Dashed {
			stroke.Width, stroke.Dashes = 1, []vg.Length{3, 2.5}
		}
		for _, piece := range l.pieces {
			p.Add(&plotter.Line{XYs: c.drawable(piece), LineStyle: stroke})
		}
		p.Add(&plotter.Scatter{XYs: c.drawable(l.dots),
			GlyphStyle: draw.GlyphStyle{Color: l.rgba(), Radius: 2.5, Shape: draw.CircleGlyph{}}},
			&plotter.Scatter{XYs: c.drawable(l.alarms),
				GlyphStyle: draw.GlyphStyle{Color: alarm, Radius: 4, Shape: draw.PyramidGlyph{}}})
	}
	p.Add(c.events)
	c.x.fit(&p.X)
	y := c.y
	y.format = func(v float64) string { return c.y.format(v) + "\u00a0" } // room for a reader whose font is wider
	y.fit(&p.Y)
	for _, a := range []*plot.Axis{&p.X, &p.Y} {
		a.Label.TextStyle.Font, a.Label.TextStyle.Color, a.Label.Padding = sans, ink, 5
		a.Tick.Label.Font, a.Tick.Label.Color = sans, ink
		a.Color, a.Tick.Color, a.Tick.Length, a.Padding = faint, faint, 4, 0
	}
	canvas := vgsvg.New(420, 215)
	p.Draw(draw.Crop(draw.New(canvas), 2, -10, 2, -10))
	var svg bytes.Buffer
	if _, err := canvas.WriteTo(&svg); err != nil {
		return "", err
	}
	_, inline, _ := bytes.Cut(svg.Bytes(), []byte("<svg"))
	return template.HTML("<svg" + string(inline)), nil
}

// drawable leaves out the points that the axes have no place for.
func (c chart) drawable(points plotter.XYs) plotter.XYs {
	return slices.DeleteFunc(slices.Clone(points), func(p plotter.XY) bool {
		return c.x.log && p.X <= 0 || c.y.log && p.Y <= 0 || math.IsNaN(p.X+p.Y) || math.IsInf(p.X+p.Y, 0)
	})
}
