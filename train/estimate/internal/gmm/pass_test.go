package gmm

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"
)

// BenchmarkPass times one pass with overlapping components, so that no row is left out of any sum.
func BenchmarkPass(b *testing.B) {
	const n, d, k = 50_000, 35, 5
	random := rand.New(rand.NewPCG(1, 2))
	x := mat.NewDense(n, d, nil)
	x.Apply(func(_, _ int, _ float64) float64 { return random.NormFloat64() }, x)
	s, err := newSurvey(b.Context(), x)
	require.NoError(b, err)
	o := s.objective(x, startPenalty)
	m, err := s.start(b.Context(), o, k, true, random)
	require.NoError(b, err)
	for b.Loop() {
		_, err = o.evaluate(b.Context(), m)
	}
	require.NoError(b, err)
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n*k), "ns/row/component")
}
