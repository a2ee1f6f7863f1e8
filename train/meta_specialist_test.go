package train_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
)

// twoMatricesAndAVector is a weighted distance from a random target, which mini-batches see with noise. Its
// least loss is 1.
func twoMatricesAndAVector(seed uint64) tasks.Problem {
	random, target := rand.New(rand.NewPCG(seed, 0)), batch.Identity(2, 3)
	for i := range target.Data {
		target.Data[i] *= 20 + 20*random.Float64()
	}
	centre := []float64{50 + random.NormFloat64(), -30}
	loss := func(noise float64, key uint64) tasks.Loss {
		return func(x, grad tasks.Point) float64 {
			if grad.IsZero() {
				grad = x.Clone()
			}
			random, total := rand.New(rand.NewPCG(key, seed)), 1.0
			for _, part := range [][3][]float64{
				{x.Matrices.Data, target.Data, grad.Matrices.Data}, {x.Vector, centre, grad.Vector},
			} {
				shift := noise * random.NormFloat64()
				for i, v := range part[0] {
					miss := v - part[1][i] - shift
					total, part[2][i] = total+miss*miss, 2*miss
				}
			}
			return total
		}
	}
	return tasks.Problem{
		Dim: 3, Matrices: 2, Vector: 2, Samples: 100, Batch: 1,
		Full: loss(0, 0), Draw: func(key uint64) tasks.Loss { return loss(0.05, key) },
		Start: func() tasks.Point {
			start := batch.Identity(2, 3)
			batch.Scale(start.Data, 1e4, start.Data)
			return tasks.Point{Matrices: start, Vector: []float64{10, 10}}
		},
	}
}

func TestASpecialistLearnsFamiliesOfAnyShapeFromAnyStart(t *testing.T) {
	family, err := tasks.FamilyOf(twoMatricesAndAVector(1), twoMatricesAndAVector(2), twoMatricesAndAVector(3))
	require.NoError(t, err)
	untrained, err := train.Untrained(t.Context(), model.Architecture{Name: model.Specialist}, family, 1)
	require.NoError(t, err)

	for _, training := range []train.MetaOptions{{}, {FromStart: true, Iters: 25, Horizon: 20, Unroll: 5}} {
		fromStart := training.FromStart
		meanLogGap := func(o model.Optimizer) (mean float64) {
			for seed := range uint64(10) {
				unseen := twoMatricesAndAVector(10 + seed)
				options := train.Options{Optimizer: o, Steps: 20, NoRemaining: true}
				if fromStart {
					options.Start = unseen.Start()
				}
				options.OnStep = func(it *model.Iterate) { mean += math.Log(it.Loss()-1) / 200 }
				_, err := train.Minimize(t.Context(), unseen, options)
				require.NoError(t, err)
			}
			return mean
		}
		trained, err := train.Meta(t.Context(), untrained, []tasks.Family{family}, training)
		require.NoError(t, err)
		assert.Less(t, meanLogGap(trained.Optimizer), meanLogGap(untrained)-math.Ln2, "from the start: %v", fromStart)
	}
}

func TestAFamilyOfLargerProblemsPosesThemTogether(t *testing.T) {
	family, err := tasks.FamilyOf(twoMatricesAndAVector(1), twoMatricesAndAVector(2))
	require.NoError(t, err)
	r := minimized(t, family.Problem(), train.Options{})
	assert.Equal(t, model.Converged, r.Stop)
	assert.InDelta(t, 1, r.Loss, 1e-12)
	assert.InDelta(t, -30, r.Point.Share(1, 2).Vector[1], 1e-6)

	frame, err := model.NewLearned(model.Architecture{Name: model.Frame, Dim: 3, Rate: 0.1}, 1)
	require.NoError(t, err)
	_, err = train.Meta(t.Context(), frame, []tasks.Family{family}, train.MetaOptions{Iters: 1})
	assert.ErrorContains(t, err, "train a specialist")
}
