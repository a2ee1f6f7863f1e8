package rules

import (
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/tasks"
)

// gates counts an LSTM's gates, which are stacked in the order forget, input, output, candidate.
const gates = 4

// matrixCell is the matrix LSTM in the precision that is asked for.
func matrixCell(in graph.Inputs) func(wx, wh, x, c, h *G.Node) (cNext, hNext *G.Node) {
	if in.Float32 {
		return alg.MatrixLSTM32
	}
	return alg.MatrixLSTM
}

// vectorLSTM is the conventional cell, on the entries of the matrices as one long vector.
func vectorLSTM(wx, wh, x, c, h *G.Node) (cNext, hNext *G.Node) {
	n, size := x.Shape()[0], wx.Shape()[1]
	return alg.LSTM(alg.Mul(alg.Reshape(x, n, size), wx), alg.Mul(alg.Reshape(h, n, size), wh), c)
}

// GateWeights is model.GateWeights.
func GateWeights(name string, d int, gain float64, seed uint64) graph.Weight {
	w, random := newWeight(name, gates, d, d), weightSource(name, seed)
	for k := range gates {
		m := mat.NewDense(d, d, w.Data[k*d*d:][:d*d])
		m.Apply(func(int, int, float64) float64 { return random.NormFloat64() }, m)
		var qr mat.QR
		qr.Factorize(m)
		qr.QTo(m)
	}
	floats.Scale(gain, w.Data[3*d*d:])
	return w
}

func newWeight(name string, shape ...int) graph.Weight {
	return graph.Weight{Name: name, Shape: shape, Data: make([]float64, num.Count(shape))}
}

func normalWeight(name string, deviation float64, seed uint64, shape ...int) graph.Weight {
	w, random := newWeight(name, shape...), weightSource(name, seed)
	for i := range w.Data {
		w.Data[i] = deviation * random.NormFloat64()
	}
	return w
}

func weightSource(name string, seed uint64) *rand.Rand {
	var key uint64
	for _, r := range name {
		key = tasks.Key(key, uint64(r))
	}
	return rand.New(rand.NewPCG(tasks.Key(seed), key))
}
