package loop

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
)

// DefaultSteps is the length of a run that is given none.
const DefaultSteps = 1000

// Options are those of train.Minimize that every run has. They are described there.
type Options struct {
	Optimizer   model.Optimizer
	Steps       int
	Calls       int
	TimeLimit   time.Duration
	Tolerance   float64
	Seed        uint64
	Start       tasks.Point
	OnStep      func(it *model.Iterate)
	NoRemaining bool

	// WithRate, unless it is nil, returns the Optimizer with a step size if it lacks one.
	WithRate func(ctx context.Context, p tasks.Problem, o Options) (model.Optimizer, error)
}

// Complete fills in the defaults for a run on p.
func (o Options) Complete(p tasks.Problem, defaultSteps int) Options {
	o.Steps = cmp.Or(o.Steps, defaultSteps)
	o.Optimizer = cmp.Or[model.Optimizer](o.Optimizer, model.Auto{})
	if o.IsAuto() && o.Start.IsZero() && p.Start != nil {
		o.Start = p.Start()
	}
	return o
}

// IsAuto reports whether the optimizer is the default one.
func (o Options) IsAuto() bool { return o.Optimizer == model.Optimizer(model.Auto{}) }

// A Result is the end of a run. Its fields are described at train.Result.
type Result struct {
	Point        tasks.Point
	Loss         float64
	StartLoss    float64
	GradientNorm float64
	Gradient     tasks.Point
	Stop         model.Stop
	Steps        int
	Evaluations  int
	Elapsed      time.Duration
	Calls        int
	Optimizer    model.Optimizer
	Guarded      bool // on the way, a matrix was held back from becoming singular to rounding
	Singular     bool
	Remaining    float64
	Notes        []fault.Note
}

// A minimization is one call of [Minimize].
type minimization struct {
	problem tasks.Problem // with its losses metered
	options Options
	meter   *Meter

	run    Run
	start  Result // what is known of the first point
	result Result
}

// Minimize runs an optimizer on a valid problem, in four stages. It checks the start, takes steps until something
// ends them, judges the last point by the full loss, and says what it can of the ending.
func Minimize(ctx context.Context, p tasks.Problem, o Options) (Result, error) {
	o = o.Complete(p, DefaultSteps)
	if p.Full == nil && p.StandIn == 0 {
		p.StandIn = o.standIn()
		if p.StandIn < tasks.StandInBatches {
			o.Tolerance = 0 // the gradient of so few mini-batches could pass it by luck
		}
	}
	ctx, meter := NewMeter(ctx, o)
	defer meter.Close()

	m := &minimization{problem: meter.Watch(p), options: o, meter: meter}
	if err := m.begin(ctx); err != nil {
		return Result{}, err
	}

	meter.Reserve(CallsPerLook(m.problem)) // for the last point
	stop, err := m.iterate(ctx)
	if err != nil {
		return Result{}, err
	}
	meter.Reserve(0)

	m.conclude(ctx, stop)
	m.result.Calls = meter.Calls()
	return m.result, nil
}

// standIn is the number of mini-batches that stand in for a full loss. A run looks at that twice, and the two looks
// take a tenth of its calls at most. A tolerance is worth all of them, as far as a limit on the calls allows.
func (o Options) standIn() int {
	const stepsPerBatch = 20

	calls := cmp.Or(o.Calls, math.MaxInt)
	if o.Tolerance == 0 {
		calls = min(calls, o.Steps)
	}
	return min(max(calls/stepsPerBatch, 1), tasks.StandInBatches)
}

// CallsPerLook is the cost of one value of the full loss, or of what stands in for it.
func CallsPerLook(p tasks.Problem) int {
	if p.Full == nil {
		return cmp.Or(p.StandIn, tasks.StandInBatches)
	}
	return 1
}

func (m *minimization) begin(ctx context.Context) error {
	o := m.options
	if look := CallsPerLook(m.problem); o.Calls > 0 && o.Calls < look {
		return fault.Inputf("with no full loss, judging a point takes %d calls; allow more than %d", look, o.Calls)
	}
	it, err := Begin(m.problem, o.Start, o.Seed)
	if err != nil {
		return err
	}

	it.Tolerance = o.Tolerance
	it.Limit = min(o.Steps, cmp.Or(o.Calls, o.Steps))
	it.Interrupted = func() bool { return ctx.Err() != nil }
	m.run.Iterate = it

	m.result = Result{StartLoss: it.Loss(), Optimizer: o.Optimizer}
	m.result.read(it)
	m.start = m.result
	return nil
}

// iterate takes the steps, and returns why they ended.
func (m *minimization) iterate(ctx context.Context) (model.Stop, error) {
	o := m.options
	converged := m.converged()
	if converged {
		o.Steps = 1 // of the search for a step size, which can learn nothing at a minimum
	}

	if o.WithRate != nil {
		optimizer, err := o.WithRate(ctx, m.problem, o)
		if err != nil && ctx.Err() != nil {
			return Interruption(ctx), nil
		}
		if err != nil {
			return "", err
		}
		m.result.Optimizer = optimizer
	}

	// Bad settings are refused even if no step is needed.
	step, err := m.result.Optimizer.Start(m.run.Iterate)
	if err != nil {
		return "", err
	}
	m.run.Step = step

	if converged {
		return model.Converged, nil
	}
	return m.run.Until(ctx, o.Steps, o.OnStep)
}

// converged tests a point that no step has tested: the first, or the last.
func (m *minimization) converged() bool {
	if m.options.IsAuto() && m.options.Tolerance > 0 {
		return false // Auto asks more of a tolerance than this test does
	}
	if m.problem.Full == nil && m.options.Tolerance == 0 {
		return false // a few mini-batches cannot show a minimum
	}
	return m.run.Iterate.Converged()
}

// read takes the figures of the point at which it stands.
func (r *Result) read(it *model.Iterate) {
	r.Point = it.Point().Clone()
	r.GradientNorm = it.GradientNorm()
	r.Loss = it.Loss()
	r.Guarded = it.Guarded()
}

// Evaluate returns the full loss at x, with its Euclidean gradient. Both are NaN if no call is left.
func Evaluate(p tasks.Problem, x tasks.Point) (loss float64, gradient tasks.Point) {
	gradient = p.View(slices.Repeat([]float64{math.NaN()}, len(x.Flat())))
	return p.Full(x, gradient), gradient
}
