package graph

import (
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
)

// A Stepper applies a [Rule] to n problems, forward only. It is not safe for concurrent use.
type Stepper struct {
	// State has each part of the rule's state for all the problems. It may be changed in place.
	State [][]float64

	inputs  [3][]float64 // factor, gradient and frame
	read    [3]bool      // whether the rule uses each
	lowered *op.Lowered
}

// NewStepper compiles the rule's update for n problems of size d, from a zero state.
func NewStepper(r Rule, n, d int) (*Stepper, error) {
	s := &Stepper{}
	var err error
	s.lowered, err = lower(func(g *G.ExprGraph) []*G.Node {
		var in Inputs
		in, s.State = r.bind(g, n, d)
		nodes := []**G.Node{&in.Factor, &in.Gradient, &in.Frame}
		for i, node := range nodes {
			s.inputs[i] = make([]float64, n*d*d)
			*node = input(g, s.inputs[i], op.Result{Shape: []int{n, d, d}, Symmetric: i > 0})
		}
		step, state := r.update(in)
		outputs := detached(append(state, step)...)
		for i, node := range nodes {
			s.read[i] = g.To((*node).ID()).Next()
		}
		return outputs
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Step advances the state and returns the step, which is good until the next call.
// Its arguments are those of [Inputs].
func (s *Stepper) Step(factor, gradient, frame batch.Matrices) (batch.Matrices, error) {
	for i, m := range [...]batch.Matrices{factor, gradient, frame} {
		if s.read[i] {
			copy(s.inputs[i], m.Data)
		}
	}
	if err := s.lowered.Run(); err != nil {
		return batch.Matrices{}, err
	}
	for i, part := range s.State {
		copy(part, s.lowered.Outputs[i])
	}
	return batch.Of(s.lowered.Outputs[len(s.State)], frame.N, frame.Rows, frame.Cols), nil
}
