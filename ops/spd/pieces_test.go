package spd

import (
	"errors"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/ops/batch"
)

// repeating returns a stack that lies nowhere, and is too large to hold. It has 40 different matrices, each in a run of
// a different length.
func repeating(referenced bool) (large Matrices, distinct batch.Matrices, counts []float64, member func(int) int) {
	const n, d, kinds = 300, 48, 40
	roots, random := batch.New(kinds, d, 2*d), rand.New(rand.NewPCG(1, 1))
	for k := range roots.Data {
		roots.Data[k] = random.NormFloat64() * float64(1+k/(2*d)%7)
		if referenced && k/(2*d)%d == 1 {
			roots.Data[k] = -roots.Data[k-2*d]
		}
	}
	distinct, counts = batch.New(kinds, d, d), make([]float64, kinds)
	batch.MulSym(distinct, roots, roots.T())
	member = func(i int) int { return int(kinds * math.Sqrt(float64(i)/n)) }
	for i := range n {
		counts[member(i)]++
	}
	return Outside(n, d, func(dst batch.Matrices, index []int) error {
		for to, from := range index {
			copy(dst.At(to), distinct.At(member(from)))
		}
		return nil
	}), distinct, counts, member
}

func TestTheMeanOfALargeStackIsThatOfItsDistinctMatrices(t *testing.T) {
	for k, metric := range metrics {
		large, distinct, counts, member := repeating(k%2 == 1)
		o := MeanOptions{Metric: metric}
		if k != 1 {
			for i := range large.Len() {
				o.Weights = append(o.Weights, float64(1+member(i)%2))
			}
			for i := 1; i < len(counts); i += 2 {
				counts[i] *= 2
			}
		}
		limited := memory.WithLimit(t.Context(), 20<<20)
		got := must(large.Centres(limited, CentreOptions{MeanOptions: o})).Results[0]
		want := must(Mean(t.Context(), distinct, MeanOptions{Metric: metric, Weights: counts}))
		require.True(t, large.isLarge() && got.Converged, metric)
		near(t, want.Matrix, got.Matrix, 1e-9, metric)
		assert.InEpsilon(t, want.Variance, got.Variance, 1e-9, metric)
		if metric == AffineInvariant {
			assert.LessOrEqual(t, got.Steps, 15, "with the Hessian of nine")
		}
	}
}

func TestTheFaultsOfALargeStack(t *testing.T) {
	sound, distinct, _, _ := repeating(false)
	spoilt := must(sound.Map(48, func(piece batch.Matrices, index []int) (batch.Matrices, error) {
		for i, from := range index {
			if from == 234 {
				clear(piece.At(i))
			}
		}
		return piece, nil
	}))
	_, err := spoilt.Centres(t.Context(), CentreOptions{})
	refused(t, err, "matrix 235 is all zeros")
	_, _, err = spoilt.Distances(t.Context(), Stein, Of(distinct.Slice(0, 1), false))
	refused(t, err, "matrix 235 is all zeros")
	assert.True(t, must(spoilt.Centres(t.Context(),
		CentreOptions{MeanOptions: MeanOptions{Metric: Euclidean}})).Results[0].Converged)

	gone := errors.New("gone")
	_, err = Outside(300, 48, func(batch.Matrices, []int) error { return gone }).Centres(t.Context(), CentreOptions{})
	assert.ErrorIs(t, err, gone)
	_, err = sound.Centres(memory.WithLimit(t.Context(), 20<<20), CentreOptions{Median: true})
	assert.ErrorIs(t, err, memory.ErrTooMuch)
}
