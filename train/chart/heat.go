package chart

import (
	"cmp"
	"fmt"
	"image/color"
	"math"
	"strconv"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// A Heat draws square matrices side by side, on one scale from blue for negative entries to red for positive ones.
type Heat struct {
	Titles []string // one for each matrix
	Size   int
	Values []float64 // row by row, and one matrix after another
}

// SVG draws the matrices as an SVG image.
func (h Heat) SVG() string { return inline(h.render(newSVG)) }

// PNG draws the matrices as a PNG image.
func (h Heat) PNG() []byte { return h.render(newPNG) }

func (h Heat) render(newCanvas canvasMaker) []byte {
	const side, titleHeight = 260, 20 // in points

	n := len(h.Titles)
	across := max(4, int(math.Ceil(math.Sqrt(float64(n)))))
	tiles := draw.Tiles{Cols: min(across, n), Rows: (n + across - 1) / across, PadX: padding, PadY: padding}
	largest := cmp.Or(floats.Norm(h.Values, math.Inf(1)), 1)

	image := newCanvas(vg.Length(side*tiles.Cols), vg.Length((side+titleHeight)*tiles.Rows))
	return onWhite(image, func(canvas draw.Canvas) {
		for k := range n {
			h.plot(k, largest).Draw(tiles.At(withinMargin(canvas), k%across, k/across))
		}
	})
}

// plot has matrix k, in which an entry of the size largest would have the full colour.
func (h Heat) plot(k int, largest float64) *plot.Plot {
	const mostTicks = 8

	p := plot.New()
	p.Title.Text = printable(fmt.Sprintf("%.40s", h.Titles[k]))
	p.X.Label.Text = fmt.Sprintf("blue is %.2g, and red %.2g", -largest, largest)
	setFont(10, &p.Title.TextStyle)
	setFont(8, &p.X.Tick.Label, &p.Y.Tick.Label, &p.X.Label.TextStyle)

	var marks plot.ConstantTicks
	for i := 1; i <= h.Size; i += (h.Size + mostTicks - 1) / mostTicks {
		marks = append(marks, plot.Tick{Value: float64(i), Label: strconv.Itoa(i)})
	}
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Min, axis.Max = 0.5, float64(h.Size)+0.5
		axis.Tick.Marker = marks
	}
	p.Y.Scale = plot.InvertedScale{Normalizer: plot.LinearScale{}}

	p.Add(shades{values: h.Values[k*h.Size*h.Size:][:h.Size*h.Size], size: h.Size, largest: largest})
	return p
}

type shades struct {
	values  []float64
	size    int
	largest float64
}

// Plot implements plot.Plotter.
func (s shades) Plot(canvas draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&canvas)
	at := func(column, row float64) vg.Point { return vg.Point{X: x(column), Y: y(row)} }

	for k, value := range s.values {
		share := math.Abs(value) / s.largest
		shade := color.RGBA{uint8(255 - 77*share), uint8(255 - 200*share), uint8(255 - 220*share), 255}
		if value < 0 {
			shade = color.RGBA{uint8(255 - 255*share), uint8(255 - 141*share), uint8(255 - 77*share), 255}
		}

		u, v := float64(k%s.size)+0.5, float64(k/s.size)+0.5
		canvas.FillPolygon(shade, []vg.Point{at(u, v), at(u+1, v), at(u+1, v+1), at(u, v+1)})
	}
}
