package train

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strconv"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
)

// prefer takes an evaluated point for the result, if it is lower.
func (r *Result) prefer(p tasks.Problem, e evaluation) {
	if e.x.IsZero() || e.loss >= r.Loss {
		return
	}
	if it, err := model.NewIterate(p, e.x, 0); err == nil && finiteAt(it) {
		r.Point, r.Loss, r.GradientNorm = it.Point().Clone(), it.Loss(), it.GradientNorm()
	}
}

var noMinimum = fault.Notef(fault.Unsettled, "the loss kept falling as the point ran off, so it may have no minimum").Try("check its sign, or add a penalty", "", "")

// diagnose says what it can of an end that is not a minimum. Undefined says that the last calls met a loss that is not finite.
func (r *Result) diagnose(it *model.Iterate, start Result, undefined bool, o Options) {
	note := r.shortfall(o)
	switch {
	case r.Stop == model.Stalled && !o.NoRemaining && gradientIsWrong(it.Problem(), start.Point):
		note.Text, note.Remedy = "the gradient does not match the loss", fault.Remedy{Text: "check the gradient", Setting: "check-gradient"}
	case r.ranAway(start):
		note.Text, note.Remedy = noMinimum.Text, noMinimum.Remedy
	case r.Stop == model.Stalled && undefined && o.isAuto():
		r.Stop, note.Text, note.Remedy = model.Diverged, "the loss or its gradient is not finite just beyond the result", fault.Remedy{}
	case r.Stop == model.Stalled && it.Kinked():
		note.Text, note.Remedy = "the loss has a kink at the result, which may be the minimum but cannot be tested", fault.Remedy{Text: "smooth it, or square it if it is a norm"}
	}
	r.Notes = append(r.Notes, note)
}

// shortfall says how far a run may be from the minimum, and what would take it further. It gives a figure only if that is
// large, since a small one is no sign that little is left.
func (r *Result) shortfall(o Options) fault.Note {
	const telling = 1e-3 // of the loss
	note := fault.Notef(fault.Unsettled, "the result is not known to be a minimum")
	switch {
	case r.Stop == model.Diverged:
		note.Text = "a step led to a loss that is not finite, and the result is the last finite point"
	case r.Loss > r.StartLoss:
		note.Text = "the loss rose"
	case r.Remaining > telling*math.Abs(r.Loss)+1e-12*math.Abs(r.StartLoss):
		note.Text = fmt.Sprintf("this is not the optimum: the loss can still fall by %.2g or more", r.Remaining)
	case r.Stop == model.Stalled:
		note.Text = "the solver finds no lower loss, but the point is not known to be a minimum"
	case !o.isAuto() || r.Stop == model.Cancelled: // which is how a run on mini-batches usually ends
		if note.Kind = fault.Remark; r.Remaining > 0 {
			note.Text += ", and the loss can still fall"
		}
		return note
	}
	switch {
	case !o.isAuto():
		return note.Try("try the default solver, with no settings", "solver", "auto")
	case r.Stop == model.TimeLimit:
		return note.Try("allow it more time", "time-limit", (10 * o.TimeLimit).String())
	case r.Stop == model.CallLimit:
		return note.Try("allow it more calls", "max-calls", strconv.Itoa(max(defaultSteps, 10*o.Calls)))
	case r.Stop == model.StepLimit:
		return note.Try("allow it more steps", "steps", strconv.Itoa(max(defaultSteps, 10*o.Steps)))
	}
	return note.Try("the problem may be too ill-conditioned for float64, as stiff penalties are", "", "")
}

// ranAway reports whether the loss fell while the point, the loss or the gradient changed by more than any problem's scales differ.
func (r *Result) ranAway(start Result) bool {
	const far = 1e30
	ratio := floats.Norm(r.Point.Flat(), 2) / cmp.Or(floats.Norm(start.Point.Flat(), 2), 1)
	singular := r.Guarded && r.GradientNorm > start.GradientNorm/10
	return r.Loss < start.Loss && (ratio > far || ratio < 1/far && ratio > 0 || -r.Loss > far*math.Abs(start.Loss)+far ||
		r.GradientNorm < start.GradientNorm/far || singular)
}

// gradientIsWrong checks it near the start, since at the end it may be too small to tell.
func gradientIsWrong(p tasks.Problem, start tasks.Point) bool {
	p.Start = start.Clone
	c, err := tasks.CheckGradient(p, tasks.CheckOptions{})
	return err == nil && c.Slope < 1.5
}

// finish judges the last point, which no step has looked at, by the full loss. If neither it nor the one
// before is finite, r keeps the start, and finish reports false.
func (r *Result) finish(it *model.Iterate, step model.Step, o Options) bool {
	it.Settle()
	if !finiteAt(it) {
		// An optimizer that backs off from such points has not diverged. Its next step tells.
		if r.Stop == model.Diverged || it.Gradient().Finite() || step() != nil {
			r.Stop = model.Diverged
		}
		if it.Undo(); !finiteAt(it) {
			r.Stop = model.Diverged
			return false
		}
	}
	r.read(it)
	if r.Stop == model.StepLimit && !(o.isAuto() && o.Tolerance > 0) && it.Converged() {
		r.Stop = model.Converged
	}
	return true
}

// estimate finds what remains, with work in proportion to the run's own. If that is next to nothing, the run
// may have converged after all.
func (r *Result) estimate(ctx context.Context, it *model.Iterate) {
	p, passes := it.Problem(), 3
	if ctx.Err() != nil {
		it.Interrupted = nil
	} else if passes = min(max(r.Evaluations/p.Samples/2, 6), 200); model.Affordable(p) {
		passes = max(passes, 40)
	}
	r.Remaining = it.Remaining(passes)
	if r.Stop == model.StepLimit && r.Remaining <= 1e-12*math.Abs(r.Loss) && it.Optimal() {
		r.Stop, r.Remaining = model.Converged, 0
	}
}
