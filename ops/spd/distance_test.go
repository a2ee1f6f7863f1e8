package spd

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
)

func TestDistancesMatchTheirDefinitions(t *testing.T) {
	forAll(func(s source) {
		a, b := s.point(), s.point()
		for metric, want := range map[Metric]float64{
			AffineInvariant:  mat.Norm(apply(math.Log, moved(power(a, -0.5), b)), 2),
			LogEuclidean:     mat.Norm(blend(1, apply(math.Log, a), -1, apply(math.Log, b)), 2),
			Stein:            math.Sqrt(logDet(blend(0.5, a, 0.5, b)) - logDet(a)/2 - logDet(b)/2),
			BuresWasserstein: math.Sqrt(mat.Trace(a) + mat.Trace(b) - 2*mat.Trace(power(moved(power(a, 0.5), b), 0.5))),
			Euclidean:        mat.Norm(blend(1, a, -1, b), 2),
		} {
			assert.InEpsilon(t, want, must(Distance(metric, a, b)), 1e-10, metric)
		}
	})
}

func TestEachDistanceIsAMetric(t *testing.T) {
	forAll(func(s source) {
		x := stack(s.points(6, 3)...)
		for _, metric := range metrics {
			d := must(Distances(t.Context(), metric, x, x))
			near(t, d, d.T(), 1e-12, metric)
			for i := range x.N {
				assert.InDelta(t, 0, d.At(i, i), 1e-12*mat.Max(d), metric)
				for j := range i {
					assert.Greater(t, d.At(i, j), 1e-6, metric)
					for k := range x.N {
						assert.LessOrEqual(t, d.At(i, j), d.At(i, k)+d.At(k, j)+1e-12, metric)
					}
				}
			}
		}
	})
}

// An invariance is a map of the matrices, and the metrics whose distances and means it respects.
type invariance struct {
	name    string
	image   func(x *mat.SymDense) *mat.SymDense
	metrics []Metric
}

func invariances(s source) []invariance {
	q, g := s.rotation(), s.mixing()
	return []invariance{
		{"rotation", func(x *mat.SymDense) *mat.SymDense { return moved(q, x) }, metrics},
		{
			"inversion",
			func(x *mat.SymDense) *mat.SymDense { return power(x, -1) },
			[]Metric{AffineInvariant, LogEuclidean, Stein},
		},
		{"congruence", func(x *mat.SymDense) *mat.SymDense { return moved(g, x) }, []Metric{AffineInvariant, Stein}},
	}
}

func TestDistancesHaveTheirInvariances(t *testing.T) {
	forAll(func(s source) {
		a, b := s.point(), s.point()
		for _, law := range invariances(s) {
			for _, metric := range law.metrics {
				assert.InEpsilon(t, must(Distance(metric, a, b)), must(Distance(metric, law.image(a), law.image(b))),
					1e-10, "%v under %s", metric, law.name)
			}
		}
	})
}

func TestDistanceAtTinyAndHugeScales(t *testing.T) {
	assert.InDelta(t, 1.1248166223, must(Distance(AffineInvariant, scaled(1e-26, matrixA), scaled(1e-26, matrixB))),
		1e-10)
	degree := map[Metric]float64{BuresWasserstein: 0.5, Euclidean: 1}
	for _, metric := range metrics {
		for _, c := range []float64{1e-300, 1e-160, 1e-26, 1e26, 1e160, 1e300} {
			a, b := scaled(c, matrixA), scaled(c, matrixB)
			want := must(Distance(metric, matrixA, matrixB)) * math.Pow(c, degree[metric])
			assert.InEpsilon(t, want, must(Distance(metric, a, b)), 1e-11, "%v at %g", metric, c)
			mean := converged(t, []mat.Matrix{matrixA, matrixB}, MeanOptions{Metric: metric}).Matrix
			near(t, mean, scaled(1/c, converged(t, []mat.Matrix{a, b}, MeanOptions{Metric: metric}).Matrix), 1e-9,
				"%v at %g", metric, c)
		}
	}
}

func TestTinyEigenvaluesCount(t *testing.T) {
	for _, tiny := range []float64{1e-17, 1e-40, 1e-300} {
		for _, metric := range []Metric{AffineInvariant, LogEuclidean} {
			assert.InEpsilon(t, -math.Log(tiny), must(Distance(metric, diag(1, tiny), diag(1, 1))), 1e-13)
			assert.InEpsilon(t, -math.Log(tiny), must(Distance(metric, diag(1, 1), diag(tiny, 1))), 1e-13)
		}
	}
}

func TestCloseMatricesAreApart(t *testing.T) {
	const gap = 0x1p-30
	for metric, slope := range map[Metric]float64{
		AffineInvariant: 1, LogEuclidean: 1, Stein: math.Sqrt(0.125), BuresWasserstein: 0.5, Euclidean: 1,
	} {
		assert.InEpsilon(t, slope*gap, must(Distance(metric, diag(1, 2), diag(1+gap, 2))), 1e-5, metric)
	}
}

func TestChannelsInDifferentUnits(t *testing.T) {
	forAll(func(s source) {
		points, units := s.points(5, 2), s.units(30)
		inverse := mat.NewSymDense(s.d, nil)
		for j := range s.d {
			inverse.SetSym(j, j, 1/units.At(j, j))
		}
		mixed := each(points, func(x *mat.SymDense) *mat.SymDense { return moved(units, x) })
		for _, metric := range []Metric{AffineInvariant, Stein} {
			x, y := stack(points...), stack(mixed...)
			near(t, must(Distances(t.Context(), metric, x, x)), must(Distances(t.Context(), metric, y, y)), 1e-11,
				metric)
			o := MeanOptions{Metric: metric}
			near(t, converged(t, points, o).Matrix, moved(inverse, converged(t, mixed, o).Matrix), 1e-9, metric)
		}
		for _, metric := range metrics {
			r, err := Mean(t.Context(), stack(mixed...), MeanOptions{Metric: metric})
			if metric == LogEuclidean && err != nil {
				refused(t, err, "same units")
				continue
			}
			require.True(t, r.Converged, metric)
			assert.NoError(t, Validate(stack(r.Matrix)), metric)
		}
	})
}

func TestDistanceOfANonCommutingPair(t *testing.T) {
	v := must(Log(matrixA, matrixB))
	assert.InDelta(t, 1.1248166223, must(Distance(AffineInvariant, matrixA, matrixB)), 1e-10)
	assert.InDelta(t, 1.1248166223, must(Distance(AffineInvariant, matrixB, matrixA)), 1e-10)
	assert.InDelta(t, 1.1248166223, math.Sqrt(must(Inner(matrixA, v, v))), 1e-10)
}

func TestTangentFeaturesAndRecentring(t *testing.T) {
	forAll(func(s source) {
		x, reference := s.point(), s.point()
		seen := moved(power(reference, -0.5), x)
		near(t, seen, must(Recenter(t.Context(), stack(x), reference)).Sym(0), 1e-11)
		var want []float64
		for i, log := 0, apply(math.Log, seen); i < s.d; i++ {
			want = append(want, log.At(i, i))
			for j := i + 1; j < s.d; j++ {
				want = append(want, math.Sqrt2*log.At(i, j))
			}
		}
		got := must(TangentFeatures(t.Context(), stack(x), reference)).RawRowView(0)
		assert.InDeltaSlice(t, want, got, 1e-10)
		assert.InEpsilon(t, must(Distance(AffineInvariant, x, reference)), floats.Norm(got, 2), 1e-11)
	})
}

func TestMetricNames(t *testing.T) {
	var got Metric
	for _, metric := range metrics {
		require.NoError(t, got.UnmarshalText(must(metric.MarshalText())))
		assert.Equal(t, metric, got)
	}
	require.NoError(t, got.UnmarshalText([]byte("Riemann")))
	assert.Equal(t, AffineInvariant, got)
	refused(t, got.UnmarshalText([]byte("cosine")), "log-euclidean")
	_, err := Distance(Metric(9), matrixA, matrixB)
	refused(t, err, "unknown metric")
}

func TestAnErrorNamesTheStackAtFault(t *testing.T) {
	stack := func(last ...float64) Matrices {
		return Of(batch.Of(append([]float64{1, 0, 0, 1}, last...), 2, 2, 2), false)
	}
	sound := stack(2, 1, 1, 2)
	indefinite := stack(1, 2, 2, 1)
	negative := stack(-1, 0, 0, 1)
	for _, metric := range []Metric{AffineInvariant, BuresWasserstein} {
		for _, faulty := range []Matrices{indefinite, negative} {
			_, _, err := sound.Distances(t.Context(), metric, faulty)
			assert.ErrorContains(t, err, "of the second stack, matrix 2")

			twin := faulty.With(faulty.Forms().Clone()) // whose message is the same
			_, _, err = faulty.Distances(t.Context(), metric, twin)
			assert.Regexp(t, "^matrix 2", err)
		}
	}

	_, err := Recenter(t.Context(), negative.Forms().Slice(1, 2), indefinite.Forms().Sym(1))
	assert.Regexp(t, "^matrix 1 is not positive definite: diagonal", err)
	_, err = Recenter(t.Context(), sound.Forms(), indefinite.Forms().Sym(1))
	assert.Regexp(t, "^the reference", err)
}
