package spd

import (
	"math"
	"math/cmplx"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/cmplxs"
)

var hermitianPair = Hermitian{2, 2, []complex128{2, 1 + 1i, 1 - 1i, 3, 1, -0.5i, 0.5i, 4}}

func TestHermitianValuesArePyRiemanns(t *testing.T) {
	for metric, want := range map[Metric]float64{
		AffineInvariant: 1.422276813953208, LogEuclidean: 1.3625883252645223, Stein: 0.49278192912903684,
		BuresWasserstein: 0.9436375839966968, Euclidean: 2.9154759474226504,
	} {
		assert.InDelta(t, want, must(hermitianPair.Distances(t.Context(), metric, hermitianPair)).At(0, 1), 1e-12,
			metric)
	}
	mean, r, err := hermitianPair.Mean(t.Context(), MeanOptions{})
	require.NoError(t, err)
	assert.True(t, cmplxs.EqualApprox([]complex128{1.3216594613, 0.4357891706 + 0.2107486106i,
		0.4357891706 - 0.2107486106i, 3.1076919922}, mean.Data, 1e-9), mean)
	assert.InDelta(t, must(hermitianPair.Distances(t.Context(), AffineInvariant, mean)).At(0, 0), math.Sqrt(r.Variance),
		1e-9)
}

func TestHermitianRootOfRankOne(t *testing.T) {
	v, h := []complex128{1, 2i, -2}, Hermitian{N: 1, Dim: 3}
	for k := range 9 {
		h.Data = append(h.Data, v[k/3]*cmplx.Conj(v[k%3]))
	}
	assert.True(t, cmplxs.EqualApprox(cmplxs.ScaleTo(make([]complex128, 9), 1.0/3, h.Data),
		must(h.Sqrt(t.Context())).Data, 1e-12))

	// The basis is a real form too, so what is left of a Hermitian matrix is one.
	h.Data[0] += 5
	y, _, err := Reduce(t.Context(), must(h.Real()))
	require.NoError(t, err)
	assert.InDeltaSlice(t, y.Data, must(HermitianOf(y).Real()).Data, 1e-12)
}

func TestHermitianFaultsAreToldInComplexTerms(t *testing.T) {
	for words, data := range map[string][]complex128{
		"matrix 2 is not Hermitian: row 1, column 2": {1, 1i, 1i, 2}, "matrix 2 is not Hermitian: row 2, column 2": {1,
			0, 0, 2 + 1i},
		"matrix 2 has rank 1 of 2": {1, 1i, -1i, 1}, "row 2, column 1": {1, 0, cmplx.NaN(), 1},
	} {
		_, _, err := Hermitian{2, 2, append([]complex128{1, 0, 0, 1}, data...)}.Mean(t.Context(), MeanOptions{})
		refused(t, err, words)
	}
}
