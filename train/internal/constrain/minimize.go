package constrain

import (
	"context"
	"slices"
	"time"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
	"github.com/spdopt/spdopt/train/internal/loop"
)

// defaultSteps is for all the rounds together.
const defaultSteps = 50_000

// Options are those of train.Minimize, and are described there.
type Options struct {
	loop.Options
	Constraints []Constraint
	L1          tasks.Point
}

// A method is the state of one run.
type method struct {
	problem tasks.Problem // with its loss metered
	options Options
	meter   *loop.Meter
	layout  layout

	functions []*function  // one for each of the user's constraints
	rows      []*row       // their scalar constraints
	l1        []*penalised // the entries that have an L1 weight
	terms     []*term      // of the rows and of those entries

	x         []float64      // the current point, flat; it is replaced and never changed, so others may keep it
	y         geometry.Point // the same in the solver's variables: see stretch.go
	reference []float64      // a point of the usual shape, for the solver; a round's own start may be singular
	scales                   // at x
	linearity linearity

	start  loop.Result // the first point, and its loss
	last   loop.Result // the end of the last subproblem
	work   work
	answer []float64 // the polished x, once the run has converged
}

// work is what all the subproblems have taken.
type work struct {
	steps, evaluations int
	elapsed            time.Duration
}

// Minimize runs the method on a valid problem.
func Minimize(ctx context.Context, p tasks.Problem, o Options) (Result, error) {
	o.Options = o.Complete(p, defaultSteps)
	ctx, meter := loop.NewMeter(ctx, o.Options)
	defer meter.Close()

	m, err := newMethod(ctx, meter.Watch(p), o, meter)
	if err != nil {
		return Result{}, err
	}

	m.reserveCalls(1) // for the figures of the result
	stop, err := m.run(ctx)
	if err != nil {
		return Result{}, err
	}
	m.reserveCalls(0)
	return m.result(stop), nil
}

// run takes the two phases, and returns why it has ended. In the functions that it calls, an empty Stop means that the
// run goes on.
func (m *method) run(ctx context.Context) (model.Stop, error) {
	err := m.examineConstraints(ctx)
	if ctx.Err() != nil { // the values that were refused are NaN, so the error says nothing
		return loop.Interruption(ctx), nil
	}
	if err != nil {
		return "", err
	}

	if stop, err := m.findFeasible(ctx); stop != "" || err != nil {
		return stop, err
	}
	return m.descend(ctx)
}

// newMethod checks the input, and takes the loss and the constraints at the start.
func newMethod(ctx context.Context, p tasks.Problem, o Options, meter *loop.Meter) (*method, error) {
	if err := validate(ctx, p, o); err != nil {
		return nil, err
	}
	it, err := loop.Begin(p, o.Start, o.Seed)
	if err != nil {
		return nil, err
	}

	m := &method{problem: p, options: o, meter: meter, layout: newLayout(p.Space()), y: it.Here().Clone()}
	if m.l1, err = penalisedEntries(o.L1, m.layout); err != nil {
		return nil, err
	}
	for _, e := range m.l1 {
		m.terms = append(m.terms, &e.term)
	}

	m.x = slices.Clone(m.y.Value)
	m.start = loop.Result{Point: p.View(m.x), Loss: it.Loss() + m.l1Norm(m.x)}
	m.last.Optimizer = o.Optimizer
	m.reference = m.x
	if p.Start != nil {
		if own, err := p.Place(p.Start()); err == nil {
			m.reference = own.Value
		}
	}

	// The loss is measured first and alone, since the constraints cannot be differenced without sizes.
	meter.Reserve(1) // for the result's loss, however many calls the measuring takes
	m.scales = firstScales(m.layout)
	m.measureSizes(ctx, withLoss)

	for k, c := range o.Constraints {
		m.addConstraint(c, k+1)
	}
	return m, nil
}

func validate(ctx context.Context, p tasks.Problem, o Options) error {
	// The method and its subproblems hold so many copies of the point, and so many of each row's gradient.
	const points, gradients = 60, 3

	if p.Full == nil || p.Draw != nil && !o.IsAuto() {
		return fault.Inputf("constraints and an L1 penalty need the full loss; " +
			"they do not work on mini-batches, or with a stochastic loss")
	}

	rows := 0
	for k, c := range o.Constraints {
		if err := c.validate(k + 1); err != nil {
			return err
		}
		rows += len(c.Lower)
	}

	n, _, _ := geometry.Sizes(p.Space())
	return memory.Check(ctx, 8*float64(n)*(points+gradients*float64(rows)), 0)
}

func (m *method) addConstraint(c Constraint, number int) {
	if len(c.Lower) == 0 {
		return
	}

	f := m.newFunction(c, number)
	f.evaluate(m.x)
	m.functions = append(m.functions, f)
	m.rows = append(m.rows, f.rows...)
	for _, r := range f.rows {
		m.terms = append(m.terms, &r.term)
	}
}

// examineConstraints finds those that are linear, takes all the scales at the start, and checks the given gradients.
func (m *method) examineConstraints(ctx context.Context) error {
	p, q := m.nearby(1), m.nearby(2)
	for _, f := range m.functions {
		if f.finite() {
			f.tryLinear(ctx, m.x, p, q, m.sizes)
			f.differentiate(ctx, m.x, m.sizes)
		}
		if !f.finite() {
			return fault.Inputf("at the start, constraint %d or its gradient is not finite", f.number)
		}
	}
	m.linearity.confirmedAt = m.x

	m.measureSizes(ctx, withLoss)
	m.setLeastSizes()

	near := m.nearby(1)
	for _, f := range m.functions {
		if err := f.checkGradients(ctx, m.x, near); err != nil {
			return err
		}
	}
	return nil
}

// reserveCalls holds back so many calls of the loss, and of each constraint.
func (m *method) reserveCalls(calls int) {
	m.meter.Reserve(calls)
	for _, f := range m.functions {
		f.budget.reserved = calls
	}
}

// lossAt returns f(x) and a new slice with its Euclidean gradient. Both are NaN if no call is left.
func (m *method) lossAt(x []float64) (float64, []float64) {
	loss, gradient := loop.Evaluate(m.problem, m.problem.View(x))
	return loss, gradient.Flat()
}

// evaluateRows sets each row's c to its value at x.
func (m *method) evaluateRows(x []float64) {
	for _, f := range m.functions {
		f.evaluate(x)
	}
}
