package train

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks"
)

// Options are the settings of [Minimize]. The zero value is ready to use.
type Options struct {
	// Optimizer is the solver; nil means the one that [model.Default] names. A [model.Tunable] whose
	// rate is zero is given one by [Probe].
	Optimizer model.Optimizer
	// Steps is the most steps to take; zero means 1000.
	Steps int
	// TimeLimit, if it is not zero, ends the run after the first step that passes it.
	TimeLimit time.Duration
	// Tolerance is the norm of the full gradient at which the run has converged. Zero selects a test that
	// does not depend on the scale of the loss: see [model.Iterate.Converged].
	Tolerance float64
	// Seed selects the mini-batches.
	Seed uint64
	// Start is the first point. Matrices that it leaves out begin at I, and a vector at zero.
	Start tasks.Point
	// OnStep, if it is not nil, is called after every step. It may look at the Iterate, but not move it.
	OnStep func(it *model.Iterate)
}

const defaultSteps = 1000

// A Result is the end of a run.
type Result struct {
	Point        tasks.Point // always finite and positive definite
	Loss         float64     // the full loss at Point
	StartLoss    float64     // the full loss at the start
	GradientNorm float64     // the Riemannian norm of the full gradient at Point
	Stop         model.Stop  // why the run ended
	Steps        int
	// Evaluations counts the per-sample gradients that the optimizer used, and Elapsed the time of its
	// steps. Neither includes the probe for a step size or the figures of this Result.
	Evaluations int
	Elapsed     time.Duration
	Optimizer   model.Optimizer // the one that ran, with its step size
	// Guarded says that a matrix was held back from becoming singular to rounding, which means that the
	// least loss lies on the edge of the positive definite matrices.
	Guarded bool
}

// Minimize runs an optimizer on p. A run that diverges, runs out of time or is cancelled is not an error:
// its Result has the last finite point, and Stop says what happened.
func Minimize(ctx context.Context, p tasks.Problem, o Options) (Result, error) {
	if o.Steps < 0 || o.TimeLimit < 0 || o.Tolerance < 0 || math.IsNaN(o.Tolerance) {
		return Result{}, spd.Inputf("the steps (%d), time limit (%v) and tolerance (%g) must not be negative",
			o.Steps, o.TimeLimit, o.Tolerance)
	}
	o.Steps = cmp.Or(o.Steps, defaultSteps)
	if o.TimeLimit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, o.TimeLimit)
		defer cancel()
	}
	it, err := begin(p, o.Start, o.Seed)
	if err != nil {
		return Result{}, err
	}
	it.Tolerance = o.Tolerance
	if o.Optimizer == nil {
		if o.Optimizer, err = model.New(model.Default); err != nil {
			return Result{}, err
		}
	}
	r := Result{StartLoss: it.Loss(), Optimizer: o.Optimizer}
	r.read(it)
	converged := it.Converged()
	if converged {
		o.Steps = 1 // of the probe, which can learn nothing here
	}

	if r.Optimizer, err = withRate(ctx, p, o); err != nil {
		if ctx.Err() == nil {
			return Result{}, err
		}
		r.Optimizer, r.Stop = o.Optimizer, interruption(ctx)
		return r, nil
	}
	step, err := r.Optimizer.Start(it)
	if err != nil {
		return Result{}, err
	}
	if converged {
		r.Stop = model.Converged
		return r, nil
	}
	run := run{it: it, step: step}
	if r.Stop, err = run.until(ctx, o.Steps, o.OnStep); err != nil {
		return Result{}, err
	}
	r.Steps, r.Evaluations, r.Elapsed = it.Steps(), it.Evaluations(), run.elapsed
	r.finish(it, step)
	return r, nil
}

// begin returns an Iterate at start, where it has checked that the loss is defined.
func begin(p tasks.Problem, start tasks.Point, seed uint64) (*model.Iterate, error) {
	it, err := model.NewIterate(p, start, seed)
	if err != nil {
		return nil, err
	}
	if !finiteAt(it) {
		return nil, spd.Inputf("at the start the loss is %g and its gradient has norm %g; "+
			"start where both are finite, or rescale the data", it.Loss(), it.GradientNorm())
	}
	return it, nil
}

func (r *Result) read(it *model.Iterate) {
	r.Point = it.Point().Clone()
	r.GradientNorm, r.Loss, r.Guarded = it.GradientNorm(), it.Loss(), it.Guarded()
}

// finish judges the last point, which no step has looked at, by the full loss. If neither it nor the one
// before is finite, r keeps the start.
func (r *Result) finish(it *model.Iterate, step model.Step) {
	it.Settle()
	if !finiteAt(it) {
		// An optimizer that backs off from such points has not diverged. Its next step tells.
		if r.Stop == model.Diverged || it.Gradient().Finite() || step() != nil {
			r.Stop = model.Diverged
		}
		if it.Undo(); !finiteAt(it) {
			r.Stop = model.Diverged
			return
		}
	}
	r.read(it)
	if r.Stop == model.StepLimit && it.Converged() {
		r.Stop = model.Converged
	}
}

// finiteAt asks for the gradient first, as the loss then comes with it.
func finiteAt(it *model.Iterate) bool { return finite(it.GradientNorm() + it.Loss()) }
