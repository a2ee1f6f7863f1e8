package kernel

import (
	"context"
	"math"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
)

func TestLargeSymEigOnHardMatrices(t *testing.T) {
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		const d = blockedLimit + 37
		kinds := hardMatrices(r, d)
		kinds["glued"] = entries(d, func(i, j int) float64 {
			return map[int]float64{0: 1 + math.Abs(float64(i%21-10)), 1: math.Pow(1e-9, float64((j%21+1)/21))}[i-j]
		})
		kinds["clusters"] = withSpectrum(orthogonal(r, d), normal(r, d), func(v float64) float64 {
			return math.Round(v) + 1e-12*v
		})
		for kind, a := range kinds {
			floats.Scale([]float64{1, 1e-280, 1e280}[len(kind)%3], a)
			values := junk(t, d)
			alone := junk(t, d)
			vectors := junk(t, d*d)
			SymEig(values, vectors, a, 1, d)
			checkSpectrum(t, a, values, vectors, kind)
			SymEig(alone, nil, a, 1, d)
			near(t, values, alone, epsilon*d*largest(values), kind)
		}
	})
}

func TestLargeSymEigKeepsTheSmallValuesOfAGradedMatrix(t *testing.T) {
	const d = 200
	r := rand.New(rand.NewPCG(1, 2))
	logs, values := normal(r, d), make([]float64, d)
	unit := withSpectrum(orthogonal(r, d), logs, func(v float64) float64 { return math.Exp(v - floats.Sum(logs)/d) })
	a := entries(d, func(i, j int) float64 { return unit[i*d+j] * math.Exp(0.03*float64(i+j-d+1)) })
	SymEig(values, a, a, 1, d)
	Log(values, values)
	require.InDelta(t, 0, floats.Sum(values), 1e-10) // the scales have the product 1
}

func TestLargeProductsMatchTheirDefinition(t *testing.T) {
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		for _, options := range []int{0, 8 + 32, 16, 64 + 8, 64 + 16 + 32} {
			checkProduct(t, r, 1, 390, 390, 135, options)
		}
		checkProduct(t, r, 2, 50, 401, 850, 1+16)
	})
}

func TestLargeResultsAreRightAndTheSameOnAnyNumberOfThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	const d = 601
	a := symmetric(rand.New(rand.NewPCG(1, 2)), 1, d)
	for i := range d {
		a[i*d+i] += 60
	}
	var results [2][]float64
	for i := range results {
		runtime.GOMAXPROCS(1 + 2*i)
		results[i] = make([]float64, 4*d*d+d)
		vectors := results[i][:d*d]
		l := results[i][d*d:]
		w := results[i][2*d*d:]
		back := results[i][3*d*d:][:d*d]
		values := results[i][4*d*d:]
		SymEig(values, vectors, a, 1, d)
		require.Equal(t, -1, Cholesky(l, a, 1, d))
		InvertLower(w, l, 1, d)
		(&Product{N: 1, Rows: d, Cols: d, Inner: d}).Congruence(back, a, w)
		if i == 0 {
			checkSpectrum(t, a, values, vectors)
			near(t, entries(d, func(i, j int) float64 { return float64(1 - min(1, max(i-j, j-i))) }), back, 64*epsilon)
		}
	}
	require.True(t, floats.Same(results[0], results[1]))
}

func TestLargeSymEigGivesNaNForBadInputOrOnceStopped(t *testing.T) {
	const d = 170
	a, values := symmetric(rand.New(rand.NewPCG(1, 2)), 2, d), make([]float64, 2*d)
	a[d] = math.Inf(1)
	SymEig(values, nil, a, 2, d)
	require.True(t, math.IsNaN(values[0]) && !floats.HasNaN(values[d:]))
	stopped, stop := context.WithCancel(t.Context())
	stop()
	SymEigContext(stopped, values, a, a, 2, d)
	require.True(t, math.IsNaN(values[d]))
}
