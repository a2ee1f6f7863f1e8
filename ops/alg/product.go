package alg

import (
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/kernel"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/tape/emit"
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
	return simple{
		name: transposeName, result: op.Result{Shape: resized(x, l.cols, l.rows)},
		run:  func(out []float64, in [][]float64) { kernel.Transpose(out, in[0], l.n, l.rows, l.cols) },
		emit: func(in []emit.Matrix) emit.Matrix { return in[0].Batch(l.n).T().Tall() },
		back: func(_, grad *G.Node) []*G.Node { return nodes(Transpose(grad)) },
	}.of(x)
}

// Sym is the symmetric part (x + x')/2 of each matrix.
func Sym(x *G.Node) *G.Node {
	l := squareLayout("sym", x)
	if op.Symmetric(x) {
		return x
	}
	return simple{
		name: "sym", result: op.Result{Shape: x.Shape(), Symmetric: true},
		run:  func(out []float64, in [][]float64) { batch.Symmetrize(l.of(out), l.of(in[0])) },
		emit: func(in []emit.Matrix) emit.Matrix { return emit.Sym(in[0]) },
		back: func(_, grad *G.Node) []*G.Node { return nodes(Sym(grad)) },
	}.of(x)
}

// Mul is the product of each pair of matrices.
func Mul(a, b *G.Node) *G.Node {
	la, lb := layoutOf("mul", a), layoutOf("mul", b)
	mustFit(la.cols == lb.rows && (la.n == lb.n || la.n == 1 || lb.n == 1), "mul", a, b)
	for _, x := range nodes(a, b) {
		if factorOf(x).transposed {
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
	left, right := factorOf(a), factorOf(b)
	rows, cols := shape[len(shape)-2], shape[len(shape)-1]
	result := layout{num.Count(shape) / (rows * cols), rows, cols}

	return simple{
		name: "mul", result: op.Result{Shape: shape},
		run: func(out []float64, in [][]float64) { batch.Mul(result.of(out), left.read(in[0]), right.read(in[1])) },
		emit: func(in []emit.Matrix) emit.Matrix {
			return result.emitted(left.batch(in[0]).Times(right.batch(in[1])))
		},
		back: func(_, grad *G.Node) []*G.Node {
			return nodes(left.gradient(grad, Transpose(b)), right.gradient(Transpose(a), grad))
		},
	}.of(left.node, right.node)
}

// emitted is a batch as a value of this layout: the sum of its matrices, if the layout has only one.
func (l layout) emitted(x emit.Batch) emit.Matrix {
	if l.n == 1 {
		return x.Total()
	}
	return x.Tall()
}

// A factor is an operand of a product. The product reads a transpose's own operand, so that is never formed.
type factor struct {
	node *G.Node
	layout
	transposed bool
}

func factorOf(x *G.Node) factor {
	transposed := op.Defined(x) && x.Op().String() == transposeName
	if transposed {
		x = op.Operands(x)[0]
	}
	return factor{x, layoutOf("mul", x), transposed}
}

func (f factor) read(data []float64) batch.Matrices {
	if f.transposed {
		return f.of(data).T()
	}
	return f.of(data)
}

func (f factor) batch(m emit.Matrix) emit.Batch {
	if f.transposed {
		return m.Batch(f.n).T()
	}
	return m.Batch(f.n)
}

// gradient is that of the node, where the factor's is left × right.
func (f factor) gradient(left, right *G.Node) *G.Node {
	if f.transposed {
		left, right = Transpose(right), Transpose(left)
	}
	return product(left, right, f.node.Shape())
}

// Gram is a a' for each matrix: the point that the factor a stands for.
func Gram(a *G.Node) *G.Node {
	l := layoutOf("gram", a)
	square := layout{l.n, l.rows, l.rows}
	turned := factor{a, l, !op.Symmetric(a)}

	return simple{
		name: "gram", result: op.Result{Shape: resized(a, l.rows, l.rows), Symmetric: true},
		run:  func(out []float64, in [][]float64) { batch.MulSym(square.of(out), l.of(in[0]), turned.read(in[0])) },
		emit: func(in []emit.Matrix) emit.Matrix { return in[0].Batch(l.n).Times(in[0].Batch(l.n).T()).Tall() },
		back: func(_, grad *G.Node) []*G.Node { return nodes(Scale(2, Mul(Sym(grad), a))) },
	}.of(a)
}

// Quadratic is x'Mx for each row x of a table, with shape [rows].
func Quadratic(rows, m *G.Node) *G.Node {
	mustFit(rows.Dims() == 2 && layoutOf("quadratic", m).n == 1, "quadratic", rows, m)
	return dots(Mul(rows, m), rows, rows.Shape()[:1])
}
