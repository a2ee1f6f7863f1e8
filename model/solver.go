package model

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// Solver is a [G.Solver] for nodes that must stay positive definite, or in another geometry. Use it beside Gorgonia's
// own solvers, which step the other nodes. Its zero value is ready, and has no rate to choose. Give it the same nodes,
// in the same order, each time. They are matrices or stacks of them, in float64 or float32.
type Solver struct {
	Optimizer Optimizer // as for [NewStepper]

	// Geometry is one of [geometry.Names], and empty means "affine-invariant". In "gaussian" the nodes are a mean and
	// its covariance, in pairs.
	Geometry string

	// Steppers has one for each node, from the first step on. Their state can be saved.
	Steppers []*Stepper
}

// Step moves the nodes along their gradients, and sets those to zero, as Gorgonia's solvers do.
func (s *Solver) Step(nodes []G.ValueGrad) error {
	return s.each(nodes, func(stepper *Stepper, group []G.ValueGrad) ([]float64, error) {
		var gradient []float64
		for _, node := range group {
			grad, err := node.Grad()
			if err != nil {
				return nil, fmt.Errorf("it has no gradient; bind it with BindDualValues: %w", err)
			}
			gradient = appendEntries(gradient, grad)
			G.ZeroValue(grad)
		}
		return stepper.Step(gradient)
	})
}

// Settle writes the averaged answers into the nodes. Call it at the end of training.
func (s *Solver) Settle(nodes []G.ValueGrad) error {
	return s.each(nodes, func(stepper *Stepper, _ []G.ValueGrad) ([]float64, error) {
		return stepper.Settle(), nil
	})
}

// each moves every node, or every pair of a mean and a covariance. A move may return a point with its error.
func (s *Solver) each(nodes []G.ValueGrad, move func(*Stepper, []G.ValueGrad) ([]float64, error)) error {
	together := 1
	if s.Geometry == "gaussian" {
		together = 2
	}

	for i, group := range slices.Collect(slices.Chunk(nodes, together)) {
		var next []float64
		err := s.ready(i, group)
		if err == nil {
			next, err = move(s.Steppers[i], group)
		}

		for j := 0; len(next) > 0; j++ {
			next = next[setEntries(group[j].Value(), next):]
		}
		if err != nil {
			return fmt.Errorf("node %d: %w", i*together+1, err)
		}
	}
	return nil
}

// ready brings a stepper to where its nodes are.
func (s *Solver) ready(i int, group []G.ValueGrad) error {
	request := geometry.Request{Name: s.Geometry}
	for _, node := range group {
		value, ok := node.Value().(*tensor.Dense)
		if !ok || value == nil || value.IsScalar() || value.Dtype() != G.Float64 && value.Dtype() != G.Float32 {
			return fault.Inputf("it must have a value, which is a tensor of float64 or float32")
		}
		request.Shapes = append(request.Shapes, value.Shape())
		request.Start = appendEntries(request.Start, value)
	}
	if i < len(s.Steppers) {
		return s.Steppers[i].Set(request.Start)
	}

	g, err := geometry.Named(request)
	if err != nil {
		return err
	}
	stepper, err := NewStepper(s.Optimizer, g, request.Start)
	if err != nil {
		return err
	}

	stepper.Float32 = group[0].Value().Dtype() == G.Float32
	s.Steppers = append(s.Steppers, stepper)
	return nil
}

// places lists where a tensor's entries are in its data, row by row. A tensor that has been transposed or sliced keeps
// its data.
func places(v G.Value) []int {
	t, ok := v.(*tensor.Dense)
	if !ok || len(t.Strides()) != t.Dims() {
		return num.Sequence(0, v.Size())
	}

	all := []int{0}
	for axis, size := range t.Shape() {
		outer := all
		all = make([]int, 0, len(outer)*size)
		for _, at := range outer {
			for i := range size {
				all = append(all, at+i*t.Strides()[axis])
			}
		}
	}
	return all
}

func appendEntries(dst []float64, v G.Value) []float64 {
	double, _ := v.Data().([]float64)
	single, isSingle := v.Data().([]float32)

	for _, at := range places(v) {
		if isSingle {
			dst = append(dst, float64(single[at]))
		} else if double != nil {
			dst = append(dst, double[at])
		}
	}
	return dst
}

// setEntries returns the number that it has taken.
func setEntries(v G.Value, from []float64) int {
	double, _ := v.Data().([]float64)
	single, isSingle := v.Data().([]float32)

	for i, at := range places(v) {
		if isSingle {
			single[at] = float32(from[i])
		} else {
			double[at] = from[i]
		}
	}
	return v.Size()
}
