package model

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
)

const (
	retreat     = 0.25 // what is left of a step, and of η, after it led to a loss that is not finite
	maxRetreats = 60   // in a row, before the run has diverged
)

// generalRun applies the general rule with the care that it needs outside its training.
type generalRun struct {
	it       *Iterate
	matrices *graph.Stepper
	step     tasks.Point
	flat     []float64 // the memory of step
	retreats int

	// The Euclidean part is stepped as one more matrix, with its entries off the diagonal.
	vector *graph.Stepper
	packed batch.Matrices
}

func startGeneral(it *Iterate, rule graph.Rule) (Step, error) {
	r := &generalRun{it: it, flat: it.NewTangent()}
	r.step = it.problem.View(r.flat)
	var err error
	if r.matrices, err = graph.NewStepper(rule, it.problem.Matrices, it.problem.Dim); err != nil {
		return nil, err
	}
	if n := it.problem.Vector; n > 0 {
		d := int(math.Sqrt(2*float64(n))) + 2
		r.packed = batch.New(1, d, d)
		r.vector, err = graph.NewStepper(rule, 1, d)
	}
	return r.advance, err
}

func (r *generalRun) advance() error {
	g := r.it.Gradient()
	if !g.Finite() {
		return r.backOff()
	}
	r.retreats = 0
	if err := stepFrom(r.matrices, r.step.Matrices, g.Frame.Matrices); err != nil {
		return err
	}
	if r.vector != nil {
		r.offDiagonal(func(k int, upper, lower *float64) { *upper, *lower = g.Frame.Vector[k], g.Frame.Vector[k] })
		if err := stepFrom(r.vector, r.packed, r.packed); err != nil {
			return err
		}
		r.offDiagonal(func(k int, upper, _ *float64) { r.step.Vector[k] = *upper })
	}
	if !r.it.Retract(r.flat) {
		return r.backOff()
	}
	return nil
}

func (r *generalRun) offDiagonal(visit func(k int, upper, lower *float64)) {
	d, m := r.packed.Rows, r.packed.Data
	for k, i, j := 0, 1, 0; k < len(r.step.Vector); k++ {
		visit(k, &m[j*d+i], &m[i*d+j])
		if j++; j == i {
			i, j = i+1, 0
		}
	}
}

// stepFrom sets step from the gradient, which may be the same memory. A matrix whose gradient is zero sits
// the step out, momentum and all. One whose state has overflowed stays where it is, and starts afresh.
func stepFrom(s *graph.Stepper, step, gradient batch.Matrices) error {
	stateOf := func(k int) [][]float64 {
		parts := make([][]float64, len(s.State))
		for i, all := range s.State {
			parts[i] = all[k*len(all)/step.N:][:len(all)/step.N]
		}
		return parts
	}
	resting := map[int][]float64{}
	for k := range step.N {
		if isZero(gradient.At(k)) {
			resting[k] = slices.Concat(stateOf(k)...)
		}
	}
	proposed, err := s.Step(batch.Matrices{}, batch.Matrices{}, gradient)
	if err != nil {
		return err
	}
	for k := range step.N {
		kept, rests := resting[k]
		if !rests && isFinite(batch.Dot(proposed.At(k), proposed.At(k))) {
			copy(step.At(k), proposed.At(k))
			continue
		}
		clear(step.At(k))
		for _, part := range stateOf(k) {
			clear(part)
			kept = kept[copy(part, kept):]
		}
	}
	return nil
}

func isZero(x []float64) bool {
	for _, v := range x {
		if v != 0 {
			return false
		}
	}
	return true
}

// backOff replaces the last step by a shorter one, and lowers the step sizes to match.
func (r *generalRun) backOff() error {
	for {
		moved := r.it.Undo()
		if r.retreats++; r.retreats > maxRetreats {
			return Diverged
		}
		if !moved {
			return nil // only another mini-batch can help
		}
		floats.Scale(retreat, r.flat)
		for _, s := range []*graph.Stepper{r.matrices, r.vector} {
			if s != nil {
				floats.Scale(retreat, s.State[stateStep])
				floats.Scale(retreat, s.State[stateDrift])
				floats.AddConst(math.Log(retreat), s.State[stateLogRate])
				for k := range s.State[stateLogRate] {
					s.State[stateNumbers][k*numbers+numberCurvature] -= math.Log(retreat)
				}
			}
		}
		if r.it.Retract(r.flat) {
			return nil
		}
	}
}
