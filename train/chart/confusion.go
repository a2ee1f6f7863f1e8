package chart

import (
	"bytes"
	"fmt"
	"image/color"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// A Confusion draws how often each true class, in rows, got each label. A cell is the darker for its share of its row.
type Confusion struct {
	Classes []string
	Counts  [][]int
}

// SVG draws the counts as an SVG image.
func (c Confusion) SVG() string { return inline(c.render(newSVG)) }

// PNG draws the counts as a PNG image.
func (c Confusion) PNG() []byte { return c.render(newPNG) }

func (c Confusion) render(newCanvas func(w, h vg.Length) vg.CanvasWriterTo) []byte {
	p, n := plot.New(), len(c.Classes)
	p.X.Label.Text, p.Y.Label.Text = "predicted", "true"
	setFont(10, &p.X.Label.TextStyle, &p.Y.Label.TextStyle)
	setFont(8, &p.X.Tick.Label, &p.Y.Tick.Label)
	var across, down plot.ConstantTicks
	for k, name := range c.Classes {
		if name = printable(fmt.Sprintf("%.20s", name)); len(name) > 4 {
			p.X.Tick.Label.Rotation, p.X.Tick.Label.XAlign, p.X.Tick.Label.YAlign = 0.7, draw.XRight, draw.YCenter
		}
		across, down = append(across, plot.Tick{Value: float64(k), Label: name}), append(down, plot.Tick{Value: float64(-k), Label: name})
	}
	p.X.Tick.Marker, p.Y.Tick.Marker = across, down
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = -0.5, float64(n)-0.5, 0.5-float64(n), 0.5
	p.Add(cells(c.Counts))
	side := vg.Length(min(max(260, 100+26*n), 1400))
	return onWhite(newCanvas(side, side), p.Draw)
}

// onWhite returns the bytes of an image with a margin, inside which f draws.
func onWhite(image vg.CanvasWriterTo, f func(draw.Canvas)) []byte {
	canvas := draw.New(image)
	canvas.SetColor(color.White)
	canvas.Fill(canvas.Path())
	f(draw.Crop(canvas, padding, -padding, padding, -padding))
	var out bytes.Buffer
	_, _ = image.WriteTo(&out) // a buffer never fails
	return out.Bytes()
}

type cells [][]int

// Plot implements plot.Plotter.
func (c cells) Plot(canvas draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&canvas)
	at := func(column, row float64) vg.Point { return vg.Point{X: x(column), Y: y(-row)} }
	text := p.Y.Tick.Label
	text.XAlign = draw.XCenter
	for i, row := range c {
		total := 0
		for _, count := range row {
			total += count
		}
		for j, count := range row {
			if count <= 0 {
				continue
			}
			share, u, v := float64(count)/float64(total), float64(j), float64(i)
			shade := color.RGBA{uint8(240 - 240*share), uint8(246 - 132*share), uint8(251 - 73*share), 255}
			canvas.FillPolygon(shade, []vg.Point{at(u-0.5, v-0.5), at(u+0.5, v-0.5), at(u+0.5, v+0.5), at(u-0.5, v+0.5)})
			if text.Color = color.Black; share > 0.6 {
				text.Color = color.White
			}
			if len(c) <= 50 { // beyond that the numbers would not fit
				canvas.FillText(text, at(u, v), strconv.Itoa(count))
			}
		}
	}
}
