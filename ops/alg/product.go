package alg

import (
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/kernel"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
)

const transposeName = "transpose"

// Transpose transposes each matrix. As an operand of Mul it costs nothing.
func Transpose(x *G.Node) *G.Node {
	l := layoutOf(transposeName, x)
	if op.Symmetric(x) {
		return x
	}
	return single(transposeName, op.Result{Shape: resized(x, l.cols, l.rows)},
		func(out []float64, in [][]float64) { kernel.Transpose(out, in[0], l.n, l.rows, l.cols) },
		func(_, grad *G.Node) []*G.Node { return []*G.Node{Transpose(grad)} }, x)
}

// Sym is the symmetric part (x + x')/2 of each matrix.
func Sym(x *G.Node) *G.Node {
	l := squareLayout("sym", x)
	if op.Symmetric(x) {
		return x
	}
	return single("sym", op.Result{Shape: x.Shape(), Symmetric: true},
		func(out []float64, in [][]float64) { batch.Symmetrize(l.of(out), l.of(in[0])) },
		func(_, grad *G.Node) []*G.Node { return []*G.Node{Sym(grad)} }, x)
}

// Mul is the product of each pair of matrices.
func Mul(a, b *G.Node) *G.Node {
	la, lb := layoutOf("mul", a), layoutOf("mul", b)
	mustFit(la.cols == lb.rows && (la.n == lb.n || la.n == 1 || lb.n == 1), "mul", a, b)
	for _, x := range []*G.Node{a, b} {
		if read, _ := operand(x); read != x {
			op.MayBeUnused(x)
		}
	}
	batched := a
	if lb.n > la.n || lb.n == la.n && b.Dims() > a.Dims() {
		batched = b
	}
	return product(a, b, resized(batched, la.rows, lb.cols))
}

// product sums over the batch where the shape asked for has one matrix.
func product(a, b *G.Node, shape []int) *G.Node {
	a0, readA := operand(a)
	b0, readB := operand(b)
	rows, cols := shape[len(shape)-2], shape[len(shape)-1]
	return single("mul", op.Result{Shape: shape},
		func(out []float64, in [][]float64) {
			batch.Mul(batch.Of(out, len(out)/(rows*cols), rows, cols), readA(in[0]), readB(in[1]))
		},
		func(_, grad *G.Node) []*G.Node {
			return []*G.Node{
				gradient(a0, a != a0, grad, Transpose(b)),
				gradient(b0, b != b0, Transpose(a), grad),
			}
		}, a0, b0)
}

// gradient is left × right as the gradient of x, or of its transpose.
func gradient(x *G.Node, transposed bool, left, right *G.Node) *G.Node {
	if transposed {
		left, right = Transpose(right), Transpose(left)
	}
	return product(left, right, x.Shape())
}

// operand looks through transposes: it gives the node to read, and how to read it.
func operand(x *G.Node) (*G.Node, func([]float64) batch.Matrices) {
	if x.Op() == nil || x.Op().String() != transposeName {
		return x, layoutOf("mul", x).of
	}
	inner := op.Operands(x)[0]
	l := layoutOf("mul", inner)
	return inner, func(data []float64) batch.Matrices { return l.of(data).T() }
}

// Gram is a a' for each matrix: the point that the factor a stands for.
func Gram(a *G.Node) *G.Node {
	l := layoutOf("gram", a)
	square := layout{l.n, l.rows, l.rows}
	return single("gram", op.Result{Shape: resized(a, l.rows, l.rows), Symmetric: true},
		func(out []float64, in [][]float64) { batch.MulSym(square.of(out), l.of(in[0]), l.of(in[0]).T()) },
		func(_, grad *G.Node) []*G.Node { return []*G.Node{Scale(2, Mul(Sym(grad), a))} }, a)
}

// Quadratic is x'Mx for each row x of a table, with shape [rows].
func Quadratic(rows, m *G.Node) *G.Node {
	mustFit(rows.Dims() == 2 && layoutOf("quadratic", m).n == 1, "quadratic", rows, m)
	return dots(Mul(rows, m), rows, rows.Shape()[:1])
}

// Congruence is w' sym(x) w for each pair of matrices. Either may be shared, and w may be rectangular.
func Congruence(x, w *G.Node) *G.Node {
	lx, lw := squareLayout("congruence", x), layoutOf("congruence", w)
	mustFit(lw.rows == lx.rows && (lw.n == lx.n || lw.n == 1 || lx.n == 1), "congruence", x, w)
	if x = Sym(x); lx.n < lw.n {
		return Sym(Mul(Transpose(w), Mul(x, w)))
	}
	c := newSandwich(x, w, 1)
	return single("congruence", op.Result{Shape: resized(x, lw.cols, lw.cols), Symmetric: true},
		func(out []float64, in [][]float64) { c.forward(0, out, in[0], in[1], false, false) },
		func(_, grad *G.Node) []*G.Node {
			grad = Sym(grad)
			return op.Apply(op.Def{
				Name: "congruence gradient", Results: sandwichGradients(x, w),
				Run: func(out, in [][]float64) error { c.backward(out[0], out[1], in[0], in[1], in[2]); return nil },
				Back: func(_, outer []*G.Node) []*G.Node {
					in := op.Fresh(x, w, grad)
					q := Mul(in[1], in[2])
					same := []*G.Node{Sym(Mul(q, Transpose(in[1]))), Scale(2, product(in[0], q, w.Shape()))}
					return op.Backward(op.OwnRule, same, outer, in)
				},
			}, x, w, grad)
		}, x, w)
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
	memory := scratch.Floats(len(x) + s.n*s.rows*s.cols)
	twice, q := memory[:len(x)], memory[len(x):]
	kernel.Scale(twice, 2, x)
	toQ := kernel.Product{N: s.n, Rows: s.rows, Cols: s.cols, Inner: s.cols, SharedA: s.shared}
	toX := kernel.Product{N: s.n, Rows: s.rows, Cols: s.rows, Inner: s.cols, SharedB: s.shared, TransB: true, Symmetric: true}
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
