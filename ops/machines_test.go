package ops_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/ops"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

func valuesOf(v G.Value) []float64 { return slices.Clone(v.(*tensor.Dense).Float64s()) }

// costOf builds a case in g and reduces it to one number.
func costOf(g *G.ExprGraph, build func(*operands) *G.Node) (*G.Node, *operands) {
	o := &operands{g: g, n: 2, d: 3, random: rand.New(rand.NewPCG(1, 2))}
	return alg.Sum(alg.Tanh(build(o))), o
}

// The reference is graph.Grad, which the other tests hold to finite differences.
func TestGradientsOnGorgoniasOwnMachines(t *testing.T) {
	defer func() { // unbinding leaves tensors in Gorgonia's pool twice, which would upset its own ops in later tests
		for range tensor.PoolSize {
			tensor.New(tensor.WithShape(1), tensor.Of(tensor.Float64))
		}
	}()
	for name, build := range gradientCases() {
		if name == "one node feeding two built-in ops" { // which Gorgonia's own ops get wrong
			continue
		}
		t.Run(name, func(t *testing.T) {
			program, err := graph.Compile(func(g *G.ExprGraph) []*G.Node {
				cost, o := costOf(g, build)
				return graph.Grad(cost, o.nodes[0])
			})
			require.NoError(t, err)
			out, err := program.Run()
			require.NoError(t, err)
			want := out[0]

			_, o := costOf(G.NewGraph(), build)
			require.NoError(t, G.NewLispMachine(o.g).RunAll())
			gradient, err := o.nodes[0].Grad()
			require.NoError(t, err)
			assert.InDeltaSlice(t, want, valuesOf(gradient), 1e-9, "LispMachine")

			cost, o := costOf(G.NewGraph(), build)
			grads, err := G.Grad(cost, o.nodes[0])
			require.NoError(t, err)
			for _, when := range []string{"at first", "after unbinding"} {
				require.NoError(t, G.NewTapeMachine(o.g).RunAll(), when)
				assert.InDeltaSlice(t, want, valuesOf(grads[0].Value()), 1e-9, when)
				o.g.UnbindAllNonInputs()
			}

			require.NoError(t, G.NewTapeMachine(o.g).RunAll())
			clone := o.g.Clone().(*G.ExprGraph)
			require.NoError(t, G.NewTapeMachine(clone).RunAll())
			assert.InDeltaSlice(t, want, valuesOf(clone.Node(grads[0].ID()).(*G.Node).Value()), 1e-9, "in a clone")
			clone.Node(o.nodes[0].ID()).(*G.Node).Value().(*tensor.Dense).Float64s()[0] += 0.1
			require.NoError(t, G.NewTapeMachine(clone).RunAll())
			assert.InDeltaSlice(t, want, valuesOf(grads[0].Value()), 1e-9, "after the clone has run at another point")
		})
	}
}

func TestValuesOfTheFunctionsOfAFactor(t *testing.T) {
	x := []float64{4, 2, 2, 10}
	program, err := graph.Compile(func(g *G.ExprGraph) []*G.Node {
		m := op.Input(g, x, 2, 2)
		return []*G.Node{
			must(ops.Cholesky(m)), must(ops.Inverse(m)), must(ops.LogDet(m)), must(ops.Solve(m,
				op.Input(g, []float64{6, 12}, 2, 1))), must(ops.Powm(m, 2)),
		}
	})
	require.NoError(t, err)
	out, err := program.Run()
	require.NoError(t, err)
	for i, want := range [][]float64{
		{2, 0, 1, 3}, {10.0 / 36, -2.0 / 36, -2.0 / 36, 4.0 / 36}, {3.58351893845611}, {1, 1}, {20, 28, 28, 104},
	} {
		assert.InDeltaSlice(t, want, out[i], 1e-12, "output %d", i)
	}
	x[3] = 0.5
	_, err = program.Run()
	assert.Error(t, err)
}
