package tune

import (
	"maps"
	"slices"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/model"
)

// A Curve is one solver's course, as medians over the seeds. Its fields are described at train.Curve.
type Curve struct {
	Name        string
	Settings    model.Settings
	Geometry    string
	TunedFor    string
	Steps       []int
	Loss        []float64
	Evaluations []int
	Seconds     []float64
	MeanLogGap  float64
	Stop        model.Stop
}

// curve sums up the entrant's runs, which were recorded at those steps.
func (e *entrant) curve(steps []int, optimum float64) Curve {
	c := Curve{
		Name:       e.solver.Name(),
		Settings:   model.Settings{},
		Geometry:   e.chosen.geometry,
		Steps:      steps,
		MeanLogGap: median(e.runs, func(t trial) float64 { return meanLogGap(steps, t.Loss, optimum) }),
		Stop:       typicalStop(e.runs),
	}
	if t, ok := e.solver.(model.Tunable); ok {
		c.Settings = t.Settings()
		maps.DeleteFunc(c.Settings, func(_ string, v float64) bool { return !num.Finite(v) }) // JSON has no infinity
	}
	if e.tuned {
		c.TunedFor = e.measure.String()
	}

	for i := range steps {
		evaluations := median(e.runs, func(t trial) float64 { return float64(t.Evaluations[i]) })
		c.Evaluations = append(c.Evaluations, int(evaluations))
		c.Loss = append(c.Loss, median(e.runs, func(t trial) float64 { return t.Loss[i] }))
		c.Seconds = append(c.Seconds, median(e.runs, func(t trial) float64 { return t.Seconds[i] }))
	}
	return c
}

// typicalStop is Diverged if any run did so, and otherwise the reason of the run of median length.
func typicalStop(runs []trial) model.Stop {
	if slices.ContainsFunc(runs, func(t trial) bool { return t.Stop == model.Diverged }) {
		return model.Diverged
	}
	byLength := slices.SortedStableFunc(slices.Values(runs), func(a, b trial) int { return a.Taken - b.Taken })
	return byLength[len(runs)/2].Stop
}

// recordedSteps returns those after which the final runs take the full loss.
func (c *contest) recordedSteps() []int {
	// Past either of these, recording every step would take far longer than the run.
	const longestRun, dearestPass = 1000, 16 // in steps, and in mini-batches

	steps := logSpaced(c.Steps)
	cheap := c.Steps <= longestRun && c.problem.Samples <= dearestPass*c.problem.Batch
	if cheap || c.EveryStep {
		steps = append(steps, num.Sequence(0, c.Steps)...)
	}
	for _, m := range c.Measures {
		steps = append(steps, m.Step)
	}

	slices.Sort(steps)
	return slices.Compact(steps)
}

// logSpaced returns 0, 1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100, 150, ... up to last, and last.
func logSpaced(last int) []int {
	steps := []int{0}
	for scale := 1; scale < last; scale *= 10 {
		for _, tenths := range []int{10, 15, 20, 30, 50, 70} {
			steps = append(steps, min(scale*tenths/10, last))
		}
	}
	return slices.Compact(append(steps, last))
}
