package constrain

import (
	"context"
	"math"
	"slices"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A Constraint holds some functions of the point within bounds. It is described at train.Constraint.
type Constraint struct {
	Lower, Upper []float64
	Values       func(x tasks.Point, values []float64)
	Gradients    func(x tasks.Point, gradients []tasks.Point)
	Batch        func(points []tasks.Point, values []float64)
}

func (c Constraint) validate(number int) error {
	if c.Values == nil && c.Batch == nil || len(c.Lower) != len(c.Upper) {
		return fault.Inputf("constraint %d needs its Values, and as many lower bounds as upper ones", number)
	}
	for i, lower := range c.Lower {
		if upper := c.Upper[i]; !(lower <= upper) || math.IsInf(lower, 1) || math.IsInf(upper, -1) {
			return fault.Inputf("constraint %d asks for a value from %g to %g, and there is none", number, lower, upper)
		}
	}
	return nil
}

// A function is a Constraint in a run. It keeps the value and the gradient of each of its rows up to date, with as
// few calls of the user's code as it can. Where no call is left, they are NaN.
type function struct {
	Constraint
	number int // from 1, for messages
	rows   []*row

	problem tasks.Problem
	layout  layout
	budget  budget

	// anchor is the last point at which the user's values are known, and anchored has them.
	anchor, anchored []float64
	// differentiated is the point at which the rows' gradients hold.
	differentiated []float64
	// linear says that they hold everywhere, as far as is known: see linear.go.
	linear bool
}

// A budget counts the calls of one constraint. A differenced Jacobian counts as one. A given one is free, as the
// loss's gradient is: it is only taken where the values were.
type budget struct {
	calls    int
	limit    int    // zero if there is none
	reserved int    // of the limit, for a last look at the result
	exhaust  func() // ends the run
}

// spend reports whether so many more calls may be made, and counts them.
func (b *budget) spend(calls int) bool {
	if b.limit > 0 && b.calls+calls > b.limit-b.reserved {
		b.exhaust()
		return false
	}
	b.calls += calls
	return true
}

func (m *method) newFunction(c Constraint, number int) *function {
	f := &function{
		Constraint: c,
		number:     number,
		problem:    m.problem,
		layout:     m.layout,
		budget:     budget{limit: m.options.Calls, exhaust: m.meter.Exhaust},
	}
	for i := range c.Lower {
		f.rows = append(f.rows, &row{term: term{unit: 1}, lower: c.Lower[i], upper: c.Upper[i], of: f})
	}
	f.setGradients(f.newJacobian())
	return f
}

// evaluate sets each row's c to its value at x.
func (f *function) evaluate(x []float64) {
	if f.linear {
		f.setValues(f.extrapolate(x))
		return
	}
	f.evaluateExactly(x)
}

// evaluateExactly is evaluate by the user's code, even if the function seems linear.
func (f *function) evaluateExactly(x []float64) {
	if slices.Equal(x, f.anchor) {
		f.setValues(f.anchored)
		return
	}

	values := f.valuesAt(x)[0]
	f.setValues(values)
	if num.AllFinite(values) {
		f.anchor, f.anchored = slices.Clone(x), values
	}
}

func (f *function) setValues(values []float64) {
	for i, r := range f.rows {
		r.c = values[i]
	}
}

// valuesAt returns the values at each point, for a call each.
func (f *function) valuesAt(points ...[]float64) [][]float64 {
	if !f.budget.spend(len(points)) {
		return slices.Repeat([][]float64{undefined(len(f.rows))}, len(points))
	}
	return f.call(points)
}

// call is valuesAt outside the budget.
func (f *function) call(points [][]float64) [][]float64 {
	n := len(f.rows)
	all := make([]float64, len(points)*n)
	values := slices.Collect(slices.Chunk(all, n))

	views := f.views(points)
	if f.Batch != nil {
		f.Batch(views, all)
		return values
	}
	for k, x := range views {
		f.Values(x, values[k])
	}
	return values
}

func (f *function) views(flat [][]float64) []tasks.Point {
	points := make([]tasks.Point, len(flat))
	for k, value := range flat {
		points[k] = f.problem.View(value)
	}
	return points
}

// differentiate sets each row's gradient to that at x, where the entries have those sizes.
func (f *function) differentiate(ctx context.Context, x, sizes []float64) {
	if f.linear || slices.Equal(x, f.differentiated) {
		return
	}
	f.setGradients(f.jacobian(ctx, x, sizes))
	f.differentiated = slices.Clone(x)
}

// forgetDifferences has them taken again, even at the same point.
func (f *function) forgetDifferences() {
	if f.Gradients == nil {
		f.differentiated = nil
	}
}

func (f *function) setGradients(jacobian [][]float64) {
	for i, r := range f.rows {
		r.gradient = jacobian[i]
	}
}

// jacobian returns a new gradient at x for each row. Its matrices are symmetric where the point's are.
func (f *function) jacobian(ctx context.Context, x, sizes []float64) [][]float64 {
	if f.Gradients == nil {
		return f.differences(ctx, x, sizes)
	}

	jacobian := f.newJacobian()
	f.Gradients(f.problem.View(x), f.views(jacobian))
	for _, gradient := range jacobian {
		geometry.Symmetrize(f.layout.space, gradient)
	}
	return jacobian
}

func (f *function) newJacobian() [][]float64 {
	n := len(f.layout.mirror)
	return slices.Collect(slices.Chunk(make([]float64, len(f.rows)*n), n))
}

// finite reports whether every row's value and gradient are.
func (f *function) finite() bool {
	return !slices.ContainsFunc(f.rows, func(r *row) bool { return !num.Finite(r.c) || !num.AllFinite(r.gradient) })
}

func undefined(n int) []float64 { return slices.Repeat([]float64{math.NaN()}, n) }
