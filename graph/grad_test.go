package graph_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

func TestGorgoniasWrongGradientsAreMended(t *testing.T) {
	for _, shape := range [][]int{{}, {1}, {2}, {2, 2}, {2, 2, 2}} {
		run := compile(t, func(g *G.ExprGraph) []*G.Node {
			x := op.Input(g, slices.Repeat([]float64{4}, num.Count(shape)), shape...)
			return append(graph.Grad(G.Must(G.Log2(x)), x), graph.Grad(G.Must(G.InverseSqrt(x)), x)...)
		})
		assert.InDelta(t, 1/(4*math.Ln2), run()[0][0], 1e-15, shape)
		assert.InDelta(t, -1.0/16, run()[1][0], 1e-15, shape)
	}

	run := compile(t, func(g *G.ExprGraph) []*G.Node {
		a, b := op.Input(g, []float64{1, 2}, 2), op.Input(g, []float64{3, -1, 2}, 3)
		w := op.Input(g, []float64{1, 2, 3, 4, 5, 6}, 2, 3)
		return graph.Grad(alg.Hadamard(w, G.Must(G.OuterProd(a, b))), a, b)
	})
	assert.Equal(t, [][]float64{{7, 19}, {9, 12, 15}}, run())
}

// namesake is an op under the name of another.
type namesake struct {
	G.SDOp
	name string
}

func (n namesake) String() string { return n.name }

func TestAnOpThatOnlySharesANameKeepsItsGradient(t *testing.T) {
	for _, name := range []string{"log2", "invSqrt", "⊗"} {
		run := compile(t, func(g *G.ExprGraph) []*G.Node {
			sin := G.Must(G.Sin(op.Input(g, make([]float64, 2), 2))).Op().(G.SDOp)
			x := op.Input(g, []float64{0, math.Pi}, 2)
			return graph.Grad(G.Must(G.ApplyOp(namesake{sin, name}, x)), x)
		})
		assert.Equal(t, [][]float64{{1, -1}}, run(), name)
	}
}
