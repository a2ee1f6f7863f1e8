package graph

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
)

// A Rule defines a learned optimizer, once, for both training it and running it.
//
// A point M is held as a factor A with M = AA'. A step is a symmetric S in the frame of A: it moves
// the factor to A·expm(S/2), and state that is kept in the frame needs no transport.
type Rule struct {
	Weights []Weight

	// State describes what the optimizer remembers about one problem of size d. It starts at zero.
	// State may be nil.
	State func(d int) []op.Result

	// Update builds one step for n problems: S, of shape [n, d, d], and the next state.
	// Bound S with alg.Bound.
	Update func(in Inputs) (step *G.Node, state []*G.Node)

	// Move, if given, takes the place of Update, for an optimizer that does more than step in the frame.
	Move func(in Inputs) Move

	// Vector, if given, moves the Euclidean part of a problem, with the same weights. It needs a Move,
	// whose Factor has the vectors, of shape [n, 1, length], and FactorGradient their gradients; it
	// returns no Step. Its State is given the length.
	Vector *Rule

	// PlainLoss makes the meta-objective the sum of the losses, in place of the sum of their logarithms.
	PlainLoss bool

	// SecondOrder lets the meta-gradient pass through the gradient in Inputs.Frame and FactorGradient.
	SecondOrder bool
}

// A Move takes each factor to (A + Shift)·expm(Step/2). Any of its nodes may be nil.
type Move struct {
	Shift, Step *G.Node

	// Share, of shape [n], makes the run's result a running mean of the factors, and is the new factor's
	// share in it. Without it the result is the last factor.
	Share *G.Node

	State []*G.Node
}

// A Weight is one trainable tensor.
type Weight struct {
	Name  string
	Shape []int
	Data  []float64
}

// Inputs are the nodes that a [Rule] makes a step from. All but the weights have the problem as
// their first axis.
type Inputs struct {
	Weights  map[string]*G.Node
	State    []*G.Node
	Factor   *G.Node // A
	Gradient *G.Node // the Euclidean gradient G, always a constant to the meta-gradient
	Frame    *G.Node // A'GA, the Riemannian gradient in the frame

	FactorGradient *G.Node // GA, half the gradient with respect to A

	Float32 bool // asks for matrix cells in single precision
}

// StateSizes returns the length of each part of the state of one problem of size d.
func (r Rule) StateSizes(d int) []int {
	var sizes []int
	for _, part := range r.state(1, d) {
		sizes = append(sizes, length(part.Shape))
	}
	return sizes
}

func (r Rule) state(n, d int) []op.Result {
	if r.State == nil {
		return nil
	}
	parts := slices.Clone(r.State(d))
	for i := range parts {
		parts[i].Shape = append([]int{n}, parts[i].Shape...)
	}
	return parts
}

// bind adds the weights to g.
func (r Rule) bind(g *G.ExprGraph) map[string]*G.Node {
	weights := map[string]*G.Node{}
	for _, w := range r.Weights {
		if weights[w.Name] != nil {
			panic(fmt.Errorf("the rule has two weights named %q", w.Name))
		}
		weights[w.Name] = op.Input(g, w.Data, w.Shape...)
	}
	return weights
}

// zeros adds an input of zeros for each part, and returns their memory too.
func zeros(g *G.ExprGraph, parts []op.Result) (nodes []*G.Node, memory [][]float64) {
	for _, part := range parts {
		data := make([]float64, length(part.Shape))
		nodes, memory = append(nodes, input(g, data, part)), append(memory, data)
	}
	return nodes, memory
}

// move calls Move or Update, and holds what it returns to the shapes that the rule declared.
func (r Rule) move(in Inputs) (m Move) {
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
		if m.State[i] = alg.Reshape(m.State[i], old.Shape()...); op.Symmetric(old) {
			m.State[i] = alg.Sym(m.State[i])
		}
	}
	if m.Step != nil {
		m.Step = alg.Sym(m.Step)
	}
	return m
}

func input(g *G.ExprGraph, data []float64, r op.Result) *G.Node {
	return op.View(op.Input(g, data, r.Shape...), 0, r)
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

func length(shape []int) int {
	n := 1
	for _, size := range shape {
		n *= size
	}
	return n
}

// InFrame returns the rule for a point that has a frame but no factor to show. The rule sees the identity for its factor at
// every step, and a Shift becomes part of the Step.
func (r Rule) InFrame() Rule {
	inner := r
	r.Update, r.Move = nil, func(in Inputs) Move {
		shape := in.Frame.Shape()
		in.Factor = op.Input(in.Frame.Graph(), batch.Identity(shape[0], shape[1]).Data, shape...)
		in.Gradient, in.FactorGradient = op.Stop(in.Frame), in.Frame
		m := inner.move(in)
		if m.Shift != nil {
			m.Step, m.Shift = alg.Add(m.Step, alg.Scale(2, alg.Sym(m.Shift))), nil
		}
		return m
	}
	return r
}
