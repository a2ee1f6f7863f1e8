// Package chart draws line plots and confusion matrices as SVG and PNG, in the form that Go notebooks display.
package chart

import (
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// A Line is a named series of points. It breaks at a point that is not finite, or not positive on a
// logarithmic axis.
type Line struct {
	Name string
	X, Y []float64
}

// A Chart is lines on one pair of axes. All its text is drawn as it is, never as markup.
type Chart struct {
	Title, XLabel, YLabel string
	LogX, LogY            bool
	Lines                 []Line
}

// SVG draws the chart as an SVG image.
func (c Chart) SVG() string { return Row{c}.SVG() }

// PNG draws the chart as a PNG image.
func (c Chart) PNG() []byte { return Row{c}.PNG() }

// A Row is charts side by side. They share a legend, and lines of one name share a style.
type Row []Chart

const panelWidth, panelHeight, padding = 320, 250, 8 // in points

// SVG draws the charts as one SVG image.
func (r Row) SVG() string { return inline(r.render(newSVG)) }

// PNG draws the charts as one PNG image.
func (r Row) PNG() []byte { return r.render(newPNG) }

func (r Row) render(newCanvas canvasMaker) []byte {
	const spareWidth = 1.2 // of the legend, since a viewer that lacks the font takes a wider one

	names := r.names()
	legend := legendOf(names)
	size := legend.Rectangle(draw.Canvas{}).Size()
	left := vg.Length(len(r))*panelWidth + padding

	image := newCanvas(left+spareWidth*size.X+padding, max(panelHeight, size.Y+4*padding))
	return onWhite(image, func(canvas draw.Canvas) {
		for i, c := range r {
			panel := draw.Crop(canvas, vg.Length(i)*panelWidth+padding, 0, padding, -padding)
			panel.Max.X = panel.Min.X + panelWidth - 2*padding
			c.plot(names).Draw(panel)
		}
		legend.Draw(draw.Crop(canvas, left, 0, 0, -3*padding))
	})
}

// names returns those of all the lines, once each. A name's place gives its style.
func (r Row) names() (names []string) {
	for _, c := range r {
		for _, l := range c.Lines {
			if !slices.Contains(names, l.Name) {
				names = append(names, l.Name)
			}
		}
	}
	return names
}

func legendOf(names []string) plot.Legend {
	legend := plot.NewLegend()
	legend.Top, legend.Left = true, true
	legend.Padding = 2
	setFont(9, &legend.TextStyle)

	for i, name := range names {
		if name != "" {
			legend.Add(printable(name), &plotter.Line{LineStyle: style(i)})
		}
	}
	return legend
}

func (c Chart) plot(names []string) *plot.Plot {
	p := plot.New()
	p.Title.Text = printable(c.Title)
	p.X.Label.Text, p.Y.Label.Text = printable(c.XLabel), printable(c.YLabel)
	p.X.Tick.Marker, p.Y.Tick.Marker = ticks(c.LogX), ticks(c.LogY)
	setFont(10, &p.Title.TextStyle, &p.X.Label.TextStyle, &p.Y.Label.TextStyle)
	setFont(8, &p.X.Tick.Label, &p.Y.Tick.Label)

	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{Y: 225}, color.Gray{Y: 225}
	p.Add(grid)

	for _, l := range c.Lines {
		s := style(slices.Index(names, l.Name))
		dot := draw.GlyphStyle{Color: s.Color, Radius: 2, Shape: draw.CircleGlyph{}}
		for _, points := range c.pieces(l) {
			if len(points) == 1 {
				p.Add(&plotter.Scatter{XYs: points, GlyphStyle: dot})
			} else {
				p.Add(&plotter.Line{XYs: points, LineStyle: s})
			}
		}
	}

	widenFlat(&p.X)
	widenFlat(&p.Y)
	return p
}

// pieces returns the unbroken parts of a line, with logarithms taken where an axis calls for them.
func (c Chart) pieces(l Line) []plotter.XYs {
	pieces := []plotter.XYs{nil}
	for i := range min(len(l.X), len(l.Y)) {
		at := plotter.XY{X: position(l.X[i], c.LogX), Y: position(l.Y[i], c.LogY)}
		if math.Abs(at.X)+math.Abs(at.Y) < 1e300 {
			pieces[len(pieces)-1] = append(pieces[len(pieces)-1], at)
		} else {
			pieces = append(pieces, nil)
		}
	}
	return slices.DeleteFunc(pieces, func(p plotter.XYs) bool { return p == nil })
}

func position(v float64, log bool) float64 {
	if log {
		return math.Log10(v)
	}
	return v
}

// widenFlat gives room to an axis whose values differ by little more than rounding, which has no ticks.
func widenFlat(a *plot.Axis) {
	if size := max(math.Abs(a.Min), math.Abs(a.Max)); a.Min <= a.Max && a.Max-a.Min <= 1e-9*size+1e-300 {
		a.Min, a.Max = a.Min-max(1, size/10), a.Max+max(1, size/10)
	}
}

// palette is Okabe and Ito's, which the colour-blind can tell apart, less its yellow.
var palette = []color.RGBA{
	{213, 94, 0, 255}, {0, 114, 178, 255}, {0, 158, 115, 255}, {230, 159, 0, 255},
	{204, 121, 167, 255}, {86, 180, 233, 255}, {0, 0, 0, 255},
}

func style(i int) draw.LineStyle {
	dashes := [][]vg.Length{nil, {5, 2}, {1, 2}}
	return draw.LineStyle{Color: palette[i%len(palette)], Width: 1.3, Dashes: dashes[i/len(palette)%len(dashes)]}
}
