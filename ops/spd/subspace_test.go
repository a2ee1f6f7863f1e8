package spd

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
)

// embedded places points of size d in d+extra channels, by a map with orthonormal columns.
func embedded(s source, points []mat.Matrix, extra int) (images []mat.Matrix, q mat.Matrix) {
	q = source{s.Rand, s.d + extra}.rotation().Slice(0, s.d+extra, 0, s.d)
	return each(points, func(x *mat.SymDense) *mat.SymDense { return moved(q, x) }), q
}

func TestASharedNullSpaceChangesNoResult(t *testing.T) {
	forAll(func(s source) {
		points := s.points(4, 2)
		singular, q := embedded(s, points, 1+s.IntN(3))
		for _, metric := range metrics {
			o := MeanOptions{Metric: metric}
			near(t, moved(q, converged(t, points, o).Matrix), converged(t, singular, o).Matrix, 1e-8, metric)
			near(t, must(Distances(t.Context(), metric, stack(points...), stack(points[1:]...))),
				must(Distances(t.Context(), metric, stack(singular...), stack(singular[1:]...))), 1e-9, metric)
		}
		a, b := symOf(singular[0]), symOf(singular[1])
		near(t, moved(q, must(Geodesic(symOf(points[0]), symOf(points[1]), 0.3))), must(Geodesic(a, b, 0.3)), 1e-10)
		near(t, moved(q, power(symOf(points[0]), 0.5)), must(Sqrt(t.Context(), a, SqrtOptions{})).Matrix, 1e-10)
		near(t, times(q, q.T()), must(Recenter(t.Context(), stack(a), a)).Sym(0), 1e-10)
		features := must(TangentFeatures(t.Context(), stack(b), a)).RawRowView(0)
		assert.Len(t, features, s.d*(s.d+1)/2)
		assert.InDelta(t, must(Distance(AffineInvariant, a, b)), norm(features), 1e-9)
	})
}

func printed(digits int) func(*mat.SymDense) *mat.SymDense {
	return func(x *mat.SymDense) *mat.SymDense {
		var rounded mat.Dense
		rounded.Apply(func(_, _ int, v float64) float64 {
			return must(strconv.ParseFloat(strconv.FormatFloat(v, 'g', digits, 64), 64))
		}, x)
		return symOf(&rounded)
	}
}

func TestANullSpaceIsFoundInAnyUnitsAndPrecision(t *testing.T) {
	for seed := range uint64(12) {
		s := source{rand.New(rand.NewPCG(seed, 1)), 12}
		// An average reference of the first six channels; on some seeds also one of the others, a component
		// removed from all, or a flat channel.
		filter, removed := mat.DenseCopyOf(diag(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1)), 2
		filter.Slice(0, 6, 0, 6).(*mat.Dense).Copy(averageReference(6))
		switch seed % 4 {
		case 0:
			removed = 1
		case 1:
			filter.Slice(6, 12, 6, 12).(*mat.Dense).Copy(averageReference(6))
		case 2:
			filter = times(filter, moved(s.rotation(), diag(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0)))
		case 3:
			filter.Set(8, 8, 0)
		}
		alike := each(s.points(20, 1), func(x *mat.SymDense) *mat.SymDense { return moved(filter, x) })
		want := must(Distances(t.Context(), AffineInvariant, stack(alike...), stack(alike[0])))
		for _, units := range []*mat.SymDense{
			diag(1e-5, 1e-5, 1e-5, 1e-5, 1e-5, 1e-5, 1e-13, 1e-13, 1e-13, 1e-13, 1e-13, 1e-13),
			diag(1e-13, 1e-13, 1e-13, 1e-13, 1e-13, 1e-13, 1, 1, 1, 1, 1, 1), s.units(20),
		} {
			for _, store := range []func(*mat.SymDense) *mat.SymDense{printed(17), single, printed(6)} {
				x := stack(each(alike, func(x *mat.SymDense) *mat.SymDense { return store(moved(units, x)) })...)
				y, space, err := Reduce(t.Context(), x)
				require.NoError(t, err, seed)
				require.Equal(t, removed, space.Removed(), seed)
				near(t, want, must(Distances(t.Context(), AffineInvariant, y, y.Slice(0, 1))), 1e-3, seed)
				for j, back := 0, space.Lift(y); j < 12; j++ {
					assert.InDelta(t, x.Sym(3).At(j, j), back.Sym(3).At(j, j), 1e-3*x.Sym(3).At(j, j), seed)
				}
			}
		}
	}
}

func TestAnOddMatrixIsRefusedBesideASharedNullSpace(t *testing.T) {
	s := source{rand.New(rand.NewPCG(1, 2)), 5}
	points := s.points(9, 1)
	points[0], points[6] = scaled(1e12, points[0]), moved(s.rotation(), diag(1, 1, 1, 1, 0))
	singular, _ := embedded(s, points, 1)
	for _, x := range [][]mat.Matrix{singular, each(singular, single)} {
		_, _, err := Reduce(t.Context(), stack(x...))
		refused(t, err, "matrix 7 has rank 4 of 6 where 5 is needed")
	}
}

func TestTheAdvisedShrinkageSwampsNoEigenvalue(t *testing.T) {
	refused(t, Validate(stack(averageReference(4))), "shrinkage of 0.1")
	refused(t, Validate(stack(diag(1, 1, 2e-3), diag(1, 0, 0))), "shrinkage of 0.001")
	assert.NotErrorAs(t, Validate(stack(diag(1, 1e-16, 0))), new(fault.Remedy))
}

func TestSqrtOfASingularMatrix(t *testing.T) {
	a := sym(1, 2, 2, 2, 4, 4, 2, 4, 4)
	for _, method := range []SqrtMethod{SqrtEigen, SqrtFixedPoint, SqrtGradient} {
		near(t, scaled(1.0/3, a), must(Sqrt(t.Context(), a, SqrtOptions{Method: method})).Matrix, 1e-12)
	}
	near(t, diag(0, 0), must(Sqrt(t.Context(), diag(0, 0), SqrtOptions{})).Matrix, 0)
	refused(t, errOf(Sqrt(t.Context(), sym(1, 2, 2, 1), SqrtOptions{})), "negative eigenvalue")
	refused(t, errOf(Sqrt(t.Context(), sym(0, 1, 1, 0), SqrtOptions{})), "negative eigenvalue")
}

func TestMatricesOfNoWeightAreNotLookedAt(t *testing.T) {
	points := []mat.Matrix{diag(0, 0, 0), diag(1, 4, 9), diag(math.NaN(), 1, 1), diag(4, 1, 1)}
	near(t, diag(2, 2, 3), converged(t, points, MeanOptions{Weights: []float64{0, 1, 0, 1}}).Matrix, 1e-10)
	refused(t, errOf(Mean(t.Context(), stack(points...), MeanOptions{Weights: []float64{0, 1, 1, 1}})),
		"matrix 3 has NaN")
}
