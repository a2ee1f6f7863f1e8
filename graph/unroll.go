package graph

import (
	"fmt"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
)

// LossFloor is added to a loss before its logarithm is taken. A loss below it has nothing left to teach.
const LossFloor = 1e-20

// UnrollOptions describe the steps that an [Unroll] takes. The three sizes are required, and one kind of loss.
type UnrollOptions struct {
	Problems, Dim, Steps int

	// Loss gives the loss on mini-batch t, for t from 0 to Steps. Batch t gives the gradient for step
	// t+1, and its loss scores step t.
	Loss func(t int) alg.LossFunc

	// Score, if given, scores every step in place of the mini-batch's loss.
	Score alg.LossFunc

	// Matrices, if above 1, and Vector give each problem that many matrices and a Euclidean part of that
	// length. PointLoss and PointScore then take the places of Loss and Score.
	Matrices, Vector      int
	PointLoss, PointScore func(t int) alg.PointFunc

	// LossNodes and ScoreNodes are Loss and Score as parts of the graph, at the matrices m. The second-order
	// meta-gradient is then exact.
	LossNodes  func(t int, m *G.Node) (loss, grad *G.Node)
	ScoreNodes func(t int, m *G.Node) *G.Node

	// Retraction is [Frame] if nil.
	Retraction Retraction

	// Float32 is passed to the rule, in its [Inputs].
	Float32 bool

	// ForwardOnly leaves out the meta-gradient.
	ForwardOnly bool
}

// An Unroll is several steps of an optimizer on several problems, with the meta-gradient of their
// losses, as one compiled graph. It reads the rule's weights in place, and is not safe for concurrent use.
type Unroll struct {
	// Factor, Vector and State say where each problem stands: at first, at I and zero with a zero state.
	// A run starts from them and leaves its end in them. They may be changed in place. State begins with
	// the rule's own parts; see [UnrollOptions.Sizes].
	Factor batch.Matrices
	Vector []float64
	State  [][]float64

	program *Program
}

// An Outcome is the result of one run of an [Unroll]. Its slices are good until the next run.
type Outcome struct {
	Objective float64     // summed over the steps and the problems
	Losses    []float64   // each problem's score after the last step
	Gradients [][]float64 // of the objective, for each of the rule's weights
}

// Sizes returns the length of one problem's share of an unroll's Factor, its Vector, and each part of its State.
func (o UnrollOptions) Sizes(r Rule) []int {
	o.Problems, o.Matrices = 1, max(o.Matrices, 1)
	sizes := []int{o.Matrices * o.Dim * o.Dim, o.Vector}
	for _, p := range o.parts(r) {
		for _, part := range p.layout() {
			sizes = append(sizes, length(part.Shape))
		}
	}
	return sizes
}

// NewUnroll builds and compiles the graph.
func NewUnroll(r Rule, o UnrollOptions) (*Unroll, error) {
	if o.PointLoss == nil && o.Loss != nil {
		o.PointLoss = func(t int) alg.PointFunc { return o.Loss(t).OnPoints() }
	}
	if o.PointScore == nil && o.Score != nil {
		o.PointScore = func(int) alg.PointFunc { return o.Score.OnPoints() }
	}
	if min(o.Problems, o.Dim, o.Steps) < 1 || o.PointLoss == nil && o.LossNodes == nil || r.Update == nil && r.Move == nil {
		return nil, fmt.Errorf("an unroll needs an update, a loss and positive sizes; got %d steps of %d problems of size %d",
			o.Steps, o.Problems, o.Dim)
	}
	if o.Vector < 0 || o.Vector > 0 && (r.Vector == nil || o.LossNodes != nil) {
		return nil, fmt.Errorf("the rule cannot move a Euclidean part of length %d", o.Vector)
	}
	if o.Retraction == nil {
		o.Retraction = Frame
	}
	o.Matrices = max(o.Matrices, 1)
	u := &Unroll{Factor: batch.Identity(o.Problems*o.Matrices, o.Dim), Vector: make([]float64, o.Problems*o.Vector)}
	var err error
	if u.program, err = Compile(func(g *G.ExprGraph) []*G.Node { return u.build(g, r, o) }); err != nil {
		return nil, err
	}
	return u, nil
}

// A part is the matrices of the problems, or their vectors, with the rule that moves them.
type part struct {
	rule  Rule
	shape []int
	in    Inputs
	lag   *G.Node // the result less the factor; nil for a rule with no Move
}

func (o UnrollOptions) parts(r Rule) []*part {
	parts := []*part{{rule: r, shape: []int{o.Problems * o.Matrices, o.Dim, o.Dim}}}
	if o.Vector > 0 {
		parts = append(parts, &part{rule: *r.Vector, shape: []int{o.Problems, 1, o.Vector}})
	}
	return parts
}

// layout lists the rule's state, and then the lag.
func (p *part) layout() []op.Result {
	state := p.rule.state(p.shape[0], p.shape[2])
	if p.rule.Move != nil {
		state = append(state, op.Result{Shape: p.shape})
	}
	return state
}

func (p *part) advance(retract Retraction) {
	m, before := p.rule.move(p.in), p.in.Factor
	if p.in.State = m.State; m.Shift != nil {
		p.in.Factor = alg.Add(p.in.Factor, m.Shift)
	}
	if m.Step != nil {
		p.in.Factor = retract(p.in.Factor, m.Step)
	}
	if m.Share != nil {
		p.lag = alg.ScaleEach(alg.Shift(-1, m.Share), alg.Add(p.in.Factor, alg.Scale(-1, alg.Add(before, p.lag))))
	}
}

// build returns the objective, the last losses, the last point and state, and the gradients.
func (u *Unroll) build(g *G.ExprGraph, r Rule, o UnrollOptions) []*G.Node {
	weights, parts := r.bind(g), o.parts(r)
	for i, p := range parts {
		state, memory := zeros(g, p.layout())
		if p.rule.Move != nil {
			state, p.lag = state[:len(state)-1], state[len(state)-1]
		}
		p.in = Inputs{Float32: o.Float32, Weights: weights, State: state, Factor: op.Input(g, [][]float64{u.Factor.Data, u.Vector}[i], p.shape...)}
		u.State = append(u.State, memory...)
	}

	o.look(parts, r.SecondOrder, 0)
	var score *G.Node
	terms := make([]*G.Node, o.Steps)
	for t := range terms {
		for _, p := range parts {
			p.advance(o.Retraction)
		}
		score = o.look(parts, r.SecondOrder, t+1)
		if terms[t] = score; !r.PlainLoss {
			terms[t] = alg.Log(alg.Shift(LossFloor, score))
		}
	}

	objective := alg.Sum(alg.Add(terms[0], terms[1:]...))
	var ends []*G.Node
	for _, p := range parts {
		ends = append(ends, p.in.Factor)
	}
	for _, p := range parts {
		if ends = append(ends, p.in.State...); p.lag != nil {
			ends = append(ends, p.lag)
		}
	}
	outputs := append([]*G.Node{objective, score}, detached(ends...)...)
	if o.ForwardOnly {
		return outputs
	}
	targets := make([]*G.Node, len(r.Weights))
	for i, w := range r.Weights {
		targets[i] = weights[w.Name]
	}
	return append(outputs, Grad(objective, targets...)...)
}

// look gives the parts their gradients on mini-batch t, and returns the score of the result so far. Nodes
// that nothing reads are dropped when the graph is compiled, so no loss is evaluated in vain.
func (o UnrollOptions) look(parts []*part, secondOrder bool, t int) (score *G.Node) {
	var point, result [2]*G.Node
	for i, p := range parts {
		if point[i], result[i] = p.in.Factor, p.in.Factor; p.lag != nil {
			result[i] = alg.Add(p.in.Factor, p.lag)
		}
	}
	e, in := o.evaluate(t, point), &parts[0].in
	if in.Gradient = e.Gradient; secondOrder {
		in.FactorGradient, in.Frame = e.FactorGradient, alg.Sym(alg.Mul(alg.Transpose(in.Factor), e.FactorGradient))
	} else {
		in.FactorGradient, in.Frame = alg.Mul(e.Gradient, in.Factor), alg.Congruence(e.Gradient, in.Factor)
	}
	if len(parts) > 1 {
		if parts[1].in.FactorGradient = e.VectorGradient; !secondOrder {
			parts[1].in.FactorGradient = op.Stop(e.VectorGradient)
		}
	}
	switch {
	case o.ScoreNodes != nil:
		return o.ScoreNodes(t, alg.Gram(result[0]))
	case o.PointScore != nil:
		return alg.Evaluate(o.Problems, result[0], result[1], o.PointScore(t)).Loss
	case result != point:
		return o.evaluate(t, result).Loss
	}
	return e.Loss
}

func (o UnrollOptions) evaluate(t int, point [2]*G.Node) alg.Evaluation {
	if o.LossNodes == nil {
		return alg.Evaluate(o.Problems, point[0], point[1], o.PointLoss(t))
	}
	loss, grad := o.LossNodes(t, alg.Gram(point[0]))
	return alg.Evaluation{Loss: loss, Gradient: op.Stop(grad), FactorGradient: alg.Mul(grad, point[0])}
}

// Ops lists the names of the graph's ops, each once and in order.
func (u *Unroll) Ops() []string { return u.program.lowered.Ops() }

// Run takes the steps, from Factor, Vector and State and at the present values of the rule's weights.
func (u *Unroll) Run() (Outcome, error) {
	out, err := u.program.Run()
	if err != nil {
		return Outcome{}, err
	}
	copy(u.Factor.Data, out[2])
	rest := out[3:]
	if len(u.Vector) > 0 {
		copy(u.Vector, rest[0])
		rest = rest[1:]
	}
	for i, part := range u.State {
		copy(part, rest[i])
	}
	return Outcome{Objective: out[0][0], Losses: out[1], Gradients: rest[len(u.State):]}, nil
}
