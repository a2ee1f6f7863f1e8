package estimate_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate"
)

func ExampleGraphicalLasso() {
	// The first and last variables are related only through the middle one.
	covariance := mat.NewSymDense(3, []float64{1, 0.5, 0.25, 0.5, 1, 0.5, 0.25, 0.5, 1})
	r, err := estimate.GraphicalLasso{Alpha: 0.1}.FitCovariance(context.Background(), covariance)
	fmt.Printf("%.3f %d %v\n", mat.Row(nil, 0, r.Precision), r.Edges, err)
	// Output: [1.190 -0.476 0.000] 2 <nil>
}

// chain has rows in which each variable is 0.6 of the one before, plus noise.
func chain(n, d int) *mat.Dense {
	x, random := mat.NewDense(n, d, nil), rand.New(rand.NewPCG(1, 1))
	for row := range slices.Chunk(x.RawMatrix().Data, d) {
		for j := range row {
			row[j] = 0.6*row[max(j-1, 0)] + random.NormFloat64()
		}
	}
	return x
}

// At the optimum P⁻¹ − S is α·sign(P) off the diagonal where P is not zero, and within α where it is.
func TestSparsePrecisionsMeetTheirConditions(t *testing.T) {
	cancer := must(dataset.ReadTable(testdata("breast_cancer.csv"), "")).Rows
	var correlations, raw, wide mat.SymDense
	stat.CorrelationMatrix(&correlations, cancer, nil)
	stat.CovarianceMatrix(&raw, cancer, nil)
	stat.CovarianceMatrix(&wide, chain(8, 40), nil)
	for s, known := range map[*mat.SymDense][]float64{
		&correlations: {17.1553677, 1.2909465, -22.3685360, -34.1998265}, &raw: {-81.3268705, -83.7491181, -88.7063630}, &wide: nil,
	} {
		for k, alpha := range []float64{0.3, 0.1, 0.01, 0.001} {
			r := must(estimate.GraphicalLasso{Alpha: alpha}.FitCovariance(t.Context(), s))
			assert.True(t, r.Converged)
			if k < len(known) {
				assert.InDelta(t, known[k], r.Loss, r.Gap+1e-7)
			}
			r = must(estimate.GraphicalLasso{Alpha: alpha, Tolerance: 1e-10}.FitCovariance(t.Context(), s))
			for i := range s.SymmetricDim() {
				for j := range i {
					pull, slack := r.Covariance.At(i, j)-s.At(i, j), math.Sqrt(2e-10*s.At(i, i)*s.At(j, j)) // what that gap allows
					if assert.LessOrEqual(t, math.Abs(pull), alpha+slack); r.Precision.At(i, j) != 0 {
						assert.InDelta(t, math.Copysign(alpha, r.Precision.At(i, j)), pull, slack)
					}
				}
			}
		}
	}
}

func TestCrossValidationChoosesAlpha(t *testing.T) {
	all := chain(2040, 30)
	var truth mat.SymDense
	stat.CovarianceMatrix(&truth, all.Slice(40, 2040, 0, 30), nil)
	fit := func(o estimate.GraphicalLasso) (alpha, loss float64) {
		r := must(o.Fit(t.Context(), mat.DenseCopyOf(all.Slice(0, 40, 0, 30))))
		var product mat.Dense
		product.Mul(&truth, r.Precision)
		return r.Alpha, product.Trace() - math.Log(mat.Det(r.Precision))
	}
	alpha, chosen := fit(estimate.GraphicalLasso{ChooseAlpha: true})
	for _, factor := range []float64{0.1, 0.5, 2, 10} {
		_, other := fit(estimate.GraphicalLasso{Alpha: factor * alpha})
		assert.Less(t, chosen, other)
	}
}

func TestWhatTheGraphicalLassoRefuses(t *testing.T) {
	x := chain(7, 9)
	refused(t, errOf(estimate.GraphicalLasso{}.Fit(t.Context(), x)), "singular")
	refused(t, errOf(estimate.GraphicalLasso{Alpha: -1}.Fit(t.Context(), x)), "not negative")
	refused(t, errOf(estimate.GraphicalLasso{ChooseAlpha: true}.FitCovariance(t.Context(), x)), "needs the rows")
	x.SetCol(2, slices.Repeat([]float64{0.1}, 7))
	refused(t, errOf(estimate.GraphicalLasso{Alpha: 1}.Fit(t.Context(), x)), `column "3" does not vary`)
	x.Set(0, 2, 1) // which one fold sees as constant
	assert.True(t, must(estimate.GraphicalLasso{ChooseAlpha: true}.Fit(t.Context(), x)).Converged)
}
