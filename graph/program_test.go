package graph_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

func compile(t *testing.T, build func(g *G.ExprGraph) []*G.Node) func() [][]float64 {
	program, err := graph.Compile(build)
	require.NoError(t, err)
	return func() [][]float64 {
		out, err := program.Run()
		require.NoError(t, err)
		return out
	}
}

// Under its default dependencies, Gorgonia panics before any test can start.
func TestGorgoniaStarts(t *testing.T) {
	run := compile(t, func(g *G.ExprGraph) []*G.Node {
		return []*G.Node{G.Must(G.Add(op.Input(g, []float64{1}), G.NewConstant(2.0)))}
	})
	assert.Equal(t, [][]float64{{3}}, run())
}

func TestInputsOfOneShapeStayApart(t *testing.T) {
	run := compile(t, func(g *G.ExprGraph) []*G.Node {
		a, b := op.Input(g, []float64{1, 2, 3, 4}, 2, 2), op.Input(g, []float64{5, 6, 7, 8}, 2, 2)
		return []*G.Node{G.Must(G.HadamardProd(a, b)), alg.Scale(2, a), alg.Scale(3, a)}
	})
	assert.Equal(t, [][]float64{{5, 12, 21, 32}, {2, 4, 6, 8}, {3, 6, 9, 12}}, run())
}

func TestNodesThatGorgoniaMayHaveMergedAreRefused(t *testing.T) {
	value := tensor.New(tensor.WithShape(2, 2), tensor.WithBacking([]float64{1, 2, 3, 4}))
	_, err := graph.Compile(func(g *G.ExprGraph) []*G.Node {
		return []*G.Node{alg.Tanh(G.NewMatrix(g, tensor.Float64, G.WithValue(value)))}
	})
	assert.ErrorContains(t, err, "unique name")
	_, err = graph.Compile(func(g *G.ExprGraph) []*G.Node {
		return []*G.Node{G.Must(G.Add(op.Input(g, make([]float64, 4), 2, 2), G.NewConstant(value)))}
	})
	assert.ErrorContains(t, err, "tensor constants")
}

func TestGradientsDoNotCarryOver(t *testing.T) {
	run := compile(t, func(g *G.ExprGraph) []*G.Node {
		a, w := op.Input(g, []float64{2, 1, 1, 2}, 2, 2), op.Input(g, []float64{1, 2, 3, 4}, 2, 2)
		builtIn := G.Must(G.Sum(G.Must(G.Mul(G.Must(G.Transpose(w)), G.Must(G.Mul(a, w))))))
		return append(graph.Grad(builtIn, w), graph.Grad(alg.Congruence(a, w), w)...)
	})
	for range 3 {
		assert.Equal(t, [][]float64{{26, 26, 34, 34}, {26, 26, 34, 34}}, run())
	}
}

func TestNothingIsOverwritten(t *testing.T) {
	x := []float64{1, 2, 3, 4}
	run := compile(t, func(g *G.ExprGraph) []*G.Node {
		input := op.Input(g, x, 2, 2)
		h := G.Must(G.Add(input, input))
		flat := G.Must(G.Add(G.Must(G.Reshape(input, tensor.Shape{4})), op.Input(g, []float64{1, 1, 1, 1}, 4)))
		return []*G.Node{h, G.Must(G.Neg(h)), G.Must(G.Add(h, h)), flat}
	})
	for range 2 {
		assert.Equal(t, [][]float64{{2, 4, 6, 8}, {-2, -4, -6, -8}, {4, 8, 12, 16}, {2, 3, 4, 5}}, run())
		assert.Equal(t, []float64{1, 2, 3, 4}, x)
	}
}

func TestGradOfGrad(t *testing.T) {
	run := compile(t, func(g *G.ExprGraph) []*G.Node {
		x, unused := op.Input(g, []float64{1, 2}, 2), op.Input(g, []float64{7}, 1)
		first := graph.Grad(alg.Hadamard(x, alg.Hadamard(x, x)), x)[0]
		return append([]*G.Node{first, graph.Grad(alg.Hadamard(x, op.Stop(x)), x)[0]}, graph.Grad(first, x, unused)...)
	})
	assert.Equal(t, [][]float64{{3, 12}, {1, 2}, {6, 12}, {0}}, run())
}

func TestFailuresKeepTheirCause(t *testing.T) {
	errMine, mode := errors.New("mine"), []float64{0}
	program, err := graph.Compile(func(g *G.ExprGraph) []*G.Node {
		return op.Apply(op.Def{Name: "moody", Results: []op.Result{{}}, Run: func(out, in [][]float64) error {
			out[0][0] = in[0][0]
			switch in[0][0] {
			case 1:
				return errMine
			case 2:
				panic("lost")
			}
			return nil
		}}, op.Input(g, mode))
	})
	require.NoError(t, err)
	run := func(m float64) error { mode[0] = m; _, err := program.Run(); return err }
	assert.ErrorIs(t, run(1), errMine)
	assert.ErrorContains(t, run(2), "moody: lost")
	assert.NoError(t, run(0))

	_, err = graph.Compile(func(g *G.ExprGraph) []*G.Node {
		return []*G.Node{alg.Mul(op.Input(g, make([]float64, 6), 2, 3), op.Input(g, make([]float64, 4), 2, 2))}
	})
	assert.ErrorContains(t, err, "do not fit")
}
