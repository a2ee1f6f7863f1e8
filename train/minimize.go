package train

import (
	"cmp"
	"context"
	"math"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// Options are the settings of [Minimize]. The zero value is ready to use.
type Options struct {
	// Optimizer is the solver; nil means [model.Auto]. A [model.Tunable] whose rate is zero is given one by
	// [Probe].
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
	// Start is the first point. Matrices that it leaves out begin at I, and a vector at zero. Given no start
	// at all, [model.Auto] takes the problem's own, if it has one.
	Start tasks.Point
	// OnStep, if it is not nil, is called after every step. It may look at the Iterate, but not move it.
	OnStep func(it *model.Iterate)
	// NoRemaining saves the passes over the data that [Result.Remaining] takes, and leaves that zero.
	NoRemaining bool
}

const defaultSteps = 1000

// A Result is the end of a run.
type Result struct {
	Point        tasks.Point // always finite and in the space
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
	// Guarded says that on the way a matrix was held back from becoming singular to rounding.
	Guarded bool
	// Singular says that the run converged, and that the least loss lies at a singular matrix. Point is then
	// just inside the positive definite ones.
	Singular bool
	// Remaining estimates how far Loss is above the least, unless the run converged. It is the decrease that a
	// short run of [model.Auto] from Point finds, so the truth is no smaller.
	Remaining float64
}

// Minimize runs an optimizer on p. A run that diverges, runs out of time or is cancelled is not an error:
// its Result has the last finite point, and Stop says what happened.
func Minimize(ctx context.Context, p tasks.Problem, o Options) (Result, error) {
	if o.Steps < 0 || o.TimeLimit < 0 || o.Tolerance < 0 || math.IsNaN(o.Tolerance) {
		return Result{}, spd.Inputf("the steps (%d), time limit (%v) and tolerance (%g) must not be negative",
			o.Steps, o.TimeLimit, o.Tolerance)
	}
	o.Steps, o.Optimizer = cmp.Or(o.Steps, defaultSteps), cmp.Or[model.Optimizer](o.Optimizer, model.Auto{})
	if _, auto := o.Optimizer.(model.Auto); auto && o.Start.IsZero() && p.Start != nil && p.Validate() == nil {
		o.Start = p.Start()
	}
	if o.TimeLimit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, o.TimeLimit)
		defer cancel()
	}
	if err := afford(ctx, p, 1); err != nil {
		return Result{}, err
	}
	it, err := begin(p, o.Start, o.Seed)
	if err != nil {
		return Result{}, err
	}
	it.Tolerance, it.Interrupted = o.Tolerance, func() bool { return ctx.Err() != nil }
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
		r.Stop, r.Singular = model.Converged, it.Singular()
		return r, nil
	}
	run := run{it: it, step: step}
	if r.Stop, err = run.until(ctx, o.Steps, o.OnStep); err != nil {
		return Result{}, err
	}
	r.Steps, r.Evaluations, r.Elapsed = it.Steps(), it.Evaluations(), run.elapsed
	if r.finish(it, step) && r.Stop != model.Converged && !o.NoRemaining {
		r.estimate(ctx, it)
	}
	r.Singular = r.Stop == model.Converged && it.Singular()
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
	return it, checkGradientIsSet(it)
}

// checkGradientIsSet refuses a loss that changes with a part of the point whose gradient stays zero. A run
// would take that for a minimum.
func checkGradientIsSet(it *model.Iterate) error {
	p, g, x := it.Problem(), it.Geometry(), it.Here()
	losses := []tasks.Loss{p.Full}
	if p.Draw != nil {
		losses = append(losses, p.Draw(0))
	}
	for _, f := range losses {
		gradient := make([]float64, len(x.Value))
		loss := f(it.Point(), p.View(gradient))
		for i, factor := range geometry.Factors(g) {
			part := factor.Point(geometry.Point{Value: gradient, Own: x.Own}).Value
			if floats.Norm(part, 1) != 0 {
				continue
			}
			step, moved := it.NewTangent(), x.Clone()
			for k := range factor.Tangent(step) {
				factor.Tangent(step)[k] = 0.1 * math.Sin(float64(k+1))
			}
			if g.Project(step, x); !g.Retract(moved, x, step) {
				continue
			}
			other := f(p.View(moved.Value), p.View(gradient))
			if math.Abs(other-loss) > 1e-9*math.Abs(loss) && floats.Norm(part, 1) == 0 {
				return spd.Inputf("the loss changes with part %d of the point, but its gradient there stays zero; "+
					"check that the loss gives its gradient; in Go, by writing into the memory that it is handed", i+1)
			}
		}
	}
	return nil
}

func (r *Result) read(it *model.Iterate) {
	r.Point = it.Point().Clone()
	r.GradientNorm, r.Loss, r.Guarded = it.GradientNorm(), it.Loss(), it.Guarded()
}

// finish judges the last point, which no step has looked at, by the full loss. If neither it nor the one
// before is finite, r keeps the start, and finish reports false.
func (r *Result) finish(it *model.Iterate, step model.Step) bool {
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
	if r.Stop == model.StepLimit && it.Converged() {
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

// finiteAt asks for the gradient first, as the loss then comes with it.
func finiteAt(it *model.Iterate) bool { return finite(it.GradientNorm() + it.Loss()) }
