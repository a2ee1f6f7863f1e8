package graph_test

import (
	"math"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/ops"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
	"github.com/spdopt/spdopt/tasks"
)

// slopeOfSquare finds 2x by a program of its own, and by one of Gorgonia's rules, which take a lock.
func slopeOfSquare(t *testing.T, x float64) float64 {
	return compile(t, func(g *G.ExprGraph) []*G.Node {
		input := op.Input(g, []float64{x})
		return graph.Grad(G.Must(G.Square(input)), input)
	})()[0][0]
}

func TestAGraphMayBeCompiledInsideAnother(t *testing.T) {
	run := compile(t, func(g *G.ExprGraph) []*G.Node {
		x := op.Input(g, []float64{slopeOfSquare(t, 1)})
		y := op.Apply(op.Def{
			Name: "nesting", Results: []op.Result{{}},
			Run: func(out, in [][]float64) error {
				out[0][0] = slopeOfSquare(t, in[0][0])
				return nil
			},
			Back: func(_, grad []*G.Node) []*G.Node { return []*G.Node{alg.Scale(slopeOfSquare(t, 1), grad[0])} },
		}, x)[0]
		return []*G.Node{y, graph.Grad(G.Must(G.Square(y)), x)[0]}
	})
	assert.Equal(t, [][]float64{{4}, {16}}, run())
}

func TestAnExpressionMayBeMadeInsideAnothersLoss(t *testing.T) {
	squares := func(m *G.Node) (*G.Node, error) { return G.Sum(G.Must(G.Square(m))) }
	identity := tasks.Point{Matrices: batch.Identity(1, 2)}

	outer, err := tasks.Expression(2, func(m *G.Node) (*G.Node, error) {
		inner, err := tasks.Expression(2, squares)
		if err != nil {
			return nil, err
		}
		return alg.Scale(inner.Full(identity, tasks.Point{}), G.Must(squares(m))), nil
	})
	require.NoError(t, err)

	grad := identity.Clone()
	assert.Equal(t, 4.0, outer.Full(identity, grad))
	assert.Equal(t, []float64{4, 0, 0, 4}, grad.Matrices.Data)
}

// This tells most under the race detector. Gorgonia's rules for these ops use constants that all graphs share.
func TestGraphsMayBeBuiltAtOnce(t *testing.T) {
	slope := func(v float64) (float64, error) {
		program, err := graph.Compile(func(g *G.ExprGraph) []*G.Node {
			x := op.Input(g, []float64{v, 0, 0, 1}, 2, 2)
			logs := G.Must(ops.Logm(x))
			y := alg.Add(G.Must(G.Square(logs)), G.Must(G.Tanh(logs)), G.Must(G.Cube(logs)), G.Must(G.Log1p(logs)))
			mean := G.Must(G.Mean(G.Must(G.Mul(G.NewConstant(4.0), y))))
			if err := graph.Audit(mean, x); err != nil {
				panic(err)
			}
			return graph.Grad(mean, x)
		})
		if err != nil {
			return 0, err
		}

		out, err := program.Run()
		if err != nil {
			return 0, err
		}
		return out[0][0], nil
	}

	var builders sync.WaitGroup
	for k := range 8 {
		builders.Go(func() {
			v := float64(k + 2)
			u := math.Log(v)
			want := (2*u + 1 - math.Tanh(u)*math.Tanh(u) + 3*u*u + 1/(1+u)) / v

			for range 3 {
				got, err := slope(v)
				assert.NoError(t, err)
				assert.InEpsilon(t, want, got, 1e-12)
			}
		})
	}
	builders.Wait()
}
