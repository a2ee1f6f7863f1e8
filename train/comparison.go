package train

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/train/internal/loop"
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

	measures []Measure
}

// BuresWasserstein is the [Curve.Geometry] of a solver that ran on [tasks.Problem.BuresWasserstein].
const BuresWasserstein = "bures-wasserstein"

// WorkLimit ends a run in a comparison that has taken ten passes over the data for each step allowed, and a
// thousand at least. One step of Newton's method can take hundreds.
const WorkLimit = loop.WorkLimit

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
	// Stop is why the runs ended: [model.Diverged] if any did so, and otherwise the median run's reason.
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

func (c *contest) summarise(e *entrant, steps []int) Curve {
	runs := e.runs
	curve := Curve{Name: e.solver.Name(), Settings: model.Settings{}, Geometry: e.chosen.geometry, Steps: steps}
	if t, ok := e.solver.(model.Tunable); ok {
		curve.Settings = t.Settings()
		maps.DeleteFunc(curve.Settings, func(_ string, v float64) bool { return !finite(v) })
	}
	if e.tuned {
		curve.TunedFor = e.measure.String()
	}
	for i := range steps {
		curve.Loss = append(curve.Loss, median(runs, func(t trial) float64 { return t.Loss[i] }))
		curve.Seconds = append(curve.Seconds, median(runs, func(t trial) float64 { return t.Seconds[i] }))
		curve.Evaluations = append(curve.Evaluations, int(median(runs, func(t trial) float64 { return float64(t.Evaluations[i]) })))
	}
	curve.MeanLogGap = median(runs, func(t trial) float64 { return meanLogGap(steps, t.Loss, c.optimum) })
	slices.SortStableFunc(runs, func(a, b trial) int { return a.Taken - b.Taken })
	curve.Stop = runs[len(runs)/2].Stop
	if slices.ContainsFunc(runs, func(t trial) bool { return t.Stop == model.Diverged }) {
		curve.Stop = model.Diverged
	}
	return curve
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
	shown = slices.Compact(slices.Sorted(slices.Values(shown)))

	header := []string{"solver"}
	for _, step := range shown {
		header = append(header, fmt.Sprint("gap@", step))
	}
	rows := [][]string{append(header, fmt.Sprint("loss@", last), "mean log gap", "gradients", "seconds", "stop", "settings")}
	for _, s := range c.Solvers {
		row, end := []string{c.label(s)}, len(s.Steps)-1
		for _, step := range shown {
			row = append(row, fmt.Sprintf("%.2e", gap(s.LossAt(step), c.Optimum)))
		}
		rows = append(rows, append(row, fmt.Sprintf("%.6g", s.Loss[end]), fmt.Sprintf("%.2f", s.MeanLogGap),
			strconv.Itoa(s.Evaluations[end]), fmt.Sprintf("%.3g", s.Seconds[end]), string(s.Stop),
			strings.Trim(s.Settings.String()+", "+s.Geometry, ", ")))
	}
	return rows
}

func (c *Comparison) caption() string {
	source := "a long full-batch run"
	if c.Exact {
		source = "exact"
	}
	text := fmt.Sprintf("Optimum %.6g (%s). Gaps are floored at %g. Seeds: %d (medians shown).", c.Optimum, source, gapFloor, c.Seeds)
	if i := slices.IndexFunc(c.Solvers, func(s Curve) bool { return s.TunedFor != "" }); i >= 0 && len(c.measures) == 1 {
		text += " Baselines are tuned for the " + c.Solvers[i].TunedFor + "."
	}
	return text
}

// String returns the table of results, and a line that says how to read it.
func (c *Comparison) String() string {
	var table, text strings.Builder
	w := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	for _, row := range c.table() {
		_, _ = fmt.Fprintln(w, strings.Join(row, "\t")) // a Builder never fails
	}
	_ = w.Flush()
	for line := range strings.Lines(table.String()) {
		text.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return text.String() + c.caption()
}
