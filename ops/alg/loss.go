package alg

import (
	"math"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/internal/kernel"
	"github.com/spdopt/spdopt/ops/op"
	"github.com/spdopt/spdopt/ops/work"
)

// LossFunc writes each matrix's loss, and its symmetric Euclidean gradient.
type LossFunc func(loss []float64, grad, m batch.Matrices)

// Loss evaluates f at M = a a', for each factor of a. It gives the losses, of shape [n], and
// their gradients with respect to M as constants. One call of f serves both passes.
func Loss(a *G.Node, f LossFunc) (loss, grad *G.Node) {
	l := squareLayout("loss", a)
	results := op.Apply(op.Def{
		Name:    "loss",
		Results: []op.Result{{Shape: []int{l.n}}, {Shape: a.Shape(), Symmetric: true}},
		Run: func(out, in [][]float64) error {
			scratch := work.Borrow()
			defer scratch.Release()
			memory := scratch.Floats(l.size())
			batch.MulSym(l.of(memory), l.of(in[0]), l.of(in[0]).T())
			f(out[0], l.of(out[1]), l.of(memory))
			return nil
		},
		Back: func(out, grad []*G.Node) []*G.Node {
			return []*G.Node{ScaleEach(Scale(2, grad[0]), Mul(out[1], a))}
		},
	}, a)
	return results[0], op.Stop(results[1])
}

// FrameGradient is a' G a, with G the gradient of f at a a': the Riemannian gradient in the frame
// of a. It can be differentiated through G. The Hessian-vector product that this takes is a
// central difference of f's gradient, good to about 1e-9 where f is smooth.
func FrameGradient(a *G.Node, f LossFunc) *G.Node {
	l := squareLayout("frame gradient", a)
	results := op.Apply(op.Def{
		Name:    "frame gradient",
		Results: []op.Result{{Shape: a.Shape(), Symmetric: true}, {Shape: a.Shape(), Symmetric: true}},
		Run: func(out, in [][]float64) error {
			scratch := work.Borrow()
			defer scratch.Release()
			memory := scratch.Floats(l.size() + l.n)
			a, m, grad := l.of(in[0]), l.of(memory), l.of(out[1])
			batch.MulSym(m, a, a.T())
			f(memory[l.size():], grad, m)
			batch.Congruence(l.of(out[0]), grad, a)
			return nil
		},
		Back: func(out, grad []*G.Node) []*G.Node {
			v := Sym(grad[0])
			return []*G.Node{Scale(2, Add(Mul(out[1], Mul(a, v)), Mul(curvature(a, v, f), a)))}
		},
	}, a)
	return results[0]
}

// curvature is the Hessian of f at a a', applied to a v a'.
func curvature(a, v *G.Node, f LossFunc) *G.Node {
	// The offset is measured in the frame, so both points are positive definite at any scale.
	const offset = 1e-5
	l := layoutOf("", a)
	return single("curvature", op.Like(v), func(out []float64, in [][]float64) {
		n := l.size()
		scratch := work.Borrow()
		defer scratch.Release()
		memory := scratch.Floats(3*n + 2*l.n)
		m, shift, behind := l.of(memory), l.of(memory[n:]), l.of(memory[2*n:])
		scale, loss := memory[3*n:3*n+l.n], memory[3*n+l.n:]
		a, v := l.of(in[0]), in[1]

		kernel.DotEach(scale, v, v)
		for i, square := range scale {
			scale[i] = offset / max(math.Sqrt(square), 1e-150)
		}
		kernel.ScaleEach(m.Data, scale, v)
		batch.Congruence(shift, m, a.T())
		batch.MulSym(m, a, a.T())
		kernel.Axpy(m.Data, -1, shift.Data)
		f(loss, behind, m)
		kernel.Axpy(m.Data, 2, shift.Data)
		f(loss, shift, m)
		kernel.Axpy(shift.Data, -1, behind.Data)
		for i := range scale {
			scale[i] = 0.5 / scale[i]
		}
		kernel.ScaleEach(out, scale, shift.Data)
	}, nil, a, v)
}
