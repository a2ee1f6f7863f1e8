package spd

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

func TestDistancesBetweenSingularMatrices(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	factor := func(d, rank int) *mat.Dense {
		f := mat.NewDense(d, rank, nil)
		f.Apply(func(i, _ int, _ float64) float64 { return float64(i%4) * random.NormFloat64() }, f)
		return f
	}
	for d := 2; d < 90; d += 1 + d/4 {
		a, b := factor(d, 1+random.IntN(d)), factor(d, 1+random.IntN(d))
		var svd mat.SVD
		svd.Factorize(times(a.T(), b), mat.SVDNone)
		x, y := symOf(times(a, a.T())), symOf(times(b, b.T()))
		size := x.Trace() + y.Trace()
		assert.InDelta(t, size-2*floats.Sum(svd.Values(nil)), math.Pow(must(Distance(BuresWasserstein, x, y)), 2),
			1e-12*size, d)
		assert.InDelta(t, mat.Norm(blend(1, x, -1, y), 2), must(Distance(Euclidean, x, y)), 1e-12*size)
		assert.Less(t, must(Distances(t.Context(), BuresWasserstein, stack(x, y), stack(x))).At(0, 0),
			1e-10*math.Sqrt(size))
	}
	for want, pair := range map[float64][2]*mat.SymDense{
		5: {diag(9, 0), diag(0, 16)}, 3: {diag(0, 0), diag(9, 0)}, 0: {diag(0, 0), diag(0, 0)},
	} {
		assert.InDelta(t, want, must(Distance(BuresWasserstein, pair[0], pair[1])), 1e-14)
	}
	_, err := Distance(BuresWasserstein, diag(1, 0), sym(1, 2, 2, 1))
	refused(t, err, "matrix 2", "negative eigenvalue")
}

// Matrices that commute have the square of their roots' mean.
func TestCentresOfSingularMatrices(t *testing.T) {
	turn := mat.NewDense(3, 3, []float64{0.6, 0.8, 0, -0.48, 0.36, 0.8, 0.64, -0.48, 0.6})
	x := each([]mat.Matrix{
		diag(9, 0, 0), diag(0, 36, 0), diag(9, 9, 0), diag(4, 1, 16),
	}, func(m *mat.SymDense) *mat.SymDense { return moved(turn, m) })
	near(t, moved(turn, diag(4, 6.25, 1)), converged(t, x, MeanOptions{Metric: BuresWasserstein}).Matrix, 1e-9)
	near(t, moved(turn, diag(4, 9, 0)), converged(t, x[:3], MeanOptions{Metric: BuresWasserstein}).Matrix, 1e-9)
	near(t, moved(turn, diag(6, 15, 0)), converged(t, x[:3], MeanOptions{Metric: Euclidean}).Matrix, 1e-12)
	for _, metric := range []Metric{BuresWasserstein, Euclidean} {
		near(t, x[2],
			must(Median(t.Context(), stack(x[0], x[2], x[2], x[2], x[3]), MeanOptions{Metric: metric})).Matrix, 1e-9)
	}
}
