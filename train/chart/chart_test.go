package chart_test

import (
	"bytes"
	"encoding/xml"
	"image/png"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/train/chart"
)

// texts parses an image, and returns all that is written on it.
func texts(t *testing.T, svg string) []string {
	var image struct {
		Texts []string `xml:"g>text"`
	}
	require.NoError(t, xml.Unmarshal([]byte(svg), &image))
	assert.NotContains(t, svg, "NaN")
	return image.Texts
}

func TestTextStaysText(t *testing.T) {
	const markup = `<script>alert("&")</script> $x^2$`
	c := chart.Chart{Title: markup, XLabel: "bell\a\xff", Lines: []chart.Line{{Name: "]]>" + markup, X: []float64{0, 1}, Y: []float64{1, 2}}}}
	assert.Subset(t, texts(t, c.SVG()), []string{markup, "]]>" + markup, "bell��"})
}

func TestAxesHaveRoundTicks(t *testing.T) {
	c := chart.Chart{LogY: true, Lines: []chart.Line{{X: []float64{0, 100}, Y: []float64{100, 1e-14}}}}
	assert.Subset(t, texts(t, c.SVG()), []string{"0", "20", "100", "1", "1e-14"})
	c.Lines[0].Y = []float64{0.31, 0.215}
	assert.Subset(t, texts(t, c.SVG()), []string{"0.22", "0.3"})
}

func TestAnyNumbersCanBeDrawn(t *testing.T) {
	for _, y := range [][]float64{
		nil, {1}, {2, 2, 2}, {0, 0, 0}, {-1, 1, 2}, {1, math.NaN(), 2}, {math.Inf(1), 1, 2}, {1, 1 + 1e-15, 1},
		{1e-320, 1, math.MaxFloat64}, {1e200, 1e200}, {1, 2, 3, 4, 5},
	} {
		for _, log := range []bool{false, true} {
			c := chart.Chart{Title: "title", LogX: log, LogY: log, Lines: []chart.Line{{Name: "line", X: []float64{1, 2, 3}, Y: y}}}
			assert.Subset(t, texts(t, c.SVG()), []string{"title", "line"}, "%v", y)
		}
	}
	assert.Empty(t, texts(t, chart.Row{}.SVG()))
}

func TestARowHasOneLegend(t *testing.T) {
	c := chart.Chart{Lines: []chart.Line{{Name: "shared", X: []float64{0, 1}, Y: []float64{1, 2}}}}
	assert.Equal(t, 1, strings.Count(chart.Row{c, c}.SVG(), "shared"))

	one, err := png.Decode(bytes.NewReader(c.PNG()))
	require.NoError(t, err)
	two, err := png.Decode(bytes.NewReader(chart.Row{c, c}.PNG()))
	require.NoError(t, err)
	assert.Greater(t, two.Bounds().Dx(), one.Bounds().Dx()*3/2)
}
