package alg

import (
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops/batch"
)

// LossFunc writes each matrix's loss, and its symmetric Euclidean gradient.
type LossFunc func(loss []float64, grad, m batch.Matrices)

// Loss evaluates f at M = a a', for each factor of a. It gives the losses, of shape [n], and
// their gradients with respect to M as constants. One call of f serves both passes.
func Loss(a *G.Node, f LossFunc) (loss, grad *G.Node) {
	e := Evaluate(squareLayout("loss", a).n, a, nil, f.OnPoints())
	return e.Loss, e.Gradient
}

// FrameGradient is a' G a, with G the gradient of f at a a': the Riemannian gradient in the frame
// of a. It can be differentiated through G. The Hessian-vector product that this takes is a
// central difference of f's gradient, good to about 1e-9 where f is smooth.
func FrameGradient(a *G.Node, f LossFunc) *G.Node {
	return Sym(Mul(Transpose(a), Evaluate(squareLayout("frame gradient", a).n, a, nil, f.OnPoints()).FactorGradient))
}

// OnPoints returns f as the loss of problems that have one matrix each, and no vector.
func (f LossFunc) OnPoints() PointFunc {
	return func(loss []float64, grad, m batch.Matrices, _, _ []float64) { f(loss, grad, m) }
}
