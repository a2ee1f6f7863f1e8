package train

import (
	"context"
	"time"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train/internal/constrain"
	"github.com/spdopt/spdopt/train/internal/loop"
	"github.com/spdopt/spdopt/train/internal/tune"
)

// Options are the settings of [Minimize]. The zero value is ready to use.
type Options struct {
	// Optimizer is the solver; nil means [model.Auto]. A [model.Tunable] whose rate is zero is given one by
	// [Probe].
	Optimizer model.Optimizer
	// Steps is the most steps to take; zero means 1000, and 50,000 with Constraints or L1.
	Steps int
	// Calls, if it is not zero, is the most calls of the loss, on all the data or on a mini-batch, for any purpose.
	// It is also the most of each constraint's, where a Jacobian by differences counts as one.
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

	// Constraints hold at the result of a run that has converged. The solver then runs in rounds, on the full loss
	// with terms added for them. OnStep's Iterate has the point, the loss without those terms, and the count of steps.
	Constraints []Constraint
	// L1, unless it is the zero Point, adds Σ w|x| to the loss, with a weight w for each entry x of the point: see
	// [L1]. It is met in rounds as Constraints are, and a run that has converged has exact zeros.
	L1 tasks.Point
}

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
	// Singular says that the run converged, and that the least loss lies at a singular matrix. Point is then
	// just inside the positive definite ones.
	Singular bool
	// Remaining estimates how far Loss is above the least, unless the run converged. It is the decrease that a
	// short run of [model.Auto] from Point finds, so the truth is no smaller.
	// It is zero for model.Auto itself, which has used all that it found, and for a problem with no full loss.
	Remaining float64
	// Violation is the most by which a constraint's value lies outside its bounds.
	Violation float64
	// Multipliers has, for each function of each constraint, how fast the least loss grows as its bound is raised.
	Multipliers [][]float64
	// Notes say what is known of an end that is not a minimum, and what may help.
	Notes []spd.Note
}

// Minimize runs an optimizer on p. A run that diverges, runs out of time or is cancelled is not an error:
// its Result has the last finite point, and Stop says what happened.
func Minimize(ctx context.Context, p tasks.Problem, o Options) (Result, error) {
	if o.Steps < 0 || o.Calls < 0 || o.TimeLimit < 0 || !(o.Tolerance >= 0) {
		return Result{}, fault.Inputf(
			"the steps (%d), calls (%d), time limit (%v) and tolerance (%g) must not be negative",
			o.Steps, o.Calls, o.TimeLimit, o.Tolerance)
	}
	if err := afford(ctx, p, 1); err != nil {
		return Result{}, err
	}

	if len(o.Constraints) > 0 || !o.L1.IsZero() {
		return minimizeConstrained(ctx, p, o)
	}
	r, err := loop.Minimize(ctx, p, o.ofLoop())
	return resultOf(r), err
}

func minimizeConstrained(ctx context.Context, p tasks.Problem, o Options) (Result, error) {
	options := constrain.Options{Options: o.ofLoop(), L1: o.L1}
	for _, c := range o.Constraints {
		options.Constraints = append(options.Constraints, constrain.Constraint(c))
	}

	end, err := constrain.Minimize(ctx, p, options)
	r := resultOf(end.Result)
	r.Violation = end.Violation
	r.Multipliers = end.Multipliers
	return r, err
}

// Probe returns the step size, to within a factor of two, with which a short run ends at the lowest full
// loss. It reads four of the options: Optimizer, a [model.Tunable] whose other settings are kept (nil
// means bounded RSGD with a fixed step); Steps (zero means 50); Seed; and Start.
func Probe(ctx context.Context, p tasks.Problem, o Options) (float64, error) {
	return tune.Probe(ctx, p, o.ofLoop())
}

func (o Options) ofLoop() loop.Options {
	return loop.Options{
		Optimizer:   o.Optimizer,
		Steps:       o.Steps,
		Calls:       o.Calls,
		TimeLimit:   o.TimeLimit,
		Tolerance:   o.Tolerance,
		Seed:        o.Seed,
		Start:       o.Start,
		OnStep:      o.OnStep,
		NoRemaining: o.NoRemaining,
		WithRate:    tune.WithRate,
	}
}

func resultOf(r loop.Result) Result {
	return Result{
		Point:        r.Point,
		Loss:         r.Loss,
		StartLoss:    r.StartLoss,
		GradientNorm: r.GradientNorm,
		Gradient:     r.Gradient,
		Stop:         r.Stop,
		Steps:        r.Steps,
		Evaluations:  r.Evaluations,
		Elapsed:      r.Elapsed,
		Calls:        r.Calls,
		Optimizer:    r.Optimizer,
		Singular:     r.Singular,
		Remaining:    r.Remaining,
		Notes:        r.Notes,
	}
}
