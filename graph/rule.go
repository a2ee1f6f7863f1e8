package graph

import (
	G "gorgonia.org/gorgonia"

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
