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

func (h Heat) render(newCanvas func(w, h vg.Length) vg.CanvasWriterTo) []byte {
	const side = 260
	across := max(4, int(math.Ceil(math.Sqrt(float64(len(h.Titles))))))
	tiles := draw.Tiles{Cols: min(across, len(h.Titles)), Rows: (len(h.Titles) + across - 1) / across, PadX: padding, PadY: padding}
	largest := cmp.Or(floats.Norm(h.Values, math.Inf(1)), 1)
	var ticks plot.ConstantTicks
	for k := 1; k <= h.Size; k += (h.Size + 7) / 8 {
		ticks = append(ticks, plot.Tick{Value: float64(k), Label: strconv.Itoa(k)})
	}
	return onWhite(newCanvas(vg.Length(side*tiles.Cols), vg.Length((side+20)*tiles.Rows)), func(canvas draw.Canvas) {
		for k, title := range h.Titles {
			p := plot.New()
			p.Title.Text, p.X.Label.Text = printable(fmt.Sprintf("%.40s", title)), fmt.Sprintf("blue is %.2g, and red %.2g", -largest, largest)
			setFont(10, &p.Title.TextStyle)
			setFont(8, &p.X.Tick.Label, &p.Y.Tick.Label, &p.X.Label.TextStyle)
			p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = 0.5, float64(h.Size)+0.5, 0.5, float64(h.Size)+0.5
			p.X.Tick.Marker, p.Y.Tick.Marker, p.Y.Scale = ticks, ticks, plot.InvertedScale{Normalizer: plot.LinearScale{}}
			p.Add(shades{h.Values[k*h.Size*h.Size:][:h.Size*h.Size], h.Size, largest})
			p.Draw(tiles.At(canvas, k%across, k/across))
		}
	})
}

type shades struct {
	values  []float64
	size    int
	largest float64
}

// Plot implements plot.Plotter.
func (s shades) Plot(canvas draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&canvas)
	for k, v := range s.values {
		u, w, share := float64(k%s.size)+0.5, float64(k/s.size)+0.5, math.Abs(v)/s.largest
		shade := color.RGBA{uint8(255 - 77*share), uint8(255 - 200*share), uint8(255 - 220*share), 255}
		if v < 0 {
			shade = color.RGBA{uint8(255 - 255*share), uint8(255 - 141*share), uint8(255 - 77*share), 255}
		}
		canvas.FillPolygon(shade, []vg.Point{{X: x(u), Y: y(w)}, {X: x(u + 1), Y: y(w)}, {X: x(u + 1), Y: y(w + 1)}, {X: x(u), Y: y(w + 1)}})
	}
}
