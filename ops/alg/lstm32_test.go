package alg_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/kernel"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

// twoSteps returns the loss of two steps of a cell, and its gradients in the weights, the input and the first state.
func twoSteps(t *testing.T, cell func(wx, wh, x, c, h *G.Node) (*G.Node, *G.Node), n, d int, size float64) [][]float64 {
	g, random := G.NewGraph(), rand.New(rand.NewPCG(1, 2))
	var in []*G.Node
	for i, scale := range []float64{1 / math.Sqrt(float64(d)), 1 / math.Sqrt(float64(d)), size, 1, 1} {
		count := []int{4, 4, n, n, n}[i]
		data := make([]float64, count*d*d)
		for j := range data {
			data[j] = scale * random.NormFloat64()
		}
		in = append(in, op.Input(g, data, count, d, d))
	}
	c, h := cell(in[0], in[1], in[2], alg.Sym(in[3]), in[4])
	_, h = cell(in[0], in[1], in[2], c, h)
	grads := graph.Grad(alg.Sum(alg.Hadamard(h, op.Stop(in[3]))), in...)
	l, err := op.Lower(append(grads, h))
	require.NoError(t, err)
	require.NoError(t, l.Run())
	return l.Outputs
}

func TestSingleCellMatchesTheDoubleOne(t *testing.T) {
	for _, path := range kernel.Paths() {
		restore := kernel.Use(path)
		for _, d := range []int{1, 2, 3, 5, 8, 9, 16, 17, 24, 25, 33, 49, 65, 130} {
			n := 1 + 150/d%12
			want, got := twoSteps(t, alg.MatrixLSTM, n, d, 1), twoSteps(t, alg.MatrixLSTM32, n, d, 1)
			for i := range want {
				assert.Less(t, floats.Distance(want[i], got[i], 2), 5e-6*floats.Norm(want[i], 2),
					"%s, size %d, result %d", path, d, i)
			}
		}
		saturated := twoSteps(t, alg.MatrixLSTM32, 2, 9, 1e20)
		assert.InDeltaSlice(t, twoSteps(t, alg.MatrixLSTM, 2, 9, 1e20)[5], saturated[5], 1e-6, path)
		assert.False(t, floats.HasNaN(saturated[0]), path)
		restore()
	}
}
