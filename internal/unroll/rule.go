// Package unroll applies a graph.Rule: for one step of a run, or for several with the meta-gradient of their losses.
package unroll

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/guard"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
)

// stateOf describes the rule's state for n problems of size d.
func stateOf(r graph.Rule, n, d int) []op.Result {
	if r.State == nil {
		return nil
	}

	parts := slices.Clone(r.State(d))
	for i := range parts {
		parts[i].Shape = append([]int{n}, parts[i].Shape...)
	}
	return parts
}

// Weights adds the rule's weights to g.
func Weights(g *G.ExprGraph, r graph.Rule) map[string]*G.Node {
	weights := map[string]*G.Node{}
	for _, w := range r.Weights {
		if weights[w.Name] != nil {
			panic(fmt.Errorf("the rule has two weights named %q", w.Name))
		}
		weights[w.Name] = op.Input(g, w.Data, w.Shape...)
	}
	return weights
}

// An Input is a node with the memory that it reads.
type Input struct {
	Node *G.Node
	Data []float64
}

// NewInput adds one of zeros to g.
func NewInput(g *G.ExprGraph, r op.Result) Input {
	data := make([]float64, num.Count(r.Shape))
	return Input{op.View(op.Input(g, data, r.Shape...), 0, r), data}
}

// Move calls the rule's Move or Update, and holds what that returns to the shapes that the rule declared.
func Move(r graph.Rule, in graph.Inputs) (m graph.Move) {
	if r.Move != nil {
		m = r.Move(in)
	} else {
		m.Step, m.State = r.Update(in)
	}

	for _, step := range []*G.Node{m.Step, m.Shift} {
		if step != nil && !slices.Equal(step.Shape(), in.Factor.Shape()) {
			panic(fmt.Errorf("the rule gave a step of shape %v, not %v", step.Shape(), in.Factor.Shape()))
		}
	}
	if len(m.State) != len(in.State) {
		panic(fmt.Errorf("the rule gave %d parts of state, not %d", len(m.State), len(in.State)))
	}

	m.State = slices.Clone(m.State)
	for i, old := range in.State {
		m.State[i] = alg.Reshape(m.State[i], old.Shape()...)
		if op.Symmetric(old) {
			m.State[i] = alg.Sym(m.State[i])
		}
	}
	if m.Step != nil {
		m.Step = alg.Sym(m.Step)
	}
	return m
}

// Propose is [Move], with the way to the point that it leads to from the inputs' Factor.
func Propose(r graph.Rule, in graph.Inputs, retraction graph.Retraction) guard.Proposal {
	advance := func(m graph.Move) *G.Node {
		point := in.Factor
		if m.Shift != nil {
			point = alg.Add(point, m.Shift)
		}
		if m.Step != nil {
			point = retraction.Apply(point, m.Step)
		}
		return point
	}
	return guard.Proposal{Move: Move(r, in), Advance: advance}
}

// detached copies those of the nodes that only view an input, so that a run's results can be written
// back over its inputs in any order.
func detached(nodes ...*G.Node) []*G.Node {
	nodes = slices.Clone(nodes)
	for i, x := range nodes {
		if op.IsInput(x) {
			nodes[i] = alg.Scale(1, x)
		}
	}
	return nodes
}

// InFrame returns the rule for a point that has a frame but no factor to show, as a Gaussian has. The rule sees the
// identity for its factor at every step, and a Shift becomes part of the Step.
func InFrame(r graph.Rule) graph.Rule {
	inner := r
	r.Update = nil
	r.Move = func(in graph.Inputs) graph.Move {
		shape := in.Frame.Shape()
		in.Factor = op.Input(in.Frame.Graph(), batch.Identity(shape[0], shape[1]).Data, shape...)
		in.Gradient, in.FactorGradient = op.Stop(in.Frame), in.Frame

		m := Move(inner, in)
		if m.Shift != nil {
			m.Step = alg.Add(m.Step, alg.Scale(2, alg.Sym(m.Shift)))
			m.Shift = nil
		}
		if m.Length != nil {
			m.Length = guard.Length(m.Step)
		}
		return m
	}
	return r
}
