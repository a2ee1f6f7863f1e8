package spd

import (
	"context"
	"math"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"gonum.org/v1/gonum/mat"
)

func TestEachMeanMinimisesItsWeightedVariance(t *testing.T) {
	forAll(func(s source) {
		points, weights := s.points(4, 2), []float64{0.1, 0, 0.6, 0.3}
		for _, metric := range metrics {
			variance := func(m *mat.SymDense) (sum float64) {
				for i, w := range weights {
					sum += w * math.Pow(must(Distance(metric, m, symOf(points[i]))), 2)
				}
				return sum
			}
			r := converged(t, points, MeanOptions{Metric: metric, Weights: []float64{1, 0, 6, 3}})
			assert.InEpsilon(t, variance(r.Matrix), r.Variance, 1e-10, metric)
			v := s.tangent()
			up, down := variance(blend(1, r.Matrix, 1e-4, v)), variance(blend(1, r.Matrix, -1e-4, v))
			assert.InDelta(t, 0, (up-down)/2e-4, 1e-7, metric)
			assert.Greater(t, (up+down)/2, r.Variance-1e-13, metric)
		}
	})
}

func TestMeansHaveTheirInvariances(t *testing.T) {
	forAll(func(s source) {
		points := s.points(4, 2)
		for _, law := range invariances(s) {
			for _, metric := range law.metrics {
				o := MeanOptions{Metric: metric}
				near(t, law.image(converged(t, points, o).Matrix), converged(t, each(points, law.image), o).Matrix,
					1e-8, "%v under %s", metric, law.name)
			}
		}
	})
}

func TestMeanStartsOnItsData(t *testing.T) {
	forAll(func(s source) {
		for _, a := range []*mat.SymDense{matrixA, s.point(), scaled(1e-26, s.point())} {
			for _, metric := range metrics {
				r := converged(t, []mat.Matrix{a, a, a}, MeanOptions{Metric: metric, Start: a})
				near(t, a, r.Matrix, 1e-13, metric)
				assert.Zero(t, r.Steps, metric)
				assert.InDelta(t, 0, r.Variance, 1e-24, metric)
				assert.InDelta(t, 0, r.Residual, 1e-12, metric)
			}
		}
		points := s.points(3, 2)
		for _, metric := range metrics {
			onData := converged(t, points, MeanOptions{Metric: metric, Start: symOf(points[0])})
			near(t, converged(t, points, MeanOptions{Metric: metric}).Matrix, onData.Matrix, 1e-8, metric)
		}
	})
}

func star(width float64) (points []mat.Matrix) {
	for _, angle := range []float64{0, math.Pi / 3, 2 * math.Pi / 3} {
		sin, cos := math.Sincos(angle)
		points = append(points,
			moved(mat.NewDense(2, 2, []float64{cos, -sin, sin, cos}), diag(math.Exp(width), math.Exp(-width))))
	}
	return points
}

func TestMeanOfWidelySpreadMatrices(t *testing.T) {
	for _, metric := range []Metric{AffineInvariant, Stein} {
		for width, tolerance := range map[float64]float64{4: 1e-9, 8: 1e-6} {
			r := converged(t, star(width), MeanOptions{Metric: metric, Start: diag(2, 0.5)})
			near(t, diag(1, 1), r.Matrix, tolerance, "%v, %g", metric, width)
			assert.Less(t, r.Steps, 25)
		}
	}
	forAll(func(s source) {
		points := s.points(2+s.IntN(6), 10)
		for _, metric := range metrics {
			converged(t, points, MeanOptions{Metric: metric, Start: s.spread(5)})
		}
	})
}

func TestConvergenceIsReportedTruthfully(t *testing.T) {
	for _, metric := range []Metric{AffineInvariant, Stein, BuresWasserstein} {
		r := must(Mean(t.Context(), stack(star(4)...), MeanOptions{Metric: metric, Start: diag(2, 0.5), MaxSteps: 1}))
		assert.False(t, r.Converged, metric)
		assert.Equal(t, 1, r.Steps)
		assert.Greater(t, r.Residual, 1e-6)
	}
}

func TestMeanIsGeometric(t *testing.T) {
	near(t, sym(2.31455025, 0.46291005, 0.46291005, 1.38873015),
		converged(t, []mat.Matrix{matrixA, matrixB}, MeanOptions{}).Matrix, 1e-8)
	forAll(func(s source) {
		x, y := s.point(), s.point()
		near(t, must(Geodesic(x, y, 0.25)),
			converged(t, []mat.Matrix{x, y}, MeanOptions{Weights: []float64{3, 1}}).Matrix, 1e-9)
		near(t, must(Geodesic(x, y, 0.5)), converged(t, []mat.Matrix{x, y}, MeanOptions{Metric: Stein}).Matrix, 1e-9)
	})
}

func TestOneByOneMatrices(t *testing.T) {
	for metric, want := range map[Metric]float64{
		AffineInvariant: 6, LogEuclidean: 6, Stein: 6, BuresWasserstein: 6.25, Euclidean: 6.5,
	} {
		near(t, sym(want), converged(t, []mat.Matrix{sym(4), sym(9)}, MeanOptions{Metric: metric}).Matrix, 1e-12,
			metric)
		near(t, sym(4), converged(t, []mat.Matrix{sym(4)}, MeanOptions{Metric: metric}).Matrix, 0, metric)
	}
	assert.InDelta(t, 0.810930, must(Distance(AffineInvariant, sym(4), sym(9))), 1e-6)
}

func TestMeanIsTheSameOnAnyNumberOfThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	points := source{rand.New(rand.NewPCG(1, 1)), 13}.points(150, 1)
	for _, metric := range metrics {
		runtime.GOMAXPROCS(1)
		one := converged(t, points, MeanOptions{Metric: metric})
		runtime.GOMAXPROCS(3)
		assert.Equal(t, one, converged(t, points, MeanOptions{Metric: metric}), metric)
	}
}

func TestMeanRefusesBadSettingsAndStopsWhenCancelled(t *testing.T) {
	x := stack(matrixA, matrixB)
	for words, o := range map[string]MeanOptions{
		"1 weights for 2": {Weights: []float64{1}},
		"weight 2 is -1":  {Weights: []float64{1, -1}},
		"weight 1 is NaN": {Weights: []float64{math.NaN(), 1}},
		"are zero":        {Weights: []float64{0, 0}},
		"differ in size":  {Start: sym(1)},
		"negative":        {Tolerance: -1},
	} {
		_, err := Mean(t.Context(), x, o)
		refused(t, err, words)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Mean(ctx, x, MeanOptions{})
	assert.ErrorIs(t, err, context.Canceled)
}
