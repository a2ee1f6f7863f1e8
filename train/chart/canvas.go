package chart

import (
	"bytes"
	"image/color"
	"strings"
	"unicode"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgsvg"
)

// A canvasMaker makes an image of one format.
type canvasMaker func(w, h vg.Length) vg.CanvasWriterTo

func newSVG(w, h vg.Length) vg.CanvasWriterTo { return vgsvg.New(w, h) }

func newPNG(w, h vg.Length) vg.CanvasWriterTo {
	return vgimg.PngCanvas{Canvas: vgimg.NewWith(vgimg.UseWH(w, h), vgimg.UseDPI(144))}
}

// inline leaves out the XML prolog, so that the image can also stand inside HTML.
func inline(svg []byte) string { return string(svg[bytes.Index(svg, []byte("<svg")):]) }

// onWhite returns the bytes of an image on which f has drawn.
func onWhite(image vg.CanvasWriterTo, f func(draw.Canvas)) []byte {
	canvas := draw.New(image)
	canvas.SetColor(color.White)
	canvas.Fill(canvas.Path())
	f(canvas)

	var out bytes.Buffer
	_, _ = image.WriteTo(&out) // a buffer never fails
	return out.Bytes()
}

func withinMargin(canvas draw.Canvas) draw.Canvas {
	return draw.Crop(canvas, padding, -padding, padding, -padding)
}

func setFont(size vg.Length, styles ...*draw.TextStyle) {
	for _, s := range styles {
		s.Font.Variant, s.Font.Size = "Sans", size
	}
}

// printable replaces the characters that XML cannot hold.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return unicode.ReplacementChar
	}, s)
}
