package learned

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A Run has a stack for each factor of a space, and moves that space's points. It is not safe for concurrent use.
type Run struct {
	Stacks []*Stack

	// Result is the answer so far, as a value.
	Result []float64

	factors       []geometry.Factor
	moved, lifted atomic.Bool
}

// framed is a geometry whose points have factors.
type framed interface {
	Factor(geometry.Point) batch.Matrices
	Guarded(geometry.Point) bool
}

// Start begins a run at a point of a geometry that it [Suits].
func (r *Rule) Start(g geometry.Geometry, x geometry.Point) (*Run, error) {
	run := &Run{Result: slices.Clone(x.Value), factors: geometry.Factors(g)}
	for _, f := range run.factors {
		s, err := r.NewStack(f.Geometry)
		if err != nil {
			return nil, err
		}

		s.Rows = make([]float64, f.Parts()[0].N*s.Width())
		s.beginAll(f.Geometry, f.Point(x))
		run.Stacks = append(run.Stacks, s)
	}
	return run, nil
}

// beginAll keeps the point's own factors.
func (s *Stack) beginAll(g geometry.Geometry, x geometry.Point) {
	one, value := geometry.NewPoint(s.one), s.split(x.Value)
	for unit := range s.Units() {
		value.gather(one.Value, s.sizes, unit)
		if g, ok := g.(framed); ok {
			copy(s.one.(framed).Factor(one).Data, g.Factor(x).At(unit))
		}
		s.begin(s.row(unit), one)
	}
}

// split cuts a stack's flat value or gradient into its parts.
func (s *Stack) split(flat []float64) (parts Parts[float64]) {
	for _, size := range s.sizes {
		parts = append(parts, flat[:size*s.Units()])
		flat = flat[size*s.Units():]
	}
	return parts
}

// share is factor i's, of a flat value or gradient of the whole space.
func (r *Run) share(i int, flat []float64, x geometry.Point) Parts[float64] {
	return r.Stacks[i].split(r.factors[i].Point(geometry.Point{Value: flat, Own: x.Own}).Value)
}

// view is a stack on its part of x. It keeps the factors of x, and the Result, in step with the value.
func (r *Run) view(i int, x geometry.Point) View[float64] {
	s, f, results := r.Stacks[i], r.factors[i], r.share(i, r.Result, x)

	arrived := func(unit int, point, result geometry.Point) {
		r.moved.Store(true)
		results.scatter(result.Value, s.sizes, unit)

		if one, ok := s.one.(framed); ok {
			copy(f.Geometry.(framed).Factor(f.Point(x)).At(unit), one.Factor(point).Data)
			if one.Guarded(point) {
				r.lifted.Store(true)
			}
		}
	}
	return View[float64]{Stack: s, Value: r.share(i, x.Value, x), Arrived: arrived}
}

// Step is [View.Step] on each factor of x, and reports whether anything has moved.
func (r *Run) Step(x geometry.Point, gradient []float64) (moved bool, err error) {
	r.moved.Store(false)
	for i := range r.Stacks {
		err = cmp.Or(err, r.view(i, x).Step(r.share(i, gradient, x), nil))
	}
	return r.moved.Load(), err
}

// TakeIn is [View.TakeIn] on each factor of x.
func (r *Run) TakeIn(x geometry.Point) (err error) {
	for i := range r.Stacks {
		err = cmp.Or(err, r.view(i, x).TakeIn())
	}
	return err
}

// Remembers reports whether any unit would keep its memory if the caller overwrote the point x with this value.
func (r *Run) Remembers(x geometry.Point, value []float64) bool {
	for i, s := range r.Stacks {
		m, parts := &machine{one: geometry.NewPoint(s.one), other: geometry.NewPoint(s.one)}, r.share(i, value, x)
		for unit := range s.Units() {
			if parts.gather(m.one.Value, s.sizes, unit); s.isNear(m, s.row(unit), m.one.Value) {
				return true
			}
		}
	}
	return false
}

// Lifted reports whether a matrix has had to be held back from becoming singular to rounding.
func (r *Run) Lifted() bool { return r.lifted.Load() }

// Alarm is the first of the stacks'.
func (r *Run) Alarm() (err error) {
	for _, s := range r.Stacks {
		err = cmp.Or(err, s.Alarm())
	}
	return err
}
