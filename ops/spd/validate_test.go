package spd

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
)

// refusedEverywhere gives bad to every function that takes a point.
func refusedEverywhere(t *testing.T, bad *mat.SymDense, words ...string) {
	t.Helper()
	good := batch.Identity(1, bad.SymmetricDim()).Sym(0)
	for _, err := range []error{
		errOf(Geodesic(good, bad, 0.5)), errOf(Exp(bad, good)), errOf(Log(bad, good)), errOf(Transport(good, bad,
			good)),
		errOf(Inner(bad, good, good)),
		errOf(Recenter(t.Context(), stack(good), bad)), errOf(TangentFeatures(t.Context(), stack(bad), good)),
	} {
		refused(t, err, words...)
	}
	for _, metric := range metrics {
		if metric.AllowsSingular() && (strings.HasPrefix(words[0], "rank") || words[0] == "all zeros") {
			assert.NoError(t, errOf(Distance(metric, good, bad)))
			continue
		}
		refused(t, errOf(Distance(metric, good, bad)), append(words, "matrix 2")...)
		refused(t, errOf(Mean(t.Context(), stack(good, good, bad), MeanOptions{Metric: metric})),
			append(words, "matrix 3")...)
	}
}

func errOf[T any](_ T, err error) error { return err }

// averageReference is I - 11'/d, of rank d-1.
func averageReference(d int) *mat.SymDense {
	return blend(1, batch.Identity(1, d).Sym(0), -1/float64(d), sym(slices.Repeat([]float64{1}, d*d)...))
}

func single(x *mat.SymDense) *mat.SymDense {
	var rounded mat.Dense
	rounded.Apply(func(_, _ int, v float64) float64 { return float64(float32(v)) }, x)
	return symOf(&rounded)
}

func TestRankDeficientMatrixIsRefused(t *testing.T) {
	for d := 2; d <= 8; d++ {
		refusedEverywhere(t, averageReference(d), fmt.Sprintf("rank %d of %d", d-1, d), "shrinkage")
	}
	mended := must(Shrink(stack(averageReference(4)), 0.1))
	require.NoError(t, Validate(mended))
	var e mat.EigenSym
	e.Factorize(mended.Sym(0), false)
	assert.InDeltaSlice(t, []float64{0.075, 0.975, 0.975, 0.975}, e.Values(nil), 1e-14)
}

func TestRemovedComponentsInAnyUnitsAndPrecision(t *testing.T) {
	for _, d := range []int{3, 8, 22, 64} {
		for seed := range uint64(6) {
			s, rank := source{rand.New(rand.NewPCG(seed, 4)), d}, d-1-int(seed%2)
			kept := s.units(2)
			for j := rank; j < d; j++ {
				kept.SetSym(j, j, 0)
			}
			x := moved(s.rotation(), kept)
			for _, bad := range []*mat.SymDense{
				x, scaled(1e-26, x), moved(s.units(20), x), single(x), single(scaled(1e-12, x)),
			} {
				refused(t, Validate(stack(bad)), fmt.Sprintf("rank %d of %d", rank, d))
			}
			assert.NoError(t, Validate(stack(s.spread(12), single(s.spread(5)))))
		}
	}
}

func TestValidateNamesTheFirstFaultOfALongStack(t *testing.T) {
	x := batch.Identity(2000, 2)
	x.At(1499)[3], x.At(1999)[0] = 0, math.NaN()
	refused(t, Validate(x), "matrix 1500", "channel 2 has no variance")
	refusedEverywhere(t, sym(1, 2, 2, 1), "negative eigenvalue")
	refusedEverywhere(t, diag(1, -1), "diagonal entry 2")
	refusedEverywhere(t, diag(0, 0), "all zeros")
	refused(t, Validate(batch.New(0, 2, 2)), "no matrices")
	refused(t, Validate(batch.New(1, 2, 3)), "not square")
	refused(t, errOf(Stack(matrixA, sym(1))), "matrix 2 is 1×1")
	refused(t, errOf(Shrink(stack(matrixA), 1.5)), "from 0 to 1")
}

func TestOnlyRoundingAsymmetryIsAccepted(t *testing.T) {
	for _, c := range []float64{1, 1e-26, 1e26} {
		dense := func(lower float64) mat.Matrix { return mat.NewDense(2, 2, []float64{2 * c, c, lower * c, 2 * c}) }
		refused(t, Validate(stack(matrixB, dense(-7))), "matrix 2 is not symmetric")
		refused(t, Validate(stack(dense(1.01))), "not symmetric")
		for _, metric := range metrics {
			r := converged(t, []mat.Matrix{dense(float64(float32(1.0000001))), scaled(c, matrixB)},
				MeanOptions{Metric: metric})
			data := r.Matrix.RawSymmetric().Data
			assert.Equal(t, data[1], data[2], metric)
			near(t, converged(t, []mat.Matrix{dense(1), scaled(c, matrixB)}, MeanOptions{Metric: metric}).Matrix,
				r.Matrix, 1e-7)
		}
	}
}

func TestResultsAreExactlySymmetric(t *testing.T) {
	forAll(func(s source) {
		x := s.point()
		y := s.point()
		v := s.tangent()
		results := []*mat.SymDense{must(Geodesic(x, y, 0.3)), must(Exp(x, v)), must(Log(x, y)),
			must(Transport(x, y, v)), must(Recenter(t.Context(), stack(x), y)).Sym(0)}
		for _, method := range sqrtMethods {
			results = append(results, must(Sqrt(t.Context(), x, SqrtOptions{Method: method, MaxSteps: 9})).Matrix)
		}
		for i, r := range results {
			stored := mat.NewDense(s.d, s.d, r.RawSymmetric().Data)
			assert.True(t, mat.Equal(stored, stored.T()), i)
		}
	})
}

func TestNonFiniteEntriesAreRefused(t *testing.T) {
	for _, v := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
		refusedEverywhere(t, sym(2, v, v, 2), fmt.Sprintf("%v at row 1, column 2", v))
		refusedEverywhere(t, sym(2, 0, 0, v), "row 2, column 2")
		refused(t, errOf(Exp(matrixA, sym(0, v, v, 0))), "tangent vector", "row 1, column 2")
		refused(t, errOf(Shrink(stack(sym(2, v, v, 2)), 0.1)), "row 1, column 2")
	}
}
