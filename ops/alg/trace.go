package alg

import (
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/tape/emit"
	"github.com/spdopt/spdopt/ops/op"
)

// Trace is the trace of each matrix, with shape [n].
func Trace(x *G.Node) *G.Node {
	l := squareLayout("trace", x)
	return simple{
		name: "trace", result: op.Result{Shape: []int{l.n}},
		run: func(out []float64, in [][]float64) {
			clear(out)
			l.onDiagonals(func(k, at int) { out[k] += in[0][at] })
		},
		emit: func(in []emit.Matrix) emit.Matrix { return emit.Traces(in[0]) },
		back: func(_, grad *G.Node) []*G.Node { return nodes(AddIdentity(grad, op.Fill(x, 0))) },
	}.of(x)
}

// AddIdentity adds to each matrix of x its own multiple of I.
func AddIdentity(multiples, x *G.Node) *G.Node {
	const name = "add identity"
	l := squareLayout(name, x)
	mustFit(size(multiples) == l.n, name, multiples, x)

	return simple{
		name: name, result: op.Like(x),
		run: func(out []float64, in [][]float64) {
			copy(out, in[1])
			l.onDiagonals(func(k, at int) { out[at] += in[0][k] })
		},
		emit: func(in []emit.Matrix) emit.Matrix {
			return emit.Add(in[1], emit.Blockwise(emit.Mul, in[0], emit.IdentityLike(in[1])))
		},
		back: func(_, grad *G.Node) []*G.Node { return nodes(Trace(grad), grad) },
	}.of(multiples, x)
}

// onDiagonals visits the place of each entry on the diagonal of each matrix k.
func (l layout) onDiagonals(visit func(k, at int)) {
	d := l.rows
	for k := range l.n {
		for i := range d {
			visit(k, (k*d+i)*d+i)
		}
	}
}
