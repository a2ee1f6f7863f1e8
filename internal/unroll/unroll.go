package unroll

import (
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

	// Loss builds the losses on mini-batch t, for t from 0 to Steps. Batch t gives the gradient for step t+1, and its loss
	// scores step t.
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
	for _, start := range starts(o.parts(r)) {
		sizes = append(sizes, num.Count(start.Shape))
	}
	return sizes
}

// Build adds the steps to g. It panics with an error if the rule or the loss does not fit.
func Build(g *G.ExprGraph, r graph.Rule, o Options) *Graph {
	weights, parts := weightsIn(g, r), o.parts(r)
	u := &Graph{Members: newInput(g, op.Result{Shape: []int{o.Problems}})}
	for _, w := range r.Weights {
		u.Weights = append(u.Weights, weights[w.Name])
	}

	for _, p := range parts {
		p.in = graph.Inputs{Weights: weights, Float32: o.Float32}
	}
	for i, start := range starts(parts) {
		u.Starts = append(u.Starts, newInput(g, start))
		*places(parts)[i] = u.Starts[i].Node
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

	for _, place := range places(parts) {
		u.Ends = append(u.Ends, *place)
	}
	u.Objective = alg.Sum(alg.Add(terms[0], terms[1:]...))
	if !o.ForwardOnly {
		u.Gradients = graph.Grad(u.Objective, u.Weights...)
	}
	return u
}

// A part is the matrices of the problems, or their vectors, with the rule that moves them.
type part struct {
	rule  graph.Rule
	shape []int
	in    graph.Inputs

	point *G.Node   // the factors, or the vectors
	state []*G.Node // the rule's
	lag   *G.Node   // the result less the point; nil for a rule with no Move
}

func (o Options) parts(r graph.Rule) []*part {
	parts := []*part{{rule: r, shape: []int{o.Problems * o.Matrices, o.Dim, o.Dim}}}
	if o.Vector > 0 {
		parts = append(parts, &part{rule: *r.Vector, shape: []int{o.Problems, 1, o.Vector}})
	}

	for _, p := range parts {
		p.state = make([]*G.Node, len(p.layout()))
	}
	return parts
}

func (p *part) layout() []op.Result { return stateOf(p.rule, p.shape[0], p.shape[2]) }

// starts describes all that the parts carry from step to step. Checkpoints depend on the order.
func starts(parts []*part) (all []op.Result) {
	for _, p := range parts {
		all = append(all, op.Result{Shape: p.shape})
	}
	for _, p := range parts {
		all = append(all, p.layout()...)
		if p.rule.Move != nil {
			all = append(all, op.Result{Shape: p.shape})
		}
	}
	return all
}

// places points to the nodes that starts describes.
func places(parts []*part) (all []**G.Node) {
	for _, p := range parts {
		all = append(all, &p.point)
	}
	for _, p := range parts {
		for i := range p.state {
			all = append(all, &p.state[i])
		}
		if p.rule.Move != nil {
			all = append(all, &p.lag)
		}
	}
	return all
}

func (p *part) result() *G.Node {
	if p.lag == nil {
		return p.point
	}
	return alg.Add(p.point, p.lag)
}

func (p *part) advance(retraction graph.Retraction) {
	p.in.Factor, p.in.State = p.point, p.state
	m, before := Move(p.rule, p.in), p.result()

	p.state = m.State
	if m.Shift != nil {
		p.point = alg.Add(p.point, m.Shift)
	}
	if m.Step != nil {
		p.point = retraction.Apply(p.point, m.Step)
	}
	if m.Share != nil {
		p.lag = alg.ScaleEach(alg.Shift(-1, m.Share), alg.Sub(p.point, before))
	}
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
	point, result := w.pointOf(func(p *part) *G.Node { return p.point }), w.pointOf((*part).result)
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
