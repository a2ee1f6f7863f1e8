package alg

import (
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops/internal/kernel"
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

// lstmGradient gives the gradients of the pre-activations and of the old state. dc or dh may be nil.
func lstmGradient(gates, tanhC, c, dc, dh *G.Node) []*G.Node {
	operands := []*G.Node{gates, tanhC, c}
	for _, grad := range []*G.Node{dc, dh} {
		if grad != nil {
			operands = append(operands, grad)
		}
	}
	return op.Apply(op.Def{
		Name:    "lstm gradient",
		Results: []op.Result{op.Like(gates, operands...), op.Like(c, operands...)},
		Run: func(out, in [][]float64) error {
			var dcData, dhData []float64
			if dc != nil {
				dcData = in[3]
			}
			if dh != nil {
				dhData = in[len(in)-1]
			}
			kernel.LSTMBackward(out[0], out[1], dcData, dhData, in[0], in[1], in[2])
			return nil
		},
	}, operands...)
}
