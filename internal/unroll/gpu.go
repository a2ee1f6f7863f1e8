package unroll

import (
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/tape/emit"
	"github.com/spdopt/spdopt/ops/op"
)

// Emit writes a graph of one problem as instructions. The weights are one row, and the problem's Starts another. It
// returns the Ends in that order too, and the gradients.
func (u *Graph) Emit(weights, start, member emit.Matrix) (ends, gradients []emit.Matrix) {
	b := start.Builder()
	op.Bind(u.Members.Node, member)
	BindRow(weights, u.Weights...)

	var starts []*G.Node
	for _, input := range u.Starts {
		starts = append(starts, input.Node)
	}
	BindRow(start, starts...)

	for _, end := range u.Ends {
		ends = append(ends, EmitState(b, end).Flat())
	}
	for _, gradient := range u.Gradients {
		gradients = append(gradients, op.Emit(b, gradient).Flat())
	}
	return ends, gradients
}

// BindRow binds inputs to consecutive parts of a row.
func BindRow(row emit.Matrix, inputs ...*G.Node) {
	at := 0
	for _, x := range inputs {
		size := num.Count(x.Shape())
		op.Bind(x, row.Block(0, at, 1, size))
		at += size
	}
}

// EmitState is op.Emit for what is kept from run to run. A tape's products are symmetric only to rounding, and this
// keeps that from adding up.
func EmitState(b *emit.Builder, x *G.Node) emit.Matrix {
	if op.Symmetric(x) && x.Dims() > 1 {
		return emit.Sym(op.Emit(b, x))
	}
	return op.Emit(b, x)
}
