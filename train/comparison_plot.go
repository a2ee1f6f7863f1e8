//go:build !noplot

// The tag noplot leaves the plotting code and its fonts out of a program.

package train

import (
	"fmt"
	"html"
	"strings"

	"github.com/spdopt/spdopt/train/chart"
)

// Charts returns the plots of the gap against steps, against gradient evaluations and against seconds.
func (c *Comparison) Charts() chart.Row {
	row := chart.Row{{XLabel: "steps"}, {XLabel: "per-sample gradient evaluations", LogX: true}, {XLabel: "seconds", LogX: true}}
	for _, s := range c.Solvers {
		var steps, evaluations, gaps []float64
		for i, loss := range s.Loss {
			steps, evaluations = append(steps, float64(s.Steps[i])), append(evaluations, float64(s.Evaluations[i]))
			gaps = append(gaps, gap(loss, c.Optimum))
		}
		for i, x := range [][]float64{steps, evaluations, s.Seconds} {
			row[i].Title, row[i].YLabel, row[i].LogY = c.Problem, "gap to the optimum", true
			row[i].Lines = append(row[i].Lines, chart.Line{Name: c.label(s), X: x, Y: gaps})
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
