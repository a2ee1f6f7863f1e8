package loop

import (
	"cmp"
	"fmt"
	"math"
	"strconv"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
)

// NoMinimum is the note for a run that [Result.RanAway].
var NoMinimum = fault.Notef(fault.Unsettled, "the loss kept falling as the point ran off, so it may have no minimum").
	Try("check its sign, or add a penalty", "", "")

var singularOptimum = fault.Notef(fault.Remark,
	"the least loss lies at a singular matrix, and the result is just inside the positive definite ones")

// diagnose names the likely cause of an end that is not a minimum. atEdge says that the last calls met a loss that is
// not finite.
func (m *minimization) diagnose(atEdge bool) {
	r, it := &m.result, m.run.Iterate
	stalled := r.Stop == model.Stalled

	note := r.Shortfall(m.options)
	switch {
	case stalled && !m.options.NoRemaining && gradientIsWrong(it.Problem(), m.start.Point):
		note.Text = "the gradient does not match the loss"
		note.Remedy = fault.Remedy{Text: "check the gradient", Setting: "check-gradient"}
	case r.RanAway(m.start):
		note.Text = NoMinimum.Text
		note.Remedy = NoMinimum.Remedy
	case it.Astray() != nil:
		note.Kind = fault.Unsettled
		note.Text = it.Astray().Error()
	case stalled && atEdge && m.options.IsAuto():
		r.Stop = model.Diverged
		note.Text = "the loss or its gradient is not finite just beyond the result"
		note.Remedy = fault.Remedy{}
	case stalled && it.Kinked():
		note.Text = "the loss has a kink at the result, which may be the minimum but cannot be tested"
		note.Remedy = fault.Remedy{Text: "smooth it, or square it if it is a norm"}
	}
	r.Notes = append(r.Notes, note)
}

// Shortfall says how far a run with those options may be from the minimum, and what would take it further.
func (r *Result) Shortfall(o Options) fault.Note {
	// A smaller share of the loss is not quoted: Remaining is only a lower bound, and it would read as "nearly done".
	const worthQuoting = 1e-3

	note := fault.Notef(fault.Unsettled, "the result is not known to be a minimum")
	switch {
	case r.Stop == model.Diverged:
		note.Text = "a step led to a loss that is not finite, and the result is the last finite point"
	case r.Loss > r.StartLoss:
		note.Text = "the loss rose"
	case r.Remaining > worthQuoting*math.Abs(r.Loss)+lossRounding*math.Abs(r.StartLoss):
		note.Text = fmt.Sprintf("this is not the optimum: the loss can still fall by %.2g or more", r.Remaining)
	case r.Stop == model.Stalled:
		note.Text = "the solver finds no lower loss, but the point is not known to be a minimum"
	case !o.IsAuto() || r.Stop == model.Cancelled:
		// This is how a run on mini-batches usually ends, so it calls for no remedy.
		note.Kind = fault.Remark
		if r.Remaining > 0 {
			note.Text += ", and the loss can still fall"
		}
		return note
	}

	note.Remedy = remedy(r.Stop, o)
	return note
}

func remedy(stop model.Stop, o Options) fault.Remedy {
	const more = 10 // times the limit that was reached
	raised := func(limit int) string { return strconv.Itoa(max(DefaultSteps, more*limit)) }

	switch {
	case !o.IsAuto():
		return fault.Remedy{Text: "try the default solver, with no settings", Setting: "solver", Value: "auto"}
	case stop == model.TimeLimit:
		return fault.Remedy{Text: "allow it more time", Setting: "time-limit", Value: (more * o.TimeLimit).String()}
	case stop == model.CallLimit:
		return fault.Remedy{Text: "allow it more calls", Setting: "max-calls", Value: raised(o.Calls)}
	case stop == model.StepLimit:
		return fault.Remedy{Text: "allow it more steps", Setting: "steps", Value: raised(o.Steps)}
	}
	return fault.Remedy{Text: "the problem may be too ill-conditioned for float64, as stiff penalties are"}
}

// RanAway reports whether the loss has fallen since the start, and shows a sign that it would do so without end.
func (r *Result) RanAway(start Result) bool {
	const far = 1e30 // a ratio by which no problem's scales differ

	growth := floats.Norm(r.Point.Flat(), 2) / cmp.Or(floats.Norm(start.Point.Flat(), 2), 1)
	pointRanOff := growth > far || 0 < growth && growth < 1/far
	lossRanOff := -r.Loss > far*math.Abs(start.Loss)+far
	slopeFaded := r.GradientNorm < start.GradientNorm/far
	steepAtSingular := r.Guarded && r.GradientNorm > start.GradientNorm/10

	return r.Loss < start.Loss && (pointRanOff || lossRanOff || slopeFaded || steepAtSingular)
}

// gradientIsWrong checks it near the start, since at the end it may be too small to tell.
func gradientIsWrong(p tasks.Problem, start tasks.Point) bool {
	const leastSlope = 1.5 // of the Taylor error, which is 2 for a right gradient and 1 for a wrong one

	p.Start = start.Clone
	check, err := tasks.CheckGradient(p, tasks.CheckOptions{})
	return err == nil && check.Slope < leastSlope
}
