package model

import (
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/model/internal/rules"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
)

const (
	retreat     = 0.25 // what is left of a step, and of η, after it led to a loss that is not finite
	maxRetreats = 60   // in a row, before the run has diverged
)

// movingRun applies a rule that has a Move, with the care that it needs outside its training.
type movingRun struct {
	it               *Iterate
	matrices, vector *mover
	slow             func(state [][]float64, by float64) // lowers the step sizes after a retreat; it may be nil
	retreats         int
	result           batch.Matrices
}

// A mover runs the rule on the factors, or on the vector, and keeps their mean.
type mover struct {
	*graph.Stepper
	step, shift      batch.Matrices
	share            []float64
	mean, meanBefore batch.Matrices
	next, exp        batch.Matrices // scratch
}

func newMover(s *graph.Stepper, x batch.Matrices) *mover {
	return &mover{s, x.Clone(), x.Clone(), make([]float64, x.N), x.Clone(), x.Clone(), x.Clone(), x.Clone()}
}

func asRow(v []float64) batch.Matrices { return batch.Of(v, 1, 1, len(v)) }

func startMoving(it *Iterate, rule graph.Rule, slow func(state [][]float64, by float64)) (Step, error) {
	s, err := graph.NewStepper(rule, it.problem.Matrices, it.problem.Dim)
	if err != nil {
		return nil, err
	}
	r := &movingRun{it: it, matrices: newMover(s, it.Factor()), slow: slow, result: it.Factor().Clone()}
	if n := it.problem.Vector; n > 0 {
		if s, err = graph.NewVectorStepper(rule, n); err != nil {
			return nil, err
		}
		r.vector = newMover(s, asRow(it.Point().Vector))
	}
	return r.advance, nil
}

func (r *movingRun) advance() error {
	g := r.it.Gradient()
	if !g.Finite() {
		return r.backOff()
	}
	r.retreats = 0
	if err := r.matrices.propose(r.it.Factor(), g.Euclidean.Matrices, g.Frame.Matrices); err != nil {
		return err
	}
	if r.vector != nil {
		gradient := asRow(g.Euclidean.Vector)
		if err := r.vector.propose(asRow(r.it.Point().Vector), gradient, gradient); err != nil {
			return err
		}
	}
	if !r.move() {
		return r.backOff()
	}
	return nil
}

// propose sets the next move. A matrix whose gradient is zero sits it out, momentum and all. One whose state
// has overflowed stays where it is, and starts afresh.
func (m *mover) propose(x, gradient, frame batch.Matrices) error {
	stateOf := func(k int) [][]float64 {
		parts := make([][]float64, len(m.State))
		for i, all := range m.State {
			parts[i] = all[k*len(all)/x.N:][:len(all)/x.N]
		}
		return parts
	}
	resting := map[int][]float64{}
	for k := range x.N {
		if rules.IsZero(frame.At(k)) {
			resting[k] = slices.Concat(stateOf(k)...)
		}
	}
	step, err := m.Step(x, gradient, frame)
	if err != nil {
		return err
	}
	copy(m.step.Data, step.Data)
	clear(m.shift.Data[copy(m.shift.Data, m.Shift):])
	copy(m.share, m.Share)
	m.mean, m.meanBefore = m.meanBefore, m.mean
	for k := range x.N {
		kept, rests := resting[k]
		if !rests && isFinite(floats.Sum(m.step.At(k))+floats.Sum(m.shift.At(k))+m.share[k]) {
			continue
		}
		clear(m.step.At(k))
		clear(m.shift.At(k))
		m.share[k] = 1
		for _, part := range stateOf(k) {
			clear(part)
			kept = kept[copy(part, kept):]
		}
	}
	return nil
}

// move makes the proposed move and reports the means. It returns whether the new point is in the space.
func (r *movingRun) move() bool {
	m, step := r.matrices, tasks.Point{Matrices: r.matrices.step}
	if r.vector != nil {
		step.Vector = r.vector.shift.Data
	}
	if m.Shift == nil && !r.it.Move(step) || m.Shift != nil && !r.it.MoveTo(m.moved(r.it.Factor()), step.Vector) {
		return false
	}
	if m.Share == nil {
		return true
	}
	result, mean := tasks.Point{Matrices: r.result}, m.average(r.it.Factor())
	batch.MulSym(r.result, mean, mean.T())
	geometry.Lift(r.result)
	if r.vector != nil {
		result.Vector = r.vector.average(asRow(r.it.Point().Vector)).Data
	}
	r.it.Report(result)
	return true
}

// moved returns (A + shift)·expm(step/2).
func (m *mover) moved(factor batch.Matrices) batch.Matrices {
	floats.ScaleTo(m.next.Data, 0.5, m.step.Data)
	batch.Expm(m.exp, m.next)
	floats.AddTo(m.mean.Data, factor.Data, m.shift.Data) // the mean is set afresh after the move
	batch.Mul(m.next, m.mean, m.exp)
	return m.next
}

func (m *mover) average(x batch.Matrices) batch.Matrices {
	for k, share := range m.share {
		batch.Scale(m.mean.At(k), 1-share, m.meanBefore.At(k))
		batch.AddScaled(m.mean.At(k), share, x.At(k))
	}
	return m.mean
}

// backOff replaces the last move by a shorter one, and lowers the step sizes to match.
func (r *movingRun) backOff() error {
	for {
		moved := r.it.Undo()
		if r.retreats++; r.retreats > maxRetreats {
			return Diverged
		}
		if !moved {
			return nil // only another mini-batch can help
		}
		for _, m := range []*mover{r.matrices, r.vector} {
			if m != nil {
				floats.Scale(retreat, m.step.Data)
				floats.Scale(retreat, m.shift.Data)
				if r.slow != nil {
					r.slow(m.State, retreat)
				}
			}
		}
		if r.move() {
			return nil
		}
	}
}
