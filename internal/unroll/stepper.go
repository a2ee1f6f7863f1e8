package unroll

import (
	"errors"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
)

// A Stepper applies a [Rule] to n problems, forward only. It is not safe for concurrent use.
type Stepper struct {
	// State has each part of the rule's state for all the problems. It may be changed in place.
	State [][]float64

	// Shift and Share are those of the last step's [Move], or nil where the rule gives none.
	Shift, Share []float64

	step    []float64
	inputs  [3][]float64 // factor, gradient and frame
	lowered *op.Lowered
}

// NewStepper compiles the rule's update for n problems of size d, from a zero state.
func NewStepper(r graph.Rule, n, d int) (*Stepper, error) {
	return newStepper(r, r, []int{n, d, d}, false)
}

// NewVectorStepper compiles the rule's Vector for one Euclidean part. Give [Stepper.Step] the vector as the
// factor and its gradient as the gradient, and read the step from Shift.
func NewVectorStepper(r graph.Rule, length int) (*Stepper, error) {
	if r.Vector == nil {
		return nil, errors.New("the rule cannot move a Euclidean part")
	}
	return newStepper(r, *r.Vector, []int{1, 1, length}, true)
}

func newStepper(weights, r graph.Rule, shape []int, vector bool) (*Stepper, error) {
	s := &Stepper{}
	var results []*[]float64
	var err error
	s.lowered, err = op.Build(func(g *G.ExprGraph) []*G.Node {
		in := graph.Inputs{Weights: weightsIn(g, weights)}
		for _, part := range stateOf(r, shape[0], shape[2]) {
			input := newInput(g, part)
			in.State, s.State = append(in.State, input.Node), append(s.State, input.Data)
		}
		nodes := []**G.Node{&in.Factor, &in.Gradient, &in.Frame}
		for i, node := range nodes {
			input := newInput(g, op.Result{Shape: shape, Symmetric: i > 0 && !vector})
			*node, s.inputs[i] = input.Node, input.Data
		}
		if in.FactorGradient = in.Gradient; !vector {
			in.FactorGradient = alg.Mul(in.Gradient, in.Factor)
		}
		m := Move(r, in)
		outputs := m.State
		for i, node := range []*G.Node{m.Step, m.Shift, m.Share} {
			if node != nil {
				outputs, results = append(outputs, node), append(results, []*[]float64{&s.step, &s.Shift, &s.Share}[i])
			}
		}
		return detached(outputs...)
	})
	if err != nil {
		return nil, err
	}
	for i, result := range results {
		*result = s.lowered.Outputs[len(s.State)+i]
	}
	if s.step == nil {
		s.step = make([]float64, num.Count(shape))
	}
	return s, nil
}

// Propose is Step, but leaves the state as it is and returns the next one, which is good until the next call.
func (s *Stepper) Propose(factor, gradient, frame batch.Matrices) (step batch.Matrices, next [][]float64, err error) {
	for i, m := range [...]batch.Matrices{factor, gradient, frame} {
		copy(s.inputs[i], m.Data)
	}
	if err := s.lowered.Run(); err != nil {
		return step, nil, err
	}
	return batch.Of(s.step, frame.N, frame.Rows, frame.Cols), s.lowered.Outputs[:len(s.State)], nil
}
