package experiments

import (
	"fmt"
	"slices"
	"strings"
)

// leastGap is shown for any smaller gap, which would be rounding.
const leastGap = 1e-14

// String returns the tables.
func (r *Report) String() string {
	var gaps, ends, ablations, seconds, accuracy, rates, eigenvector table
	for _, c := range r.Comparisons {
		t := &gaps
		if c.Figure == 9 {
			t = &ablations
		}
		for _, s := range c.Solvers {
			t.set(c.Title, s.Name, fmt.Sprintf("%.2f", s.MeanLogGap))
			if c.Figure != 9 {
				ends.set(c.Title, "floor", fmt.Sprintf("%.1e", c.Floor))
				ends.set(c.Title, s.Name, fmt.Sprintf("%.1e", max(s.LossAt(r.Steps)-c.Optimum, leastGap)))
			}
		}
	}

	for _, s := range r.Solutions {
		seconds.set(s.Data, s.Solver, fmt.Sprintf("%.3g", s.Seconds))
		if s.Total > 0 {
			percent := 100 * float64(s.Correct) / float64(s.Total)
			accuracy.set(fmt.Sprintf("%s, of %d", s.Data, s.Total), s.Solver,
				fmt.Sprintf("%d (%.1f%%)", s.Correct, percent))
		}
	}

	for _, rate := range r.Rates {
		row := rate.Loss + ", by " + rate.Method
		rates.set(row, "bound", rate.format(rate.Bound))
		rates.set(row, "measured", rate.format(rate.Measured))
	}
	for _, e := range r.Eigenvector {
		eigenvector.set(e.Solver, fmt.Sprint(e.Passes), fmt.Sprintf("%.1e", e.Gap))
	}

	return gaps.markdown(fmt.Sprintf("Figures 5 to 8: mean log₁₀ gap over %d steps; lower is better", r.Steps)) +
		ends.markdown("The gap at the last step, beside the floor that the mini-batches allow") +
		ablations.markdown("Figure 9: the same for the ablations on Kylberg") +
		seconds.markdown(fmt.Sprintf("Table 1: seconds for %d steps, or until convergence", r.Steps)) +
		accuracy.markdown("Table 2: test samples classified correctly, by nearest centre or nearest neighbour") +
		rates.markdown("Figure 10: the gap after t steps on geodesically convex losses") +
		eigenvector.markdown("Figure 11: the relative gap of a leading eigenvector after so many passes")
}

// details returns the whole table of each comparison.
func (r *Report) details() string {
	var b strings.Builder
	for _, c := range r.Comparisons {
		fmt.Fprintf(&b, "## Figure %d: %s\n\n```\n%s\n```\n\n", c.Figure, c.Title, c.Comparison)
	}
	return b.String()
}

// A table has its rows and columns in the order in which they were first set.
type table struct {
	rows, columns []string
	cells         map[[2]string]string
}

func (t *table) set(row, column, text string) {
	if t.cells == nil {
		t.cells = map[[2]string]string{}
	}
	if !slices.Contains(t.rows, row) {
		t.rows = append(t.rows, row)
	}
	if !slices.Contains(t.columns, column) {
		t.columns = append(t.columns, column)
	}
	t.cells[[2]string{row, column}] = text
}

// markdown returns the table under a heading, padded so that it also reads as plain text.
func (t *table) markdown(heading string) string {
	if t.cells == nil {
		return ""
	}

	lines := make([]string, len(t.rows)+2)
	for _, column := range append([]string{""}, t.columns...) {
		texts := []string{column, "---"}
		for _, row := range t.rows {
			if column != "" {
				row = t.cells[[2]string{row, column}]
			}
			texts = append(texts, row)
		}

		width := len(slices.MaxFunc(texts, func(a, b string) int { return len(a) - len(b) }))
		for i, text := range texts {
			lines[i] += fmt.Sprintf("| %-*s ", width, text)
		}
	}
	return "## " + heading + "\n\n" + strings.Join(lines, "|\n") + "|\n\n"
}
