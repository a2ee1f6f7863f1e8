package dataset

import (
	"context"
	"math"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
)

func TestPCAMatchesTheSVD(t *testing.T) {
	const k = 24
	rows := Digits().Rows
	p, err := FitPCA(t.Context(), rows, k)
	require.NoError(t, err)
	var truth stat.PC
	require.True(t, truth.PrincipalComponents(rows, nil))
	var vectors mat.Dense
	truth.VectorsTo(&vectors)
	variances := truth.VarsTo(nil)
	projected, err := p.Transform(rows)
	require.NoError(t, err)
	for i := range k {
		component := p.Components.RawRowView(i)
		assert.InDelta(t, 1, math.Abs(floats.Dot(component, mat.Col(nil, i, &vectors))), 1e-12)
		assert.Greater(t, floats.Max(component), -floats.Min(component))
		assert.InDelta(t, variances[i]/floats.Sum(variances), p.Explained[i], 1e-13)
		mean, variance := stat.MeanVariance(mat.Col(nil, i, projected), nil)
		assert.InDelta(t, 0, mean, 1e-12)
		assert.InEpsilon(t, variances[i], variance, 1e-12)
	}
}

func TestPCAIsTheSameForAnyThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	rows := Digits().Rows
	fit := func(threads int) *mat.Dense {
		runtime.GOMAXPROCS(threads)
		p, err := FitPCA(t.Context(), rows, 8)
		require.NoError(t, err)
		projected, err := p.Transform(rows)
		require.NoError(t, err)
		return projected
	}
	assert.True(t, mat.Equal(fit(1), fit(3)))
}

func TestPCAAtAnyScaleAndOffset(t *testing.T) {
	for _, c := range []struct{ scale, offset float64 }{{1, 0}, {1e-200, 0}, {1e200, 0}, {1, 1e12}} {
		rows := mat.NewDense(3, 2, []float64{-1, 1, 0, 0, 1, -1})
		rows.Apply(func(_, _ int, v float64) float64 { return v*c.scale + c.offset }, rows)
		p, err := FitPCA(t.Context(), rows, 1)
		require.NoError(t, err)
		// A new row is centred on the training mean, not on its own.
		got, err := p.Transform(mat.NewDense(1, 2, []float64{3*c.scale + c.offset, c.offset}))
		require.NoError(t, err)
		assert.InEpsilon(t, 3/math.Sqrt2*c.scale, got.At(0, 0), 1e-14)
	}
}

func TestPCARefusals(t *testing.T) {
	rows := mat.NewDense(3, 2, []float64{1, 2, 1, 2, 1, 2})
	_, err := FitPCA(t.Context(), rows, 3)
	refused(t, err, "1 to 2")
	_, err = FitPCA(t.Context(), rows, 1)
	refused(t, err, "the same")
	rows.Set(1, 1, math.NaN())
	_, err = FitPCA(t.Context(), rows, 1)
	refused(t, err, "row 2, column 2")

	rows.Set(1, 1, 5)
	p, err := FitPCA(t.Context(), rows, 1)
	require.NoError(t, err)
	_, err = p.Transform(mat.NewDense(1, 3, nil))
	refused(t, err, "3 columns")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = FitPCA(ctx, rows, 1)
	assert.ErrorIs(t, err, context.Canceled)
}

func BenchmarkPCAOfMNISTSize(b *testing.B) {
	rows, random := mat.NewDense(60000, 784, nil), rand.New(rand.NewPCG(1, 0))
	rows.Apply(func(_, _ int, _ float64) float64 { return random.Float64() }, rows)
	for b.Loop() {
		p, err := FitPCA(b.Context(), rows, 128)
		require.NoError(b, err)
		_, err = p.Transform(rows)
		require.NoError(b, err)
	}
}
