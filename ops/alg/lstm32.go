package alg

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/kernel"
	"github.com/spdopt/spdopt/ops/op"
)

// MatrixLSTM32 is [MatrixLSTM] in single precision, which is faster for large matrices on x86-64. It takes n square
// matrices and weights of their size, and reads the symmetric part of c. Its nodes are float64 like all others.
func MatrixLSTM32(wx, wh, x, c, h *G.Node) (cNext, hNext *G.Node) {
	const name = "matrix lstm, float32"
	l := squareLayout(name, c)
	weights := layout{gates, l.rows, l.rows}
	mustFit(layoutOf(name, x) == l && layoutOf(name, h) == l, name, x, c, h)
	mustFit(layoutOf(name, wx) == weights && layoutOf(name, wh) == weights, name, wx, wh, c)

	x, h = Sym(x), Sym(h)
	c = Sym(c)
	cell, state := kernel.SingleCell{N: l.n, Dim: l.rows}, op.Like(c)
	singleX, singleH := singleWeights(wx, cell), singleWeights(wh, cell)

	back := func(out, grad []*G.Node) []*G.Node {
		given := givenGradients(grad[0], grad[1])
		for i, g := range given.nodes {
			given.nodes[i] = Sym(g)
		}

		return op.Apply(op.Def{
			Name:    name + " gradient",
			Results: slices.Concat(sandwichGradients(x, wx), sandwichGradients(h, wh), []op.Result{state}),
			Run: func(out, in [][]float64) error {
				dc, dh := given.split(in[6:])
				cell.Backward(drives(out), out[4], dc, dh, in[5], drives(in), in[4])
				return nil
			},
		}, append(nodes(x, singleX, h, singleH, c, out[2]), given.nodes...)...)
	}

	results := op.Apply(op.Def{
		Name:    name,
		Results: []op.Result{state, state, {Shape: []int{cell.Kept()}}},
		Run: func(out, in [][]float64) error {
			cell.Forward(out[0], out[1], out[2], drives([][]float64{in[0], in[5], in[2], in[6]}), in[4])
			return nil
		},
		Back: back,
	}, x, wx, h, wh, c, singleX, singleH)
	return results[0], results[1]
}

// drives pairs x with its weights, and h with its own.
func drives(in [][]float64) [2]kernel.Drive {
	return [2]kernel.Drive{{X: in[0], W: in[1]}, {X: in[2], W: in[3]}}
}

// singleWeights rounds and transposes the weights once, for all the steps that use them.
func singleWeights(w *G.Node, cell kernel.SingleCell) *G.Node {
	const name = "weights in float32"
	if found := op.Applied(name, w); found != nil {
		return found[0]
	}

	return op.Apply(op.Def{
		Name: name, Constant: true, Results: []op.Result{{Shape: w.Shape()}},
		Run: func(out, in [][]float64) error {
			cell.Prepare(out[0], in[0])
			return nil
		},
	}, w)[0]
}
