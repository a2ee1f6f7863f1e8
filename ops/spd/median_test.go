package spd

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"
)

func medianOf(t *testing.T, points []mat.Matrix, o MeanOptions) *mat.SymDense {
	t.Helper()
	r := must(Median(t.Context(), stack(points...), o))
	require.True(t, r.Converged, "%v: residual %g after %d steps", o.Metric, r.Residual, r.Steps)
	return r.Matrix
}

// pullOn returns the length of the sum of the unit vectors from m to the points, and how many it lies on.
func pullOn(m *mat.SymDense, points []mat.Matrix) (length float64, on int) {
	sum := scaled(0, m)
	for _, x := range points {
		if log := apply(math.Log, moved(power(m, -0.5), x)); mat.Norm(log, 2) > 1e-9 {
			sum = blend(1, sum, 1/mat.Norm(log, 2), log)
		} else {
			on++
		}
	}
	return mat.Norm(sum, 2), on
}

func TestMedianSatisfiesItsEquation(t *testing.T) {
	forAll(func(s source) {
		points := s.points(2+s.IntN(30), 4)
		length, on := pullOn(medianOf(t, points, MeanOptions{}), points)
		assert.Less(t, length, float64(on)+1e-8)
	})
}

func TestMedianOnOrBesideOneOfTheData(t *testing.T) {
	s := source{rand.New(rand.NewPCG(1, 2)), 4}
	points := s.points(5, 2)
	pull, _ := pullOn(symOf(points[0]), points)
	for _, margin := range []float64{1e-2, 1e-5} {
		near(t, points[0], medianOf(t, points, MeanOptions{Weights: []float64{pull + margin, 1, 1, 1, 1}}), 0)
		beside := medianOf(t, points, MeanOptions{Weights: []float64{pull - margin, 1, 1, 1, 1}})
		assert.InDelta(t, margin, must(Distance(AffineInvariant, beside, symOf(points[0]))), 0.99*margin)
	}
	for _, metric := range metrics {
		o := MeanOptions{Metric: metric}
		near(t, points[2], medianOf(t, append(points[:4:4], points[2], points[2]), o), 0, metric)
		near(t, sym(4), medianOf(t, []mat.Matrix{sym(1e9), sym(1), sym(4), sym(9), sym(2)}, o), 0, metric)
	}
}

func TestEachMedianMinimisesItsDistancesAndIgnoresAnOutlier(t *testing.T) {
	forAll(func(s source) {
		points := s.points(9, 1)
		points[4] = scaled(1e3, points[4])
		for _, metric := range metrics {
			m := medianOf(t, points, MeanOptions{Metric: metric})
			cost := func(at *mat.SymDense) float64 {
				return mat.Sum(must(Distances(t.Context(), metric, stack(points...), stack(at))))
			}
			step := s.tangent()
			assert.Less(t, cost(m), min(cost(blend(1, m, 1e-3, step)), cost(blend(1, m, -1e-3, step))), metric)
			assert.Less(t, mat.Trace(m), 3*float64(s.d), metric)
		}
	})
}

func TestEachMedianFollowsTheUnitsOfItsData(t *testing.T) {
	points := source{rand.New(rand.NewPCG(1, 2)), 4}.points(9, 1)
	for _, metric := range metrics {
		want := medianOf(t, points, MeanOptions{Metric: metric})
		for _, unit := range []float64{100, 1e-26} {
			var others []mat.Matrix
			for _, x := range points {
				others = append(others, scaled(unit, x))
			}
			near(t, want, scaled(1/unit, medianOf(t, others, MeanOptions{Metric: metric})), 1e-8, metric, unit)
		}
	}
}

func TestTheSteinMedianIsNoWorseThanAnyOfItsMatrices(t *testing.T) {
	for _, sizes := range [][]float64{{1, 100}, {1, 2, 1e3, 2e3}, {1e-3, 1, 1.1, 1e3, 1.1e3, 1e6}} {
		var points []mat.Matrix
		for _, size := range sizes {
			points = append(points, diag(size, size))
		}
		x := stack(points...)
		median := must(Median(t.Context(), x, MeanOptions{Metric: Stein}))
		cost, all := mat.Sum(must(Distances(t.Context(), Stein, x, stack(median.Matrix)))), must(Distances(t.Context(),
			Stein, x, x))
		for i := range sizes {
			assert.LessOrEqual(t, cost, mat.Sum(all.RowView(i))+1e-12, sizes)
		}
	}
}
