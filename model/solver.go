package model

import (
	"errors"
	"fmt"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// Solver is a [G.Solver] for nodes that must stay positive definite, or in another geometry. Use it beside Gorgonia's own solvers,
// which step the other nodes. Its zero value is ready, and has no rate to choose. Give it the same nodes, in the same order, each
// time. They are matrices or stacks of them, in float64 or float32.
type Solver struct {
	Optimizer Optimizer // as for [NewStepper]
	Geometry  string    // one of [geometry.Names]; empty means "affine-invariant". In "gaussian" the nodes are a mean and its covariance, in pairs.

	// Steppers has one for each node, from the first step on. Their state can be saved.
	Steppers []*Stepper
}

// Step moves the nodes along their gradients, and sets those to zero, as Gorgonia's solvers do.
func (s *Solver) Step(nodes []G.ValueGrad) error {
	return s.each(nodes, true, func(stepper *Stepper, gradient []float64) ([]float64, error) { return stepper.Step(gradient) })
}

// Settle writes the averaged answers into the nodes. Call it at the end of training.
func (s *Solver) Settle(nodes []G.ValueGrad) error {
	return s.each(nodes, false, func(stepper *Stepper, _ []float64) ([]float64, error) { return stepper.Settle(), nil })
}

func (s *Solver) each(nodes []G.ValueGrad, steps bool, move func(*Stepper, []float64) ([]float64, error)) error {
	together := 1
	if s.Geometry == "gaussian" {
		together = 2
	}
	for i := 0; i < len(nodes); i += together {
		request, group := geometry.Request{Name: s.Geometry}, nodes[i:min(i+together, len(nodes))]
		var gradient []float64
		for _, node := range group {
			request.Shapes, request.Start = append(request.Shapes, node.Value().Shape()), appendNumbers(request.Start, node.Value())
			if !steps {
				continue
			}
			grad, err := node.Grad()
			if err != nil {
				return fmt.Errorf("node %d has no gradient; bind it with BindDualValues: %w", i+1, err)
			}
			gradient = appendNumbers(gradient, grad)
			G.ZeroValue(grad)
		}
		if err := s.ready(i/together, request, group[0].Value().Dtype() == G.Float32); err != nil {
			return fmt.Errorf("node %d: %w", i+1, err)
		}
		next, err := move(s.Steppers[i/together], gradient)
		for j := 0; j < len(group) && (err == nil || errors.Is(err, Diverged)); j++ {
			next = next[setNumbers(group[j].Value(), next):]
		}
		if err != nil {
			return fmt.Errorf("node %d: %w", i+1, err)
		}
	}
	return nil
}

// ready brings a stepper to where its nodes are.
func (s *Solver) ready(i int, r geometry.Request, single bool) error {
	if len(r.Start) == 0 {
		return fault.Inputf("it must be a tensor of float64 or float32")
	}
	if i < len(s.Steppers) {
		return s.Steppers[i].Set(r.Start)
	}
	g, err := geometry.Named(r)
	if err != nil {
		return err
	}
	stepper, err := NewStepper(s.Optimizer, g, r.Start)
	if err == nil {
		stepper.Float32, s.Steppers = single, append(s.Steppers, stepper)
	}
	return err
}

func appendNumbers(dst []float64, v G.Value) []float64 {
	switch data := v.Data().(type) {
	case []float64:
		return append(dst, data...)
	case []float32:
		for _, x := range data {
			dst = append(dst, float64(x))
		}
	}
	return dst
}

func setNumbers(v G.Value, from []float64) int {
	if single, ok := v.Data().([]float32); ok {
		for i := range single {
			single[i] = float32(from[i])
		}
		return len(single)
	}
	return copy(v.Data().([]float64), from)
}
