// Package alg is batched matrix algebra as Gorgonia ops: the parts that cells, retractions and
// losses are made of.
//
// A node's last two axes are a matrix, and the axes before them count matrices. An operand of
// one matrix is shared by the whole batch. The functions return bare nodes so that formulas read
// as formulas, and panic with an error when shapes do not fit, as gonum does; graph.Compile turns
// that panic into its result.
package alg

import (
	"fmt"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/tape/emit"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
)

// layout is a node's shape seen as a batch of matrices.
type layout struct{ n, rows, cols int }

func layoutOf(name string, x *G.Node) layout {
	s := x.Shape()
	if len(s) < 2 {
		panic(fmt.Errorf("%s: shape %v is not a matrix or a batch of them", name, s))
	}
	rows, cols := s[len(s)-2], s[len(s)-1]
	return layout{s.TotalSize() / (rows * cols), rows, cols}
}

func squareLayout(name string, x *G.Node) layout {
	l := layoutOf(name, x)
	if l.rows != l.cols {
		panic(fmt.Errorf("%s: the matrices of shape %v are not square", name, x.Shape()))
	}
	return l
}

func (l layout) size() int { return l.n * l.rows * l.cols }

func (l layout) of(data []float64) batch.Matrices {
	return batch.Of(data[:l.size()], l.n, l.rows, l.cols)
}

// resized is the shape of x with another size of matrix.
func resized(x *G.Node, rows, cols int) []int {
	return append(slices.Clone(x.Shape()[:x.Dims()-2]), rows, cols)
}

func size(x *G.Node) int { return x.Shape().TotalSize() }

func mustFit(ok bool, name string, operands ...*G.Node) {
	if !ok {
		shapes := make([]any, len(operands))
		for i, x := range operands {
			shapes[i] = x.Shape()
		}
		panic(fmt.Errorf("%s: shapes %v do not fit", name, shapes))
	}
}

// simple is an op.Def of one result, which cannot fail.
type simple struct {
	name   string
	result op.Result
	run    func(out []float64, in [][]float64)
	emit   func(in []emit.Matrix) emit.Matrix
	back   func(out, grad *G.Node) []*G.Node // nil if it has no derivative

	constant bool
}

func (s simple) of(operands ...*G.Node) *G.Node {
	def := op.Def{
		Name:     s.name,
		Results:  []op.Result{s.result},
		Constant: s.constant,
		RunOne:   s.run,
		Emit:     func(in []emit.Matrix) []emit.Matrix { return []emit.Matrix{s.emit(in)} },
	}
	if s.back != nil {
		def.Back = func(out, grad []*G.Node) []*G.Node { return s.back(out[0], grad[0]) }
	}
	return op.Apply(def, operands...)[0]
}

func nodes(all ...*G.Node) []*G.Node { return all }

// copyFirst and first are the two forms of an op whose value is its first operand's.
func copyFirst(out []float64, in [][]float64) { copy(out, in[0]) }
func first(in []emit.Matrix) emit.Matrix      { return in[0] }
