//go:build !noplot

// The tag noplot leaves the plotting code and its fonts out of a program.

package train

import (
	"fmt"
	"html"
	"strings"

	"github.com/spdopt/spdopt/train/chart"
	"github.com/spdopt/spdopt/train/internal/tune"
)

// Charts returns the plots of the gap against steps, against gradient evaluations and against seconds.
func (c *Comparison) Charts() chart.Row {
	row := chart.Row{
		{XLabel: "steps"},
		{XLabel: "per-sample gradient evaluations", LogX: true},
		{XLabel: "seconds", LogX: true},
	}
	for i := range row {
		row[i].Title = c.Problem
		row[i].YLabel = "gap to the optimum"
		row[i].LogY = true
	}

	for _, curve := range c.Solvers {
		var steps, evaluations, gaps []float64
		for i, loss := range curve.Loss {
			steps = append(steps, float64(curve.Steps[i]))
			evaluations = append(evaluations, float64(curve.Evaluations[i]))
			gaps = append(gaps, tune.Gap(loss, c.Optimum))
		}
		for i, x := range [][]float64{steps, evaluations, curve.Seconds} {
			row[i].Lines = append(row[i].Lines, chart.Line{Name: c.label(curve), X: x, Y: gaps})
		}
	}
	return row
}

// SVG draws [Comparison.Charts].
func (c *Comparison) SVG() string { return c.Charts().SVG() }

// HTML returns the table and the plots as a fragment of HTML.
func (c *Comparison) HTML() string {
	var b strings.Builder
	b.WriteString("<table>\n")
	tag := "th"
	for _, row := range c.table() {
		b.WriteString("<tr>")
		for _, text := range row {
			fmt.Fprintf(&b, "<%s>%s</%[1]s>", tag, html.EscapeString(text))
		}
		b.WriteString("</tr>\n")
		tag = "td"
	}
	fmt.Fprintf(&b, "</table>\n<p>%s</p>\n%s", html.EscapeString(c.caption()), c.SVG())
	return b.String()
}
