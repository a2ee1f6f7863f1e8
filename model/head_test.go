package model_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/streams"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/dataset"
)

// headLoss trains a head from I for so many steps, and returns its loss on other draws.
func headLoss(t *testing.T, h streams.Head, o model.Optimizer, steps int) float64 {
	s, random := stepperOf(t, o, h.Space()), rand.New(rand.NewPCG(1, 1))
	for range steps {
		_, gradient := h.Loss(s.Point(), random, 32)
		_, err := s.Step(gradient)
		require.NoError(t, err)
	}

	loss, _ := h.Loss(s.Result(), rand.New(rand.NewPCG(9, 9)), 2000)
	return loss
}

func TestASoftmaxHeadStaysAtItsOptimum(t *testing.T) {
	t.Parallel()
	h := streams.NewHead(100, 4)
	optimum := headLoss(t, h, nil, 0)
	assert.Less(t, headLoss(t, h, nil, 300), 1.15*optimum)
	assert.Less(t, headLoss(t, h, nil, 800), 1.1*optimum, "which no rate of Riemannian Adam can better")
}

// digitsHead classifies the first principal components of the digits.
func digitsHead(t *testing.T, d int) streams.Head {
	digits := dataset.Digits()
	pca, err := dataset.FitPCA(t.Context(), digits.Rows, d)
	require.NoError(t, err)
	rows, err := pca.Transform(digits.Rows)
	require.NoError(t, err)
	rows.Scale(1/floats.Norm(rows.RawRowView(0), 2)*math.Sqrt(float64(d)), rows)

	class := digits.Labels.Class
	means, counts := batch.New(1, 10, d), make([]float64, 10)
	for _, k := range class {
		counts[k]++
	}
	for i, k := range class {
		floats.AddScaled(means.Data[k*d:][:d], 1/counts[k], rows.RawRowView(i))
	}

	return streams.Head{Means: means, Draw: func(r *rand.Rand) ([]float64, int) {
		i := r.IntN(len(class))
		return rows.RawRowView(i), class[i]
	}}
}

func TestASoftmaxHeadOnTheDigitsEndsNearATunedOne(t *testing.T) {
	t.Parallel()
	for _, d := range []int{4, 8} {
		h, tuned := digitsHead(t, d), math.Inf(1)
		for _, rate := range []float64{0.01, 0.03, 0.1, 0.3} {
			tuned = min(tuned, headLoss(t, h, model.RAdam{Rate: rate}, 800))
		}

		ours := headLoss(t, h, nil, 800)
		t.Logf("d = %d: %.3g, and tuned %.3g", d, ours, tuned)
		assert.Less(t, ours, 1.1*tuned)
	}
}
