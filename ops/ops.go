// Package ops gives Gorgonia the symmetric eigendecomposition and the matrix functions built on
// it or on the Cholesky factor. They can be differentiated twice, and are right at repeated eigenvalues, the
// identity included.
//
// The ops work in any float64 graph, beside Gorgonia's own, on either of its machines. An operand is
// one matrix [d, d] or a batch [..., d, d]. Its symmetric part is used, so its gradient is
// symmetric. All the functions of one node share one decomposition. A non-finite entry, or an
// eigenvalue outside the function's domain, stops the run with an error that names the matrix.
//
// Package alg has the products and fused ops of the learned optimizers, and package op defines
// new ones.
package ops

import (
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/tape/emit"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
)

const epsilon = 0x1p-52

// A stack is a node's shape seen as n matrices, each d×d.
type stack struct{ n, d int }

func stackOf(name string, x *G.Node) stack {
	if x == nil || x.Dtype() != G.Float64 {
		panic(fault.Inputf("%s needs a node of float64", name))
	}

	shape := x.Shape()
	last := len(shape) - 1
	if last < 1 || shape[last] != shape[last-1] {
		panic(fault.Inputf("%s: shape %v is not a square matrix or a batch of them", name, shape))
	}
	return stack{shape.TotalSize() / (shape[last] * shape[last]), shape[last]}
}

func (s stack) of(data []float64) batch.Matrices { return batch.Of(data, s.n, s.d, s.d) }

func (s stack) checkFinite(data []float64) error {
	for i, v := range data {
		if !num.Finite(v) {
			return fault.Inputf("matrix %d has %v in row %d, column %d", i/(s.d*s.d)+1, v, i/s.d%s.d+1, i%s.d+1)
		}
	}
	return nil
}

// eigensystem is the shared decomposition of a stack.
// It is a constant: each function of it differentiates with respect to the matrices themselves.
type eigensystem struct {
	stack
	values, rows *G.Node // row k is eigenvector k
}

func (s stack) emitDecomposition(in []emit.Matrix) []emit.Matrix {
	values, rows := make([]emit.Matrix, s.n), make([]emit.Matrix, s.n)
	for k, m := range in[0].Split(s.n) {
		unsorted, vectors := emit.Eigen(m)
		order := emit.Ascending(unsorted)
		values[k] = emit.Product(order, unsorted).T()
		rows[k] = emit.Product(order, vectors.T())
	}
	return []emit.Matrix{emit.Stack(values...), emit.Stack(rows...)}
}

// emitEach is the stack of what f makes of each matrix of the operands. An operand with a row for each matrix gives
// that row as a column.
func (s stack) emitEach(f func(in []emit.Matrix) emit.Matrix) func(in []emit.Matrix) []emit.Matrix {
	return func(in []emit.Matrix) []emit.Matrix {
		return []emit.Matrix{emit.Map(s.n, func(k int) emit.Matrix {
			own := make([]emit.Matrix, len(in))
			for i, m := range in {
				own[i] = m.Reshape(s.n*s.d, m.Size()/(s.n*s.d)).Batch(s.n).At(k)
			}
			return f(own)
		})}
	}
}

func decompose(name string, x *G.Node) eigensystem {
	e := eigensystem{stack: stackOf(name, x)}
	shape := x.Shape()

	results := op.Applied("eigensystem", x)
	if results == nil {
		symmetric := batch.New(e.n, e.d, e.d)
		results = op.Apply(op.Def{
			Name: "eigensystem", Constant: true,
			Results: []op.Result{{Shape: shape[:len(shape)-1]}, {Shape: shape}},
			Run: func(out, in [][]float64) error {
				if err := e.checkFinite(in[0]); err != nil {
					return err
				}
				batch.Symmetrize(symmetric, e.of(in[0]))
				return batch.SymEig(out[0], e.of(out[1]), symmetric)
			},
			Emit: e.emitDecomposition,
		}, x)
	}

	e.values, e.rows = results[0], results[1]
	return e
}
