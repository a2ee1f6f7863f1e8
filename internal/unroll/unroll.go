package unroll

import (
	"cmp"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

// LossFloor is added to a loss before its logarithm is taken. A loss below it has nothing left to teach.
const LossFloor = 1e-20

// Options describe the steps of a [Graph].
type Options struct {
	Problems, Steps int

	// Each problem has so many matrices of size Dim, and a Euclidean part of the length Vector, which may be zero.
	Dim, Matrices, Vector int

	// Loss builds the losses on mini-batch t, for t from 0 to Steps. Batch t gives the gradient for step t+1, and its
	// loss scores step t.
	Loss func(t int, at Point) Evaluation

	// Score, if given, scores every step in place of the mini-batch's loss.
	Score func(t int, at Point) *G.Node

	Retraction graph.Retraction

	// Float32 is passed to the rule.
	Float32 bool

	// ForwardOnly leaves out the meta-gradient.
	ForwardOnly bool
}

// A Point is where the problems stand.
type Point struct {
	Factor  *G.Node // A, of each matrix M = AA'
	Vector  *G.Node // nil if they have none
	Members *G.Node // the number of each problem in its family
}

// An Evaluation is the losses of some problems and their gradients.
type Evaluation struct {
	Loss           *G.Node // of shape [problems]
	Gradient       *G.Node // G, with respect to M; a constant
	FactorGradient *G.Node // GA
	VectorGradient *G.Node // nil without vectors
}

// Built is the evaluation of a loss that is part of the graph, and gives its gradient G as a node.
func Built(at Point, loss func(m *G.Node) (loss, grad *G.Node)) Evaluation {
	losses, grad := loss(alg.Gram(at.Factor))
	return Evaluation{Loss: losses, Gradient: op.Stop(grad), FactorGradient: alg.Mul(grad, at.Factor)}
}

// A Graph is several steps of an optimizer on several problems, with the meta-gradient of their losses. It is the one
// definition of a meta-step: the CPU runs it as an [Unroll], and a GPU as instructions.
type Graph struct {
	Weights []*G.Node
	Members Input

	// Starts has the factors, any vectors, and then the parts of the state. Ends has the same after the steps.
	Starts []Input
	Ends   []*G.Node

	Objective *G.Node   // summed over the steps and the problems
	Losses    *G.Node   // each problem's score after the last step
	Gradients []*G.Node // of the objective, for each weight
}

// Sizes returns the length of one problem's share of each of a graph's Starts.
func (o Options) Sizes(r graph.Rule) (sizes []int) {
	o.Problems = 1
	for _, start := range slots(o.parts(r)) {
		sizes = append(sizes, num.Count(start.Shape))
	}
	return sizes
}

// Build adds the steps to g. It panics with an error if the rule or the loss does not fit.
func Build(g *G.ExprGraph, r graph.Rule, o Options) *Graph {
	weights, parts := Weights(g, r), o.parts(r)
	u := &Graph{Members: NewInput(g, op.Result{Shape: []int{o.Problems}})}
	for _, w := range r.Weights {
		u.Weights = append(u.Weights, weights[w.Name])
	}

	for _, p := range parts {
		p.in = graph.Inputs{Weights: weights, Float32: o.Float32}
	}
	for i, s := range slots(parts) {
		u.Starts = append(u.Starts, NewInput(g, s.Result))
		*s.node = u.Starts[i].Node
	}
	for _, p := range parts {
		p.unpack()
	}

	w := walk{o, parts, u.Members.Node, r.SecondOrder}
	w.look(0)
	terms := make([]*G.Node, o.Steps)
	for t := range terms {
		for _, p := range parts {
			p.advance(o.Retraction)
		}
		u.Losses = w.look(t + 1)
		terms[t] = u.Losses
		if !r.PlainLoss {
			terms[t] = alg.Log(alg.Shift(LossFloor, u.Losses))
		}
	}

	for _, p := range parts {
		p.pack()
	}
	for _, s := range slots(parts) {
		u.Ends = append(u.Ends, *s.node)
	}
	u.Objective = alg.Sum(alg.Add(terms[0], terms[1:]...))
	if !o.ForwardOnly {
		u.Gradients = graph.Grad(u.Objective, u.Weights...)
	}
	return u
}

// A walk is the parts on their way through the steps.
type walk struct {
	Options
	parts       []*part
	members     *G.Node
	secondOrder bool
}

func (w walk) pointOf(node func(*part) *G.Node) Point {
	at := Point{Factor: node(w.parts[0]), Members: w.members}
	if len(w.parts) > 1 {
		at.Vector = node(w.parts[1])
	}
	return at
}

// look gives the parts their gradients on mini-batch t, and returns the score of the result so far. Nodes that nothing
// reads are dropped when the graph is compiled, so no loss is evaluated in vain.
func (w walk) look(t int) (score *G.Node) {
	point := w.pointOf(func(p *part) *G.Node { return p.Point })
	result := w.pointOf(func(p *part) *G.Node { return cmp.Or(p.Result, p.Point) })
	e := w.Loss(t, point)

	in := &w.parts[0].in
	in.Gradient = e.Gradient
	if w.secondOrder {
		in.FactorGradient = e.FactorGradient
		in.Frame = alg.Sym(alg.Mul(alg.Transpose(point.Factor), e.FactorGradient))
	} else {
		in.FactorGradient = alg.Mul(e.Gradient, point.Factor)
		in.Frame = alg.Congruence(e.Gradient, point.Factor)
	}

	if point.Vector != nil {
		in = &w.parts[1].in
		in.FactorGradient = e.VectorGradient
		if !w.secondOrder {
			in.FactorGradient = op.Stop(e.VectorGradient)
		}
	}

	switch {
	case w.Score != nil:
		return w.Score(t, result)
	case result != point:
		return w.Loss(t, result).Loss
	}
	return e.Loss
}
