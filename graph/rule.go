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

	// Guarded puts the guard of the general optimizer around the rule, in training and in use. It needs a Move that
	// heeds Inputs.Slowing, and tells the guard what it asks.
	Guarded bool

	// Lasting is the number of parts at the end of the state that stay when the guard starts the rule afresh.
	Lasting int
}

// A Move takes each factor to (A + Shift)·expm(Step/2). Any of its nodes may be nil.
type Move struct {
	Shift, Step *G.Node

	// Share, of shape [n], makes the run's result a running mean of the factors, and is the new factor's
	// share in it. Without it the result is the last factor.
	Share *G.Node

	// A guarded rule gives these. All but Descent have the shape [n].
	Length  *G.Node // about the logarithm of the largest factor by which the move changes the point
	Reach   *G.Node // may be nil; the true logarithm as a share of Length, if that is known to be less
	Age     *G.Node // the number of steps for which noise has ruled the gradient
	Signal  *G.Node // how far the last gradients point one way: about 1 for noise, and over 2 if they do
	Descent *G.Node // a plain gradient step of length 1, as a Step, or as a Shift if there is no Step

	// Downhill may be nil. It is positive if the move lowers the loss to first order. Without it the Step alone is
	// judged, which wrongs a rule whose Shift does most of the work.
	Downhill *G.Node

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

	// Slowing, of shape [n], comes from the guard. It is 1 unless the last step was taken back, and then the factor by
	// which the rule must shorten its steps.
	Slowing *G.Node

	Float32 bool // asks for matrix cells in single precision
}
