package alg

import (
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/internal/kernel"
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

// Congruence is w' sym(x) w for each matrix of x. The matrix w may be shared, and rectangular.
func Congruence(x, w *G.Node) *G.Node {
	lx, lw := squareLayout("congruence", x), layoutOf("congruence", w)
	mustFit(lw.rows == lx.rows && (lw.n == lx.n || lw.n == 1), "congruence", x, w)
	return congruences(Sym(x), w, 1, resized(x, lw.cols, lw.cols))
}

// Congruences is w[k]' sym(x) w[k] for each of the K matrices of w and each of the n of x, with
// shape [K, n, ...]. With K = 4 it is one input's share of a matrix LSTM's gates.
func Congruences(x, w *G.Node) *G.Node {
	lx, lw := squareLayout("congruences", x), layoutOf("congruences", w)
	mustFit(lw.rows == lx.rows, "congruences", x, w)
	return congruences(Sym(x), w, lw.n, append([]int{lw.n}, resized(x, lw.cols, lw.cols)...))
}

func congruences(x, w *G.Node, planes int, shape []int) *G.Node {
	lx, lw := layoutOf("", x), layoutOf("", w)
	lw.n /= planes
	ly, lq := layout{lx.n, lw.cols, lw.cols}, layout{lx.n, lw.rows, lw.cols}
	plane := func(l layout, data []float64, k int) batch.Matrices { return l.of(data[k*l.size():]) }

	// With q = w dy, the gradients are q w' and 2 x q.
	backward := func(out, in [][]float64) error {
		s := borrow(lq.size() + lx.size())
		defer s.release()
		q, term := lq.of(s.data), lx.of(s.data[lq.size():])
		for k := range planes {
			wk := plane(lw, in[1], k)
			batch.Mul(q, wk, plane(ly, in[2], k))
			if dx := out[0]; dx != nil && k == 0 {
				batch.MulSym(lx.of(dx), q, wk.T())
			} else if dx != nil {
				batch.MulSym(term, q, wk.T())
				kernel.Add(dx, dx, term.Data)
			}
			if dw := out[1]; dw != nil {
				dwk := plane(lw, dw, k)
				batch.Mul(dwk, lx.of(in[0]), q)
				kernel.Scale(dwk.Data, 2, dwk.Data)
			}
		}
		return nil
	}
	return single("congruence", op.Result{Shape: shape, Symmetric: true},
		func(out []float64, in [][]float64) {
			for k := range planes {
				batch.Congruence(plane(ly, out, k), lx.of(in[0]), plane(lw, in[1], k))
			}
		},
		func(_, grad *G.Node) []*G.Node {
			return op.Apply(op.Def{Name: "congruence gradient", Run: backward, Results: []op.Result{
				{Shape: x.Shape(), Symmetric: true, Optional: true},
				{Shape: w.Shape(), Optional: true},
			}}, x, w, Sym(grad))
		}, x, w)
}
