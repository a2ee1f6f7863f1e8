package unroll

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
	"github.com/spdopt/spdopt/tasks"
)

// coupled is a loss of two 2 × 2 matrices and three numbers for each problem, in which all of them interact.
func coupled(loss []float64, gradient, point tasks.Point, _ []int) {
	grad, m := gradient.Matrices, point.Matrices
	vectorGrad, vector := gradient.Vector, point.Vector
	for k := range loss {
		x, sum := m.Slice(2*k, 2*k+2).Data, 0.0
		loss[k] = 0
		for i, v := range x {
			miss := v - []float64{2, 0.3, 0.3, 1}[i%4]
			sum, loss[k], grad.Data[8*k+i] = sum+v, loss[k]+miss*miss, 2*miss
		}
		for j, v := range vector[3*k:][:3] {
			miss := v - 0.1*float64(j+k)*sum
			loss[k], vectorGrad[3*k+j] = loss[k]+miss*miss, 2*miss
			for i := range x {
				grad.Data[8*k+i] -= 0.2 * float64(j+k) * miss
			}
		}
	}
}

func TestTheMetaGradientOfShiftsMeansAndVectors(t *testing.T) {
	weights := []float64{-0.03, -0.02, 0.6, -0.2}
	rule := graph.Rule{
		Weights: []graph.Weight{{Name: "w", Shape: []int{4, 1}, Data: weights}}, SecondOrder: true,
		Move: func(in graph.Inputs) graph.Move {
			w := in.Weights["w"]
			return graph.Move{
				Step:  alg.ScaleEach(alg.Index(w, 0), in.Frame),
				Shift: alg.ScaleEach(alg.Index(w, 1), in.FactorGradient),
				Share: alg.ScaleEach(alg.Index(w, 2), op.Fill(alg.Trace(in.Frame), 1)),
			}
		},
		Vector: &graph.Rule{Move: func(in graph.Inputs) graph.Move {
			return graph.Move{Shift: alg.ScaleEach(alg.Index(in.Weights["w"], 3), in.FactorGradient)}
		}},
	}
	run := func() Outcome {
		u, err := New(rule, Options{
			Problems: 2, Dim: 2, Matrices: 2, Vector: 3, Steps: 5,
			Loss: func(_ int, at Point) Evaluation { return Called(at, coupled) },
		})
		require.NoError(t, err)
		copy(u.Parts[0], batch.Identity(4, 2).Data)
		outcome, err := u.Run()
		require.NoError(t, err)
		return outcome
	}
	for i, slope := range run().Gradients[0] {
		const h = 1e-6
		weights[i] += h
		ahead := run().Objective
		weights[i] -= 2 * h
		behind := run().Objective
		weights[i] += h
		assert.NotZero(t, slope)
		assert.InDelta(t, (ahead-behind)/(2*h), slope, 1e-6*math.Abs(slope), "weight %d", i)
	}
}
