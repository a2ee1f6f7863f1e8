package train

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
	"github.com/spdopt/spdopt/train/internal/loop"
)

// Options are the settings of [Minimize]. The zero value is ready to use.
type Options struct {
	// Optimizer is the solver; nil means [model.Auto]. A [model.Tunable] whose rate is zero is given one by
	// [Probe].
	Optimizer model.Optimizer
	// Steps is the most steps to take; zero means 1000, and 50,000 with Constraints or L1.
	Steps int
	// Calls, if it is not zero, is the most calls of the loss, on all the data or on a mini-batch, for any purpose.
	Calls int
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

	// Constraints hold at the result of a run that has converged. The solver then runs in rounds, on the full loss with terms added
	// for them. That is the loss that OnStep's Iterate has, and its count of steps begins again with each round.
	Constraints []Constraint
	// L1, unless it is the zero Point, adds Σ w|x| to the loss, with a weight w for each entry x of the point: see [L1]. It is met
	// in rounds as Constraints are, and a run that has converged has exact zeros.
	L1 tasks.Point
}

const defaultSteps = 1000

// A Result is the end of a run.
type Result struct {
	Point        tasks.Point // always finite and in the space
	Loss         float64     // the full loss at Point, with any L1 penalty
	StartLoss    float64     // the full loss at the start
	GradientNorm float64     // the Riemannian norm of the full gradient at Point
	Gradient     tasks.Point // the Euclidean one, unless the problem has no full loss
	Stop         model.Stop  // why the run ended
	Steps        int
	// Evaluations counts the per-sample gradients that the optimizer used, and Elapsed the time of its
	// steps. Neither includes the probe for a step size or the figures of this Result.
	Evaluations int
	Elapsed     time.Duration
	Calls       int             // of the loss, for any purpose
	Optimizer   model.Optimizer // the one that ran, with its step size
	// Guarded says that on the way a matrix was held back from becoming singular to rounding.
	Guarded bool
	// Singular says that the run converged, and that the least loss lies at a singular matrix. Point is then
	// just inside the positive definite ones.
	Singular bool
	// Remaining estimates how far Loss is above the least, unless the run converged. It is the decrease that a
	// short run of [model.Auto] from Point finds, so the truth is no smaller.
	// It is zero for model.Auto itself, which has used all that it found.
	Remaining float64
	// Violation is the most by which a constraint's value lies outside its bounds.
	Violation float64
	// Multipliers has, for each function of each constraint, how fast the least loss grows as its bound is raised.
	Multipliers [][]float64
	// Notes say what is known of an end that is not a minimum, and what may help.
	Notes []fault.Note
}

// Minimize runs an optimizer on p. A run that diverges, runs out of time or is cancelled is not an error:
// its Result has the last finite point, and Stop says what happened.
func Minimize(ctx context.Context, p tasks.Problem, o Options) (Result, error) {
	if o.Steps < 0 || o.Calls < 0 || o.TimeLimit < 0 || !(o.Tolerance >= 0) {
		return Result{}, fault.Inputf("the steps (%d), calls (%d), time limit (%v) and tolerance (%g) must not be negative",
			o.Steps, o.Calls, o.TimeLimit, o.Tolerance)
	}
	if err := afford(ctx, p, 1); err != nil {
		return Result{}, err
	}
	m, steps := &meter{limit: o.Calls}, defaultSteps
	solve := m.minimize
	if len(o.Constraints) > 0 || !o.L1.IsZero() {
		solve, steps = m.constrained, lagrangianSteps
	}
	o.Steps, o.Optimizer = cmp.Or(o.Steps, steps), cmp.Or[model.Optimizer](o.Optimizer, model.Auto{})
	if o.isAuto() && o.Start.IsZero() && p.Start != nil {
		o.Start = p.Start()
	}
	if o.TimeLimit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, o.TimeLimit)
		defer cancel()
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	m.spent = func() { stop(model.CallLimit) }
	r, err := solve(ctx, m.watch(p), o)
	r.Calls = m.calls
	return r, err
}

func (o Options) isAuto() bool { return o.Optimizer == model.Optimizer(model.Auto{}) }

func (m *meter) minimize(ctx context.Context, p tasks.Problem, o Options) (Result, error) {
	look := 1 // the calls for one value of the full loss, or of what stands in for it
	if p.Full == nil {
		look = tasks.StandInBatches
	}
	if o.Calls > 0 && o.Calls < look {
		return Result{}, fault.Inputf("with no full loss, judging a point takes %d calls; allow more than %d", look, o.Calls)
	}
	it, err := begin(p, o.Start, o.Seed)
	if err != nil {
		return Result{}, err
	}
	it.Tolerance, it.Limit, it.Interrupted = o.Tolerance, o.Steps, func() bool { return ctx.Err() != nil }
	r := Result{StartLoss: it.Loss(), Optimizer: o.Optimizer}
	r.read(it)
	start := r
	if o.Calls > 0 {
		m.limit, it.Limit = max(look, o.Calls-look), min(o.Steps, o.Calls)
	}
	// Auto holds a tolerance to more than the others do, and tests for itself.
	converged := !(o.isAuto() && o.Tolerance > 0) && it.Converged()
	if converged {
		o.Steps = 1 // of the probe, which can learn nothing here
	}
	run := loop.Run{Iterate: it}
	if r.Optimizer, err = withRate(ctx, p, o); err != nil && ctx.Err() != nil {
		r.Optimizer, r.Stop = o.Optimizer, loop.Interruption(ctx)
	} else if err != nil {
		return Result{}, err
	} else if run.Step, err = r.Optimizer.Start(it); err != nil {
		return Result{}, err
	} else if r.Stop = model.Converged; !converged {
		if r.Stop, err = run.Until(ctx, o.Steps, o.OnStep); err != nil {
			return Result{}, err
		}
	}
	r.Steps, r.Evaluations, r.Elapsed, m.limit = it.Steps(), it.Evaluations(), run.Elapsed, o.Calls
	finite := r.finish(it, run.Step, o)
	if o.isAuto() && r.Stop != model.Converged {
		r.prefer(it.Problem(), m.best)
	}
	if p.Full != nil {
		r.Gradient = r.Point.Clone()
		r.Gradient.SetFlat(slices.Repeat([]float64{math.NaN()}, len(r.Point.Flat()))) // which stay if no call is left
		p.Full(r.Point, r.Gradient)
	}
	undefined := m.undefined > 0
	if finite && r.Stop != model.Converged && !o.NoRemaining && !o.isAuto() {
		r.estimate(ctx, it)
	}
	if r.Stop != model.Converged {
		r.diagnose(it, start, undefined, o)
	}
	if r.Singular = r.Stop == model.Converged && it.Singular(); r.Singular {
		r.Notes = append(r.Notes, fault.Notef(fault.Remark, "the least loss lies at a singular matrix, and the result is just inside the positive definite ones"))
	}
	return r, nil
}

// begin returns an Iterate at start, where it has checked that the loss is defined.
func begin(p tasks.Problem, start tasks.Point, seed uint64) (*model.Iterate, error) {
	it, err := model.NewIterate(p, start, seed)
	if err != nil {
		return nil, err
	}
	if !finiteAt(it) {
		return nil, fault.Inputf("at the start the loss is %g and its gradient has norm %g; "+
			"start where both are finite, or rescale the data", it.Loss(), it.GradientNorm())
	}
	return it, checkGradientIsSet(it)
}

// checkGradientIsSet refuses a loss that changes with a part of the point whose gradient stays zero. A run
// would take that for a minimum, as it would a best span for a loss that depends on the basis.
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
			if span, ok := factor.Geometry.(geometry.Grassmann); ok && turns(span, factor.Point(x).Value, part) {
				return fault.Inputf("the loss changes when the columns of part %d turn within their span, which the Grassmann geometry "+
					"never does; use the Stiefel geometry", i+1)
			}
			if floats.Norm(part, 1) != 0 {
				continue
			}
			step, moved := it.NewTangent(), x.Clone()
			if copy(factor.Tangent(step), anyStep(factor.Geometry, factor.Point(x))); !g.Retract(moved, x, step) {
				continue
			}
			other := f(p.View(moved.Value), p.View(gradient))
			if math.Abs(other-loss) > 1e-9*math.Abs(loss) && floats.Norm(part, 1) == 0 {
				return fault.Inputf("the loss changes with part %d of the point, but its gradient there stays zero; "+
					"check that the loss gives its gradient; in Go, by writing into the memory that it is handed", i+1)
			}
		}
	}
	return nil
}

// anyStep returns a step from x that is not short, and in no special direction.
func anyStep(g geometry.Geometry, x geometry.Point) []float64 {
	_, _, n := geometry.Sizes(g)
	step := make([]float64, n)
	for k := range step {
		step[k] = 0.1 * math.Sin(float64(k+1))
	}
	g.Project(step, x)
	return step
}

// turns reports whether X'G is not symmetric, by more than rounding to float32 explains.
func turns(g geometry.Grassmann, x, gradient []float64) bool {
	var within, skew mat.Dense
	within.Mul(mat.NewDense(g.Rows, g.Cols, x).T(), mat.NewDense(g.Rows, g.Cols, gradient))
	skew.Sub(&within, within.T())
	return skew.Norm(2) > 1e-2*floats.Norm(gradient, 2) && skew.Norm(2) > 1e-6
}

func (r *Result) read(it *model.Iterate) {
	r.Point = it.Point().Clone()
	r.GradientNorm, r.Loss, r.Guarded = it.GradientNorm(), it.Loss(), it.Guarded()
}

// finiteAt asks for the gradient first, as the loss then comes with it.
func finiteAt(it *model.Iterate) bool { return finite(it.GradientNorm() + it.Loss()) }
