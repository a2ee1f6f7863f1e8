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

// UnrollOptions describe the steps that an [Unroll] takes. The first four are required.
type UnrollOptions struct {
	Problems, Dim, Steps int

	// Loss gives the loss on mini-batch t, for t from 0 to Steps. Batch t gives the gradient for step
	// t+1, and its loss scores step t.
	Loss func(t int) alg.LossFunc

	// Score, if given, scores every step in place of the mini-batch's loss.
	Score alg.LossFunc

	// Retraction is [Frame] if nil.
	Retraction Retraction

	// ForwardOnly leaves out the meta-gradient.
	ForwardOnly bool
}

// An Unroll is several steps of an optimizer on several problems, with the meta-gradient of their
// losses, as one compiled graph. It reads the rule's weights in place, and is not safe for concurrent use.
type Unroll struct {
	// Factor and State say where each problem stands: at first, at I with a zero state.
	// A run starts from them and leaves its end in them. They may be changed in place.
	Factor batch.Matrices
	State  [][]float64

	program *Program
}

// An Outcome is the result of one run of an [Unroll]. Its slices are good until the next run.
type Outcome struct {
	Objective float64     // summed over the steps and the problems
	Losses    []float64   // each problem's score after the last step
	Gradients [][]float64 // of the objective, for each of the rule's weights
}

// NewUnroll builds and compiles the graph.
func NewUnroll(r Rule, o UnrollOptions) (*Unroll, error) {
	if min(o.Problems, o.Dim, o.Steps) < 1 || o.Loss == nil || r.Update == nil {
		return nil, fmt.Errorf("an unroll needs an update, a loss and positive sizes; got %d steps of %d problems of size %d",
			o.Steps, o.Problems, o.Dim)
	}
	if o.Retraction == nil {
		o.Retraction = Frame
	}
	u := &Unroll{Factor: batch.Identity(o.Problems, o.Dim)}
	var err error
	if u.program, err = Compile(func(g *G.ExprGraph) []*G.Node { return u.build(g, r, o) }); err != nil {
		return nil, err
	}
	return u, nil
}

// build returns the objective, the last losses, the last factor and state, and the gradients.
func (u *Unroll) build(g *G.ExprGraph, r Rule, o UnrollOptions) []*G.Node {
	var in Inputs
	in, u.State = r.bind(g, o.Problems, o.Dim)
	in.Factor = op.Input(g, u.Factor.Data, o.Problems, o.Dim, o.Dim)

	// Nodes that nothing reads are dropped when the graph is compiled, so each loss is evaluated once.
	evaluate := func(t int) (score *G.Node) {
		score, in.Gradient = alg.Loss(in.Factor, o.Loss(t))
		in.Frame = alg.Congruence(in.Gradient, in.Factor)
		if r.SecondOrder {
			in.Frame = alg.FrameGradient(in.Factor, o.Loss(t))
		}
		if o.Score != nil {
			score, _ = alg.Loss(in.Factor, o.Score)
		}
		return score
	}
	score := evaluate(0)
	terms := make([]*G.Node, o.Steps)
	for t := range terms {
		var step *G.Node
		step, in.State = r.update(in)
		in.Factor = o.Retraction(in.Factor, step)
		score = evaluate(t + 1)
		if terms[t] = score; !r.PlainLoss {
			terms[t] = alg.Log(alg.Shift(LossFloor, score))
		}
	}
	objective := alg.Sum(alg.Add(terms[0], terms[1:]...))
	outputs := append([]*G.Node{objective, score, in.Factor}, detached(in.State...)...)
	if o.ForwardOnly {
		return outputs
	}
	weights := make([]*G.Node, len(r.Weights))
	for i, w := range r.Weights {
		weights[i] = in.Weights[w.Name]
	}
	return append(outputs, Grad(objective, weights...)...)
}

// Run takes the steps, from Factor and State and at the present values of the rule's weights.
func (u *Unroll) Run() (Outcome, error) {
	out, err := u.program.Run()
	if err != nil {
		return Outcome{}, err
	}
	copy(u.Factor.Data, out[2])
	for i, part := range u.State {
		copy(part, out[3+i])
	}
	return Outcome{Objective: out[0][0], Losses: out[1], Gradients: out[3+len(u.State):]}, nil
}
