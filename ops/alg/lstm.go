package alg

import (
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/kernel"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/op"
)

// LSTM is the elementwise part of an LSTM cell of any shape. The gates' pre-activations are
// zx + zh, stacked along the first axis in the order forget, input, output, candidate:
//
//	c' = σ(z₀) ⊙ c + σ(z₁) ⊙ tanh(z₃)
//	h' = σ(z₂) ⊙ tanh(c')
func LSTM(zx, zh, c *G.Node) (cNext, hNext *G.Node) {
	mustFit(size(zx) == 4*size(c) && size(zh) == 4*size(c), "lstm", zx, zh, c)
	state := op.Like(c, zx, zh)
	results := op.Apply(op.Def{
		Name:    "lstm",
		Results: []op.Result{state, state, op.Like(zx, zh), state},
		Run: func(out, in [][]float64) error {
			kernel.LSTM(out[2], out[0], out[1], out[3], in[0], in[1], in[2])
			return nil
		},
		Back: func(out, grad []*G.Node) []*G.Node {
			grads := lstmGradient(out[2], out[3], c, grad[0], grad[1])
			return []*G.Node{grads[0], grads[0], grads[1]}
		},
	}, zx, zh, c)
	return results[0], results[1]
}

// MatrixLSTM is an [LSTM] whose gate k is driven by the [Congruence] of x with wx[k] plus that of h
// with wh[k]. As it is one op, the pre-activations and their gradients never leave the cache.
func MatrixLSTM(wx, wh, x, c, h *G.Node) (cNext, hNext *G.Node) {
	const name, planes = "matrix lstm", 4
	lc := squareLayout(name, c)
	for _, pair := range [][2]*G.Node{{x, wx}, {h, wh}} {
		l := squareLayout(name, pair[0])
		mustFit(l.n == lc.n && layoutOf(name, pair[1]) == layout{planes, l.rows, lc.rows}, name, wx, wh, x, c, h)
	}
	x, h = Sym(x), Sym(h)
	ofX, ofH, state := newSandwich(x, wx, planes), newSandwich(h, wh, planes), op.Like(c)

	back := func(out, grad []*G.Node) []*G.Node {
		operands, cell := cellGradient(out[2], out[3], c, grad[0], grad[1])
		symmetric := op.Like(c, operands...)
		return op.Apply(op.Def{
			Name:    name + " gradient",
			Results: slices.Concat(sandwichGradients(x, wx), sandwichGradients(h, wh), []op.Result{symmetric}),
			Run: func(out, in [][]float64) error {
				scratch := work.Borrow()
				defer scratch.Release()
				dz := scratch.Floats(planes * lc.size())
				cell(dz, out[4], in[4:])
				if !symmetric.Symmetric {
					kernel.Symmetrize(dz, dz, planes*lc.n, lc.rows)
				}
				ofX.backward(out[0], out[1], in[0], in[1], dz)
				ofH.backward(out[2], out[3], in[2], in[3], dz)
				return nil
			},
		}, append([]*G.Node{x, wx, h, wh}, operands...)...)
	}
	results := op.Apply(op.Def{
		Name:    name,
		Results: []op.Result{state, state, {Shape: []int{planes, lc.n, lc.rows, lc.rows}, Symmetric: true}, state},
		Run: func(out, in [][]float64) error {
			scratch := work.Borrow()
			defer scratch.Release()
			z := scratch.Floats(planes * lc.size())
			for k := range planes {
				ofX.forward(k, z, in[0], in[1], false, true)
				ofH.forward(k, z, in[2], in[3], true, false)
			}
			kernel.LSTM(out[2], out[0], out[1], out[3], z, nil, in[4])
			return nil
		},
		Back: back,
	}, x, wx, h, wh, c)
	return results[0], results[1]
}

// MatrixLSTM32 is [MatrixLSTM] in single precision, which is faster for large matrices on x86-64. It takes n square
// matrices and weights of their size, and reads the symmetric part of c. Its nodes are float64 like all others.
func MatrixLSTM32(wx, wh, x, c, h *G.Node) (cNext, hNext *G.Node) {
	const name = "matrix lstm, float32"
	l := squareLayout(name, c)
	weights := layout{4, l.rows, l.rows}
	mustFit(layoutOf(name, x) == l && layoutOf(name, h) == l && layoutOf(name, wx) == weights && layoutOf(name, wh) == weights, name, wx, wh, x, c, h)
	x, h, c = Sym(x), Sym(h), Sym(c)
	cell, state := kernel.SingleCell{N: l.n, Dim: l.rows}, op.Like(c)
	sx, sh := singleWeights(wx, cell), singleWeights(wh, cell)
	drives := func(x, wx, h, wh []float64) [2]kernel.Drive { return [2]kernel.Drive{{X: x, W: wx}, {X: h, W: wh}} }
	back := func(out, grad []*G.Node) []*G.Node {
		operands, places := []*G.Node{x, sx, h, sh, c, out[2]}, [2]int{math.MaxInt, math.MaxInt}
		for i := range places {
			if grad[i] != nil {
				places[i], operands = len(operands), append(operands, Sym(grad[i]))
			}
		}
		return op.Apply(op.Def{
			Name: name + " gradient", Results: slices.Concat(sandwichGradients(x, wx), sandwichGradients(h, wh), []op.Result{state}),
			Run: func(out, in [][]float64) error {
				cell.Backward(drives(out[0], out[1], out[2], out[3]), out[4], partOr(in, places[0]), partOr(in, places[1]), in[5], drives(in[0], in[1], in[2], in[3]), in[4])
				return nil
			},
		}, operands...)
	}
	results := op.Apply(op.Def{
		Name: name, Results: []op.Result{state, state, {Shape: []int{cell.Kept()}}}, Back: back,
		Run: func(out, in [][]float64) error {
			cell.Forward(out[0], out[1], out[2], drives(in[0], in[5], in[2], in[6]), in[4])
			return nil
		},
	}, x, wx, h, wh, c, sx, sh)
	return results[0], results[1]
}

// singleWeights rounds and transposes the weights once, for all the steps that use them.
func singleWeights(w *G.Node, cell kernel.SingleCell) *G.Node {
	const name = "weights in float32"
	found := op.Applied(name, w)
	if found == nil {
		found = op.Apply(op.Def{
			Name: name, Constant: true, Results: []op.Result{{Shape: w.Shape()}},
			Run: func(out, in [][]float64) error { cell.Prepare(out[0], in[0]); return nil },
		}, w)
	}
	return found[0]
}

// lstmGradient gives the gradients of the pre-activations and of the old state. dc or dh may be nil.
func lstmGradient(gates, tanhC, c, dc, dh *G.Node) []*G.Node {
	operands, cell := cellGradient(gates, tanhC, c, dc, dh)
	return op.Apply(op.Def{
		Name:    "lstm gradient",
		Results: []op.Result{op.Like(gates, operands...), op.Like(c, operands...)},
		Run:     func(out, in [][]float64) error { cell(out[0], out[1], in); return nil },
	}, operands...)
}

// cellGradient lists the nodes that the elementwise backward pass reads, and gives that pass.
func cellGradient(gates, tanhC, c, dc, dh *G.Node) ([]*G.Node, func(dz, dcPrev []float64, in [][]float64)) {
	operands := []*G.Node{gates, tanhC, c}
	for _, grad := range []*G.Node{dc, dh} {
		if grad != nil {
			operands = append(operands, grad)
		}
	}
	return operands, func(dz, dcPrev []float64, in [][]float64) {
		var dcData, dhData []float64
		if dc != nil {
			dcData = in[3]
		}
		if dh != nil {
			dhData = in[len(in)-1]
		}
		kernel.LSTMBackward(dz, dcPrev, dcData, dhData, in[0], in[1], in[2])
	}
}
