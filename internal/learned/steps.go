package learned

import (
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/formula"
	"github.com/spdopt/spdopt/internal/guard"
	"github.com/spdopt/spdopt/internal/unroll"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

// steps is the graph of both halves of a step, for some units. Each half takes the state from the inputs.
type steps struct {
	state    []unroll.Input // for each part that is the guard's
	gradient unroll.Input

	collected, acted []*G.Node // the parts after each half; nil for those that it leaves alone
}

func zeros(g *G.ExprGraph, n int, part op.Result) unroll.Input {
	part.Shape = append([]int{n}, part.Shape...)
	return unroll.NewInput(g, part)
}

// build panics with an error if the rule does not fit.
func (f *form) build(n int) *steps {
	g := G.NewGraph()
	s := &steps{state: make([]unroll.Input, len(f.parts)), gradient: zeros(g, n, f.parts[partShown])}

	inputs := make([]*G.Node, len(f.parts))
	for i, part := range f.parts[:f.inbox(0)] {
		if f.size(i) > 0 {
			s.state[i] = zeros(g, n, part)
			inputs[i] = s.state[i].Node
		}
	}

	collected, acted := f.halves(f.state(inputs), s.gradient.Node)
	s.collected, s.acted = changed(f.nodes(collected), inputs), changed(f.nodes(acted), inputs)
	return s
}

func (f *form) halves(state guard.State, gradient *G.Node) (collected, acted guard.State) {
	rule, _ := f.kind.rule(f.whole)
	in := graph.Inputs{Weights: unroll.Weights(gradient.Graph(), f.whole), State: state.Rule}
	propose := func(gradients []*G.Node, slowing *G.Node) guard.Proposal {
		in.Slowing = slowing
		return f.kind.propose(rule, in, state.Point, gradients)
	}

	forms := f.kind.forms(state.Point, gradient)
	if f.whole.Guarded {
		return guard.Collect(state, forms), guard.Act(state, guard.Rule{Propose: propose, Lasting: rule.Lasting})
	}

	collected = state
	collected.Sums = forms
	return collected, bare(state, propose(state.Sums, nil))
}

// bare steps on each gradient. One that is not finite takes the last step back.
func bare(old guard.State, p guard.Proposal) guard.State {
	f := formula.New(old.Point.Shape()[0], nil)
	f.Set(alg.Norm(old.Sums[0]), "norm")
	finite := f.Get("finite(norm)")

	next := guard.Bare(old, p)
	next.Point = alg.Choose(finite, next.Point, old.Before)
	next.Result = alg.Choose(finite, next.Result, old.Before)
	next.Before = alg.Choose(finite, old.Point, old.Before)
	for i, part := range old.Rule {
		next.Rule[i] = alg.Choose(finite, next.Rule[i], part)
	}
	return next
}

// changed sets to nil those of the nodes that are still their inputs.
func changed(nodes, inputs []*G.Node) []*G.Node {
	for i, x := range nodes {
		if x == inputs[i] {
			nodes[i] = nil
		}
	}
	return nodes
}
