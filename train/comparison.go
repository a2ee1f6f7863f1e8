package train

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/train/internal/tune"
)

// A Comparison is the result of [Compare]. It prints as a table, encodes as JSON, and shows in a notebook
// as a table with plots.
type Comparison struct {
	Problem string  `json:"problem"`
	Optimum float64 `json:"optimum"`
	// Exact says that the problem gave its optimum. Otherwise it is the least loss of a long full-batch
	// run and of those compared.
	Exact   bool    `json:"exact"`
	Seeds   int     `json:"seeds"`
	Solvers []Curve `json:"solvers"`

	measures []tune.Measure
}

// BuresWasserstein is the [Curve.Geometry] of a solver that ran on [tasks.Problem.BuresWasserstein].
const BuresWasserstein = tune.BuresWasserstein

// A Curve is one solver's course, as medians over the seeds. Its lists have an entry for each recorded
// step, from 0 to the last. A run that ended early keeps the figures of its last finite point.
type Curve struct {
	Name string `json:"name"`
	// Settings are those of a [model.Tunable], less any that are infinite, and are empty for other solvers.
	Settings model.Settings `json:"settings"`
	// Geometry is [BuresWasserstein] if the solver ran there, and empty for the problem's own.
	Geometry string `json:"geometry,omitempty"`
	TunedFor string `json:"tuned_for,omitempty"` // the measure, if Compare tuned the solver

	Steps       []int     `json:"steps"`
	Loss        []float64 `json:"loss"`           // on the full data
	Evaluations []int     `json:"gradient_evals"` // per-sample gradients so far, full gradients included
	Seconds     []float64 `json:"seconds"`        // in the solver's steps so far

	// MeanLogGap is the mean over all steps of log10(max(loss − optimum, 1e-14)). Between recorded steps
	// the logarithm is taken to be linear.
	MeanLogGap float64 `json:"mean_log_gap"`
	// Stop is why the runs ended: [model.Diverged] if any did so, and otherwise the median run's reason. That is
	// "work limit" after ten passes over the data for each step allowed, and a thousand at least.
	Stop model.Stop `json:"stop"`
}

// LossAt returns the loss after a step, or NaN if that step was not recorded. The last step, and those of
// the measures, always are.
func (c Curve) LossAt(step int) float64 {
	if i := slices.Index(c.Steps, step); i >= 0 {
		return c.Loss[i]
	}
	return math.NaN()
}

// label tells apart the curves of a baseline that was tuned for several measures.
func (c *Comparison) label(curve Curve) string {
	if curve.TunedFor == "" || len(c.measures) == 1 {
		return curve.Name
	}
	return curve.Name + " (best " + curve.TunedFor + ")"
}

// table returns the header and a row for each solver.
func (c *Comparison) table() [][]string {
	if len(c.Solvers) == 0 {
		return nil
	}

	last := slices.Max(c.Solvers[0].Steps)
	shown := []int{min(10, last), last}
	for _, m := range c.measures {
		shown = append(shown, m.Step)
	}
	slices.Sort(shown)
	shown = slices.Compact(shown)

	header := []string{"solver"}
	for _, step := range shown {
		header = append(header, fmt.Sprint("gap@", step))
	}
	header = append(header, fmt.Sprint("loss@", last), "mean log gap", "gradients", "seconds", "stop", "settings")

	rows := [][]string{header}
	for _, curve := range c.Solvers {
		rows = append(rows, c.row(curve, shown))
	}
	return rows
}

// row has a solver's gaps at the steps shown, and then the figures of its end.
func (c *Comparison) row(curve Curve, shown []int) []string {
	row := []string{c.label(curve)}
	for _, step := range shown {
		row = append(row, fmt.Sprintf("%.2e", tune.Gap(curve.LossAt(step), c.Optimum)))
	}

	end := len(curve.Steps) - 1
	return append(row,
		fmt.Sprintf("%.6g", curve.Loss[end]),
		fmt.Sprintf("%.2f", curve.MeanLogGap),
		strconv.Itoa(curve.Evaluations[end]),
		fmt.Sprintf("%.3g", curve.Seconds[end]),
		string(curve.Stop),
		strings.Trim(curve.Settings.String()+", "+curve.Geometry, ", "),
	)
}

func (c *Comparison) caption() string {
	source := "a long full-batch run"
	if c.Exact {
		source = "exact"
	}
	text := fmt.Sprintf("Optimum %.6g (%s). Gaps are floored at %g. Seeds: %d (medians shown).",
		c.Optimum, source, tune.GapFloor, c.Seeds)

	tuned := slices.IndexFunc(c.Solvers, func(curve Curve) bool { return curve.TunedFor != "" })
	if tuned >= 0 && len(c.measures) == 1 {
		text += " Baselines are tuned for the " + c.Solvers[tuned].TunedFor + "."
	}
	return text
}

// String returns the table of results, and a line that says how to read it.
func (c *Comparison) String() string {
	var table strings.Builder
	w := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	for _, row := range c.table() {
		_, _ = fmt.Fprintln(w, strings.Join(row, "\t")) // a Builder never fails
	}
	_ = w.Flush()

	var text strings.Builder
	for line := range strings.Lines(table.String()) {
		text.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return text.String() + c.caption()
}
