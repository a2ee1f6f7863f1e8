package alg_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

// Nothing here is symmetric, and x has another size than the state.
func TestMatrixLSTMMatchesItsParts(t *testing.T) {
	parts := func(wx, wh, x, c, h *G.Node) (*G.Node, *G.Node) {
		z := func(k int) *G.Node {
			return alg.Add(alg.Congruence(x, alg.Index(wx, k)), alg.Congruence(h, alg.Index(wh, k)))
		}
		c = alg.Add(alg.Hadamard(alg.Sigmoid(z(0)), c), alg.Hadamard(alg.Sigmoid(z(1)), alg.Tanh(z(3))))
		return c, alg.Hadamard(alg.Sigmoid(z(2)), alg.Tanh(c))
	}
	for _, s := range [][3]int{{1, 1, 1}, {3, 2, 2}, {2, 3, 5}, {2, 19, 18}} {
		n := s[0]
		in := s[1]
		d := s[2]
		run := func(cell func(wx, wh, x, c, h *G.Node) (*G.Node, *G.Node)) [][]float64 {
			program, err := graph.Compile(func(g *G.ExprGraph) []*G.Node {
				r := rand.New(rand.NewPCG(1, 2))
				input := func(n, rows, cols int) *G.Node {
					data := make([]float64, n*rows*cols)
					for i := range data {
						data[i] = r.NormFloat64() / 3
					}
					return op.Input(g, data, n, rows, cols)
				}
				x := []*G.Node{input(4, in, d), input(4, d, d), input(n, in, in), input(n, d, d), input(n, d, d)}
				c, h := cell(x[0], x[1], x[2], x[3], x[4])
				loss := alg.Add(alg.Dot(c, input(n, d, d)), alg.Dot(h, input(n, d, d)))
				return append(graph.Grad(loss, x...), c, h)
			})
			require.NoError(t, err)
			out, err := program.Run()
			require.NoError(t, err)
			return out
		}
		got := run(alg.MatrixLSTM)
		for i, want := range run(parts) {
			require.InDeltaSlice(t, want, got[i], 1e-12, "sizes %v, output %d", s, i)
		}
	}
}
