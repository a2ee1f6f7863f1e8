package chart

import (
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

func (c Confusion) render(newCanvas canvasMaker) []byte {
	const longestUpright = 4 // bytes of a name; longer ones are slanted, so that they do not run together

	p := plot.New()
	p.X.Label.Text, p.Y.Label.Text = "predicted", "true"
	setFont(10, &p.X.Label.TextStyle, &p.Y.Label.TextStyle)
	setFont(8, &p.X.Tick.Label, &p.Y.Tick.Label)

	var across, down plot.ConstantTicks
	for k, class := range c.Classes {
		name := printable(fmt.Sprintf("%.20s", class))
		if len(name) > longestUpright {
			p.X.Tick.Label.Rotation = 0.7
			p.X.Tick.Label.XAlign, p.X.Tick.Label.YAlign = draw.XRight, draw.YCenter
		}
		across = append(across, plot.Tick{Value: float64(k), Label: name})
		down = append(down, plot.Tick{Value: float64(-k), Label: name})
	}
	p.X.Tick.Marker, p.Y.Tick.Marker = across, down

	n := len(c.Classes)
	p.X.Min, p.X.Max = -0.5, float64(n)-0.5
	p.Y.Min, p.Y.Max = 0.5-float64(n), 0.5
	p.Add(cells(c.Counts))

	side := vg.Length(min(max(260, 100+26*n), 1400))
	return onWhite(newCanvas(side, side), func(canvas draw.Canvas) { p.Draw(withinMargin(canvas)) })
}

type cells [][]int

// Plot implements plot.Plotter.
func (c cells) Plot(canvas draw.Canvas, p *plot.Plot) {
	const mostNumbered = 50 // classes; beyond that the numbers would not fit
	const dark = 0.6        // the share from which black would be hard to read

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
			share := float64(count) / float64(total)
			u, v := float64(j), float64(i)
			shade := color.RGBA{uint8(240 - 240*share), uint8(246 - 132*share), uint8(251 - 73*share), 255}
			corners := []vg.Point{at(u-0.5, v-0.5), at(u+0.5, v-0.5), at(u+0.5, v+0.5), at(u-0.5, v+0.5)}
			canvas.FillPolygon(shade, corners)

			text.Color = color.Black
			if share > dark {
				text.Color = color.White
			}
			if len(c) <= mostNumbered {
				canvas.FillText(text, at(u, v), strconv.Itoa(count))
			}
		}
	}
}
