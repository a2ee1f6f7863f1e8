package graph

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops/alg"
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

	// PlainLoss makes the meta-objective the sum of the losses, in place of the sum of their logarithms.
	PlainLoss bool

	// SecondOrder lets the meta-gradient pass through the gradient in Inputs.Frame.
	SecondOrder bool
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

// bind adds the weights to g, and a zero state, whose memory it returns.
func (r Rule) bind(g *G.ExprGraph, n, d int) (in Inputs, state [][]float64) {
	in.Weights = map[string]*G.Node{}
	for _, w := range r.Weights {
		if in.Weights[w.Name] != nil {
			panic(fmt.Errorf("the rule has two weights named %q", w.Name))
		}
		in.Weights[w.Name] = op.Input(g, w.Data, w.Shape...)
	}
	for _, part := range r.state(n, d) {
		data := make([]float64, length(part.Shape))
		state, in.State = append(state, data), append(in.State, input(g, data, part))
	}
	return in, state
}

// update calls Update, and holds what it returns to the shapes that the rule declared.
func (r Rule) update(in Inputs) (step *G.Node, state []*G.Node) {
	step, state = r.Update(in)
	if !slices.Equal(step.Shape(), in.Factor.Shape()) || len(state) != len(in.State) {
		panic(fmt.Errorf("the rule gave a step of shape %v and %d parts of state, not %v and %d",
			step.Shape(), len(state), in.Factor.Shape(), len(in.State)))
	}
	state = slices.Clone(state)
	for i, old := range in.State {
		if state[i] = alg.Reshape(state[i], old.Shape()...); op.Symmetric(old) {
			state[i] = alg.Sym(state[i])
		}
	}
	return alg.Sym(step), state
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
