package constrain

import (
	"cmp"
	"slices"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/train/internal/loop"
)

// A Result is the end of a run. Its fields are described at train.Result.
type Result struct {
	loop.Result
	Violation   float64
	Multipliers [][]float64
}

func (m *method) result(stop model.Stop) Result {
	x := m.finalValue(stop)

	r := Result{Result: m.last}
	r.Stop = stop
	r.Steps = m.work.steps
	r.Evaluations = m.work.evaluations
	r.Elapsed = m.work.elapsed
	r.Point = m.problem.View(x)
	r.StartLoss = m.start.Loss
	r.Loss, r.Gradient = loop.Evaluate(m.problem, r.Point)
	r.Loss += m.l1Norm(x)
	r.Calls = m.meter.Calls()

	r.Multipliers = make([][]float64, len(m.options.Constraints))
	for _, f := range m.functions {
		f.evaluateExactly(x)
		for _, row := range f.rows {
			r.Violation = max(r.Violation, row.violation())
			// Raising a bound by 1 changes the least loss by −λ. The subtraction avoids a zero with a sign.
			r.Multipliers[f.number-1] = append(r.Multipliers[f.number-1], 0-row.multiplier)
		}
	}

	if stop != model.Converged {
		r.Singular = false
		r.Notes = []fault.Note{m.explain(r.Result)}
	}
	return r
}

// finalValue gives a run that has all but converged its zeros too.
func (m *method) finalValue(stop model.Stop) []float64 {
	if stop == model.Converged {
		return m.answer
	}
	if stop == model.Stalled && m.worstResidual() <= nearlyFeasible {
		x, _ := m.withZeros()
		return x
	}
	return m.x
}

// explain says why the result is not known to be a minimum, and what may help.
func (m *method) explain(r loop.Result) fault.Note {
	if r.Stop == model.Infeasible {
		worst := slices.MaxFunc(m.rows, func(a, b *row) int {
			return cmp.Compare(a.violation()/a.unit, b.violation()/b.unit)
		})
		note := fault.Notef(fault.Unsettled, "no point was found that meets the constraints, and the result is the "+
			"nearest to that; it breaks constraint %d most", worst.of.number)
		return note.Try("unless they are convex, another start may do better", "", "")
	}
	if r.RanAway(m.start) {
		return loop.NoMinimum
	}

	// The loss may well have risen on the way to the constraints, so only the Stop is told.
	note := (&loop.Result{Stop: r.Stop}).Shortfall(m.options.Options)
	if r.Stop == model.Stalled {
		return note.Try("check the gradients, and that some positive definite matrix meets the constraints "+
			"with room to spare", "", "")
	}
	return note
}
