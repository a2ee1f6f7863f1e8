package alg

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/kernel"
	"github.com/spdopt/spdopt/internal/tape/emit"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/op"
)

// gates counts those of an LSTM.
const gates = 4

// LSTM is the elementwise part of an LSTM cell of any shape. The gates' pre-activations are
// zx + zh, stacked along the first axis in the order forget, input, output, candidate:
//
//	c' = σ(z₀) ⊙ c + σ(z₁) ⊙ tanh(z₃)
//	h' = σ(z₂) ⊙ tanh(c')
func LSTM(zx, zh, c *G.Node) (cNext, hNext *G.Node) {
	mustFit(size(zx) == gates*size(c) && size(zh) == gates*size(c), "lstm", zx, zh, c)
	state := op.Like(c, zx, zh)

	results := op.Apply(op.Def{
		Name:    "lstm",
		Results: []op.Result{state, state, op.Like(zx, zh), state},
		Run: func(out, in [][]float64) error {
			kernel.LSTM(out[2], out[0], out[1], out[3], in[0], in[1], in[2])
			return nil
		},
		Emit: func(in []emit.Matrix) []emit.Matrix {
			c := in[2]
			z := emit.Add(in[0].Reshape(gates*c.Rows, c.Cols), in[1].Reshape(gates*c.Rows, c.Cols))
			return emitCell(z.Split(gates), c)
		},
		Back: func(out, grad []*G.Node) []*G.Node {
			grads := newCellGradient(out, grad, c).apply()
			return nodes(grads[0], grads[0], grads[1])
		},
	}, zx, zh, c)
	return results[0], results[1]
}

// MatrixLSTM is an [LSTM] whose gate k is driven by the [Congruence] of x with wx[k] plus that of h
// with wh[k]. As it is one op, the pre-activations and their gradients never leave the cache.
func MatrixLSTM(wx, wh, x, c, h *G.Node) (cNext, hNext *G.Node) {
	const name = "matrix lstm"
	lc := squareLayout(name, c)
	for _, pair := range [][2]*G.Node{{x, wx}, {h, wh}} {
		l := squareLayout(name, pair[0])
		mustFit(l.n == lc.n && layoutOf(name, pair[1]) == layout{gates, l.rows, lc.rows}, name, wx, wh, x, c, h)
	}

	x, h = Sym(x), Sym(h)
	cell := matrixCell{lc, newSandwich(x, wx, gates), newSandwich(h, wh, gates)}
	state := op.Like(c)

	results := op.Apply(op.Def{
		Name:    name,
		Results: []op.Result{state, state, {Shape: []int{gates, lc.n, lc.rows, lc.rows}, Symmetric: true}, state},
		Run:     cell.forward,
		Emit:    cell.emitForward,
		Back: func(out, grad []*G.Node) []*G.Node {
			return cell.gradients(nodes(x, wx, h, wh), newCellGradient(out, grad, c))
		},
	}, x, wx, h, wh, c)
	return results[0], results[1]
}

// The ops of a matrixCell have the operands x, wx, h and wh, and then those of the elementwise part.
type matrixCell struct {
	layout
	ofX, ofH sandwich
}

func (m *matrixCell) forward(out, in [][]float64) error {
	scratch := work.Borrow()
	defer scratch.Release()

	z := scratch.Floats(gates * m.size())
	for k := range gates {
		m.ofX.forward(k, z, in[0], in[1], false, true)
		m.ofH.forward(k, z, in[2], in[3], true, false)
	}
	kernel.LSTM(out[2], out[0], out[1], out[3], z, nil, in[4])
	return nil
}

func (m *matrixCell) emitForward(in []emit.Matrix) []emit.Matrix {
	z := make([]emit.Matrix, gates)
	for k := range z {
		z[k] = emit.Add(m.ofX.emitForward(k, in[0], in[1]), m.ofH.emitForward(k, in[2], in[3]))
	}
	return emitCell(z, in[4])
}

func (m *matrixCell) gradients(drives []*G.Node, cell cellGradient) []*G.Node {
	dc := op.Like(cell.operands[2], cell.operands...)
	results := slices.Concat(sandwichGradients(drives[0], drives[1]), sandwichGradients(drives[2], drives[3]))

	return op.Apply(op.Def{
		Name:    "matrix lstm gradient",
		Results: append(results, dc),
		Run: func(out, in [][]float64) error {
			scratch := work.Borrow()
			defer scratch.Release()

			dz := scratch.Floats(gates * m.size())
			cell.run(dz, out[4], in[4:])
			if !dc.Symmetric {
				kernel.Symmetrize(dz, dz, gates*m.n, m.rows)
			}

			m.ofX.backward(out[0], out[1], in[0], in[1], dz)
			m.ofH.backward(out[2], out[3], in[2], in[3], dz)
			return nil
		},
		Emit: func(in []emit.Matrix) []emit.Matrix {
			dz, dcBefore := cell.emit(in[4:])
			for k := 0; k < gates && !dc.Symmetric; k++ {
				dz[k] = emit.Sym(dz[k])
			}

			ofX, ofH := m.ofX.emitBackward(in[0], in[1], dz), m.ofH.emitBackward(in[2], in[3], dz)
			return append(slices.Concat(ofX, ofH), dcBefore)
		},
	}, append(drives, cell.operands...)...)
}

// emitCell gives the results of either cell: c', h', the gates' values, and tanh(c').
func emitCell(z []emit.Matrix, c emit.Matrix) []emit.Matrix {
	values := emit.Stack(emit.Sigmoid(z[0]), emit.Sigmoid(z[1]), emit.Sigmoid(z[2]), emit.Tanh(z[3]))
	gate := values.Split(gates)

	next := emit.Add(emit.Mul(gate[0], c), emit.Mul(gate[1], gate[3]))
	tanhNext := emit.Tanh(next)
	return []emit.Matrix{next, emit.Mul(gate[2], tanhNext), values, tanhNext}
}

// A cellGradient is the backward pass of the elementwise part. Its operands are the gates' values, tanh(c'), c, and the
// gradients that are given.
type cellGradient struct {
	operands []*G.Node
	given
}

func newCellGradient(out, grad []*G.Node, c *G.Node) cellGradient {
	given := givenGradients(grad[0], grad[1])
	return cellGradient{append(nodes(out[2], out[3], c), given.nodes...), given}
}

// apply gives the gradients of the pre-activations and of c.
func (g cellGradient) apply() []*G.Node {
	return op.Apply(op.Def{
		Name:    "lstm gradient",
		Results: []op.Result{op.Like(g.operands[0], g.operands...), op.Like(g.operands[2], g.operands...)},
		Run: func(out, in [][]float64) error {
			g.run(out[0], out[1], in)
			return nil
		},
		Emit: func(in []emit.Matrix) []emit.Matrix {
			dz, dcBefore := g.emit(in)
			return []emit.Matrix{emit.Stack(dz...), dcBefore}
		},
	}, g.operands...)
}

func (g cellGradient) run(dz, dcBefore []float64, in [][]float64) {
	dc, dh := g.split(in[3:])
	kernel.LSTMBackward(dz, dcBefore, dc, dh, in[0], in[1], in[2])
}

func (g cellGradient) emit(in []emit.Matrix) (dz []emit.Matrix, dcBefore emit.Matrix) {
	tanhNext, c := in[1], in[2]
	gate := in[0].Reshape(gates*c.Rows, c.Cols).Split(gates)

	dc, dh := c.Scale(0), c.Scale(0)
	if g.ofC {
		dc = in[3]
	}
	if g.ofH {
		dh = in[len(in)-1]
	}

	// The second factors are known from the forward pass, so each gradient waits for one product alone.
	dc = emit.Add(dc, emit.Mul(dh, tanhSlope.emit(tanhNext, gate[2])))
	return []emit.Matrix{
		emit.Mul(dc, sigmoidSlope.emit(gate[0], c)),
		emit.Mul(dc, sigmoidSlope.emit(gate[1], gate[3])),
		emit.Mul(dh, sigmoidSlope.emit(gate[2], tanhNext)),
		emit.Mul(dc, tanhSlope.emit(gate[3], gate[1])),
	}, emit.Mul(dc, gate[0])
}

// given says which of the gradients of c' and h' are not zero, and has those.
type given struct {
	ofC, ofH bool
	nodes    []*G.Node
}

func givenGradients(dc, dh *G.Node) given {
	return given{dc != nil, dh != nil, slices.DeleteFunc(nodes(dc, dh), func(x *G.Node) bool { return x == nil })}
}

// split tells their values apart. One that is not given is nil.
func (g given) split(values [][]float64) (dc, dh []float64) {
	if g.ofC {
		dc = values[0]
	}
	if g.ofH {
		dh = values[len(values)-1]
	}
	return dc, dh
}
