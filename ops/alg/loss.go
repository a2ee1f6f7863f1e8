package alg

import (
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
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

// WithGradient is value, which has one number for each matrix of m, told that its gradient with respect to that
// matrix is grad. Where the gradient is needed anyway, that saves the backward pass through value.
func WithGradient(value, m, grad *G.Node) *G.Node {
	mustFit(size(value) == squareLayout("with gradient", m).n && size(grad) == size(m), "with gradient", value, m, grad)
	return single("with gradient", op.Like(value),
		func(out []float64, in [][]float64) { copy(out, in[0]) },
		func(_, outer *G.Node) []*G.Node { return []*G.Node{nil, ScaleEach(outer, grad)} }, op.Stop(value), m)
}
