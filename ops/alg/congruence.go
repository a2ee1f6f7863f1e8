package alg

import (
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/kernel"
	"github.com/spdopt/spdopt/internal/tape/emit"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/op"
)

// Congruence is w' sym(x) w for each pair of matrices. Either may be shared, and w may be rectangular.
func Congruence(x, w *G.Node) *G.Node {
	lx, lw := squareLayout("congruence", x), layoutOf("congruence", w)
	mustFit(lw.rows == lx.rows && (lw.n == lx.n || lw.n == 1 || lx.n == 1), "congruence", x, w)
	x = Sym(x)
	if lx.n < lw.n {
		return Sym(Mul(Transpose(w), Mul(x, w)))
	}

	s := newSandwich(x, w, 1)
	return simple{
		name: "congruence", result: op.Result{Shape: resized(x, lw.cols, lw.cols), Symmetric: true},
		run:  func(out []float64, in [][]float64) { s.forward(0, out, in[0], in[1], false, false) },
		emit: func(in []emit.Matrix) emit.Matrix { return s.emitForward(0, in[0], in[1]) },
		back: func(_, grad *G.Node) []*G.Node { return s.gradients(x, w, Sym(grad)) },
	}.of(x, w)
}

func (s *sandwich) gradients(x, w, grad *G.Node) []*G.Node {
	return op.Apply(op.Def{
		Name:    "congruence gradient",
		Results: sandwichGradients(x, w),
		Run: func(out, in [][]float64) error {
			s.backward(out[0], out[1], in[0], in[1], in[2])
			return nil
		},
		Emit: func(in []emit.Matrix) []emit.Matrix { return s.emitBackward(in[0], in[1], in[2:]) },
		Back: func(_, outer []*G.Node) []*G.Node {
			in := op.Fresh(x, w, grad)
			q := Mul(in[1], in[2])
			same := nodes(Sym(Mul(q, Transpose(in[1]))), Scale(2, product(in[0], q, w.Shape())))
			return op.Backward(op.OwnRule, same, outer, in)
		},
	}, x, w, grad)
}

// A sandwich computes y[k] = w[k]' x w[k] for n symmetric matrices x. Each plane w[k] is one rows×cols
// matrix, or one for each x.
type sandwich struct {
	planes, n, rows, cols int
	shared                bool
}

func newSandwich(x, w *G.Node, planes int) sandwich {
	lw := layoutOf("", w)
	return sandwich{planes, layoutOf("", x).n, lw.rows, lw.cols, lw.n == planes}
}

func sandwichGradients(x, w *G.Node) []op.Result {
	return []op.Result{{Shape: x.Shape(), Symmetric: true, Optional: true}, {Shape: w.Shape(), Optional: true}}
}

func (s *sandwich) plane(k int, data []float64) []float64 {
	size := len(data) / s.planes
	return data[k*size:][:size]
}

// forward stores or adds plane k of y. If it is unfinished, another must be added.
func (s *sandwich) forward(k int, y, x, w []float64, add, unfinished bool) {
	p := kernel.Product{
		N: s.n, Rows: s.cols, Cols: s.cols, Inner: s.rows,
		SharedA: s.shared, TransA: true, Add: add, Unfinished: unfinished,
	}
	p.Congruence(s.plane(k, y), x, s.plane(k, w))
}

// backward takes a symmetric dy. With q = w dy, the gradients are q w' and 2 x q; either may be nil.
func (s *sandwich) backward(dx, dw, x, w, dy []float64) {
	if dx == nil && dw == nil {
		return
	}
	scratch := work.Borrow()
	defer scratch.Release()
	twice, q := scratch.Floats(len(x)), scratch.Floats(s.n*s.rows*s.cols)
	kernel.Scale(twice, 2, x)

	toQ := kernel.Product{N: s.n, Rows: s.rows, Cols: s.cols, Inner: s.cols, SharedA: s.shared}
	toX := kernel.Product{N: s.n, Rows: s.rows, Cols: s.rows, Inner: s.cols, SharedB: s.shared, TransB: true}
	toX.Symmetric = true
	toW := kernel.Product{N: s.n, Rows: s.rows, Cols: s.cols, Inner: s.rows, SharedC: s.shared, TransA: true}

	for k := range s.planes {
		wk := s.plane(k, w)
		toQ.Mul(q, wk, s.plane(k, dy))
		if dx != nil {
			toX.Add, toX.Unfinished = k > 0, k < s.planes-1
			toX.Mul(dx, q, wk)
		}
		if dw != nil {
			toW.Mul(s.plane(k, dw), twice, q)
		}
	}
}

func (s *sandwich) emitPlane(k int, w emit.Matrix) emit.Batch {
	plane := w.Split(s.planes)[k]
	return plane.Batch(plane.Rows / s.rows)
}

func (s *sandwich) emitForward(k int, x, w emit.Matrix) emit.Matrix {
	return emit.Congruence(x.Batch(s.n), s.emitPlane(k, w)).Tall()
}

// emitBackward takes each plane of dy. It writes the gradient of w as 2(xw)dy, since the forward pass has found xw.
func (s *sandwich) emitBackward(x, w emit.Matrix, dy []emit.Matrix) []emit.Matrix {
	dx, dw := make([]emit.Matrix, s.planes), make([]emit.Matrix, s.planes)
	for k := range s.planes {
		plane, grad := s.emitPlane(k, w), dy[k].Batch(s.n)
		dx[k] = emit.Congruence(grad, plane.T()).Tall()

		each := x.Batch(s.n).Times(plane).Times(grad)
		dw[k] = each.Tall()
		if s.shared {
			dw[k] = each.Total()
		}
	}
	return []emit.Matrix{emit.Add(dx...), emit.Stack(dw...).Scale(2)}
}
