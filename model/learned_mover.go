package model

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/rules"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A mover runs a rule on one factor of the space, and keeps the running mean of its points.
type mover struct {
	geometry.Factor
	shelf            *shelf
	state            [][]float64 // the rule's
	lift             *lift       // of a Gaussian
	watch            *rules.Watch
	step, shift      batch.Matrices // in the shape that the rule sees
	share            []float64
	mean, meanBefore []float64 // laid out as a value, with factors in place of matrices
	shifts, averages bool
}

func (o *Learned) newMover(it *Iterate, f geometry.Factor) (*mover, error) {
	last := f.Parts()[len(f.Parts())-1]
	form := ruleForm{n: last.N, d: last.Rows}
	switch f.Geometry.(type) {
	case geometry.Gaussian:
		form.d, form.inFrame = form.d+1, true
	case geometry.Euclidean:
		form.d, form.vector = last.Tangent, true
	}
	if form.vector && o.rule.Vector == nil {
		return nil, fault.Inputf("the %s optimizer moves matrices only, and the problem has a Euclidean part; use %s", o.Name(), General)
	} else if !form.vector && o.Fits(form.d) != nil {
		return nil, o.Fits(form.d)
	}
	m := &mover{Factor: f, shelf: o.shelves.of(form), step: batch.New(form.n, form.d, form.d), share: make([]float64, form.n)}
	s, err := m.shelf.borrow()
	if err != nil {
		return nil, err
	}
	defer m.shelf.putBack(s)
	if form.vector {
		m.step = batch.New(1, 1, form.d)
	}
	m.shift, m.shifts, m.averages = m.step.Clone(), s.Shift != nil, s.Share != nil
	m.mean = m.roots(make([]float64, len(f.Point(it.Here()).Value)), it.Here())
	m.meanBefore = slices.Clone(m.mean)
	it.keep(&m.step.Data, &m.shift.Data, &m.share, &m.mean, &m.meanBefore)
	m.state = make([][]float64, len(s.State))
	for i, part := range s.State {
		m.state[i] = make([]float64, len(part))
		it.keep(&m.state[i])
	}
	if g, ok := f.Geometry.(geometry.Gaussian); ok {
		m.lift = &lift{g, batch.Identity(form.n, form.d), batch.Identity(form.n, form.d), make([]float64, 2*form.n)}
		it.keep(&m.lift.turn.Data, &m.lift.turnBefore.Data, &m.lift.sizes)
	}
	if rules.Of(o.architecture.Name).Adaptive && !o.architecture.FrameOnly {
		m.watch = rules.NewWatch(form.n, len(m.step.At(0)))
		it.keep(&m.watch.Memory)
	}
	return m, nil
}

// inputs returns the factor, gradient and frame of [graph.Inputs].
func (m *mover) inputs(s *work.Scratch, x geometry.Point, g *Gradient) (factor, gradient, frame batch.Matrices) {
	like := func(data []float64) batch.Matrices { return batch.Of(data, m.step.N, m.step.Rows, m.step.Cols) }
	euclidean := m.Point(geometry.Point{Value: g.euclidean, Own: x.Own}).Value
	switch space := m.Geometry.(type) {
	case geometry.Gaussian:
		frame = m.lift.gradient(s, m.Tangent(g.Tangent))
		return frame, frame, frame // of which the rule reads the last alone
	case geometry.Euclidean:
		frame = like(m.Tangent(g.Tangent))
		return like(floats.ScaleTo(s.Floats(len(euclidean)), 1/cmp.Or(space.Scale, 1), m.Point(x).Value)), frame, frame
	}
	return m.Geometry.(geometry.AffineInvariant).Factor(m.Point(x)), like(euclidean), like(m.Tangent(g.Tangent))
}

// propose sets the next move. With care, a matrix whose gradient is zero sits it out, momentum and all, and one whose state
// has overflowed stays where it is and starts afresh.
func (m *mover) propose(x geometry.Point, g *Gradient, careful bool) error {
	s, err := m.shelf.borrow()
	if err != nil {
		return err
	}
	defer m.shelf.putBack(s)
	scratch := work.Borrow()
	defer scratch.Release()
	factor, gradient, frame := m.inputs(scratch, x, g)
	if m.watch != nil {
		m.watch.Look(frame.Data, m.state)
	}
	for i, part := range m.state {
		copy(s.State[i], part)
	}
	step, next, err := s.Propose(factor, gradient, frame)
	if err != nil {
		return err
	}
	copy(m.step.Data, step.Data)
	copy(m.shift.Data, s.Shift)
	copy(m.share, s.Share)
	m.mean, m.meanBefore = m.meanBefore, m.mean
	for k := range frame.N {
		rests := careful && num.AllZero(frame.At(k))
		overflowed := careful && !isFinite(floats.Sum(m.step.At(k))+floats.Sum(m.shift.At(k))+m.share[k])
		if rests || overflowed {
			clear(m.step.At(k))
			clear(m.shift.At(k))
			m.share[k] = 1
		}
		for i, part := range m.state {
			size := len(part) / frame.N
			if own := part[k*size:][:size]; !rests && overflowed {
				clear(own)
			} else if !rests {
				copy(own, next[i][k*size:])
			}
		}
	}
	return nil
}

// move sets the mover's part of dst. It returns the length of the move, and whether that stayed in the space.
func (m *mover) move(dst, x geometry.Point) (moved float64, ok bool) {
	s := work.Borrow()
	defer s.Release()
	dst, x = m.Point(dst), m.Point(x)
	step := m.step.Data
	switch g := m.Geometry.(type) {
	case geometry.Euclidean:
		step = m.shift.Data
	case geometry.Gaussian:
		return floats.Norm(step, math.Inf(1)), m.lift.move(s, dst, x, m.step)
	case geometry.AffineInvariant:
		if m.shifts { // to (A + shift)·expm(step/2)
			stack := func(data []float64) batch.Matrices { return batch.Of(data, m.step.N, g.Dim, g.Dim) }
			next, exp := stack(floats.ScaleTo(s.Floats(len(step)), 0.5, step)), stack(s.Floats(len(step)))
			batch.Expm(exp, next)
			batch.Mul(next, stack(floats.AddTo(s.Floats(len(step)), g.Factor(x).Data, m.shift.Data)), exp)
			ok = g.PlaceFactor(dst, next)
			return relativeChange(stack(x.Value), stack(dst.Value)), ok
		}
	}
	for one := range slices.Chunk(step, len(step)/m.step.N) {
		moved = max(moved, math.Sqrt(floats.Dot(one, one)))
	}
	return moved, m.Retract(dst, x, step)
}

// roots sets dst to the mover's part of x's value, with each matrix replaced by its factor.
func (m *mover) roots(dst []float64, x geometry.Point) []float64 {
	copy(dst, m.Point(x).Value)
	if g, ok := m.Geometry.(interface {
		Factor(geometry.Point) batch.Matrices
	}); ok {
		factor := g.Factor(m.Point(x)).Data
		copy(dst[len(dst)-len(factor):], factor)
	}
	return dst
}

// average adds x to the mean, and sets the mover's part of result to that.
func (m *mover) average(result, x geometry.Point) {
	s := work.Borrow()
	defer s.Release()
	stacks := func(value []float64) []batch.Matrices { return geometry.Stacks(m.Geometry, value) }
	before, now, results := stacks(m.meanBefore), stacks(m.roots(s.Floats(len(m.mean)), x)), stacks(m.Point(result).Value)
	for i, mean := range stacks(m.mean) {
		for k, share := range m.share {
			batch.Scale(mean.At(k), 1-share, before[i].At(k))
			batch.AddScaled(mean.At(k), share, now[i].At(k))
		}
		if copy(results[i].Data, mean.Data); m.Parts()[i].Kind == geometry.Definite {
			batch.MulSym(results[i], mean, mean.T())
			geometry.Lift(results[i])
		}
	}
}
