package estimate_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/internal/fault"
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
		&correlations: {17.1553677, 1.2909465, -22.3685360, -34.1998265},
		&raw:          {-81.3268705, -83.7491181, -88.7063630}, &wide: nil,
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
					// what that gap allows
					pull, slack := r.Covariance.At(i, j)-s.At(i, j), math.Sqrt(2e-10*s.At(i, i)*s.At(j, j))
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

func ExampleGraphicalLasso_knownZeros() {
	covariance := mat.NewSymDense(3, []float64{1, 0.5, 0.4, 0.5, 1, 0.5, 0.4, 0.5, 1})
	penalties := mat.NewSymDense(3, nil)
	penalties.SetSym(0, 2, math.Inf(1))
	r, err := estimate.GraphicalLasso{Penalties: penalties}.FitCovariance(context.Background(), covariance)
	fmt.Printf("%.3f %v\n", mat.Row(nil, 0, r.Covariance), err)
	// Output: [1.000 0.500 0.250] <nil>
}

// The held-out loss is found here by separate fits. It is higher a little to either side of the chosen alpha.
func TestTheChosenAlphaLiesBetweenThoseThatWereTried(t *testing.T) {
	const d = 12
	for _, n := range []int{30, 40, 60, 100} {
		x := chain(n, d)
		heldOut := func(alpha float64) (loss float64) {
			for from, data := 0, x.RawMatrix().Data; from < n; from += n / 5 {
				seen := mat.NewDense(n-n/5, d, slices.Concat(data[:from*d], data[(from+n/5)*d:]))
				p := must(estimate.GraphicalLasso{Alpha: alpha, Centered: true}.Fit(t.Context(), seen)).Precision
				for i := from; i < from+n/5; i++ {
					loss += mat.Inner(x.RowView(i), p, x.RowView(i)) - math.Log(mat.Det(p))
				}
			}
			return loss
		}
		alpha := must(estimate.GraphicalLasso{ChooseAlpha: true, Centered: true}.Fit(t.Context(), x)).Alpha
		assert.Less(t, heldOut(alpha), min(heldOut(alpha*1.12), heldOut(alpha/1.12)), "%d rows", n)
	}
}

func TestAnIndefiniteCovariance(t *testing.T) {
	s := mat.NewSymDense(3, []float64{1, 0.9, 0.9, 0.9, 1, 0, 0.9, 0, 1})
	r := must(estimate.GraphicalLasso{Alpha: 0.18}.FitCovariance(t.Context(), s))
	want := []float64{1, 0.72, 0.72, 0.72, 1, 0.18, 0.72, 0.18, 1}
	assert.InDeltaSlice(t, want, r.Covariance.RawSymmetric().Data, 1e-9)

	edge := (4.6 - math.Sqrt(4.6*4.6-8*0.62)) / 4 // the root of 1 + α = 2(0.9 − α)², at which that W is singular
	assert.True(t, must(estimate.GraphicalLasso{Alpha: edge + 1e-7}.FitCovariance(t.Context(), s)).Converged)
	err := errOf(estimate.GraphicalLasso{Alpha: edge - 1e-7}.FitCovariance(t.Context(), s))
	refused(t, err, "no minimum")

	remedy, _ := errors.AsType[fault.Remedy](err)
	advised := estimate.GraphicalLasso{Alpha: must(strconv.ParseFloat(remedy.Value, 64))}
	assert.True(t, must(advised.FitCovariance(t.Context(), s)).Converged)
}

// planted returns a sparse precision P, and a covariance and penalties at which it meets the conditions of the optimum.
// Before the variables get their units, P⁻¹ has a unit diagonal and a condition number of about that given.
func planted(random *rand.Rand, d int, condition float64) (p, s, a *mat.SymDense) {
	// P is a dense block of nearly rank one, which makes P⁻¹ nearly singular, beside a few weak edges.
	p, v := mat.NewSymDense(d, nil), mat.NewVecDense(d, nil)
	for i := range d {
		p.SetSym(i, i, 2)
		p.SetSym(i, (i+1+random.IntN(d-1))%d, 0.4*random.Float64()-0.2)
		if i <= d/2 {
			v.SetVec(i, random.NormFloat64())
		}
	}
	p.SymRankOne(p, condition/mat.Dot(v, v), v)
	var w mat.Dense
	if err := w.Inverse(p); err != nil {
		panic(err)
	}

	s, a = mat.NewSymDense(d, nil), mat.NewSymDense(d, nil)
	for i := range d {
		for j := range i + 1 {
			penalty, pull := 0.3*random.Float64()*float64(random.IntN(3)), math.Copysign(1, p.At(i, j))
			if p.At(i, j) == 0 {
				pull = 2*random.Float64() - 1
			}
			if i == j {
				penalty *= w.At(i, i)
			}
			s.SetSym(i, j, w.At(i, j)-pull*penalty)
			if p.At(i, j) == 0 && random.IntN(2) == 0 {
				penalty = math.Inf(1)
			}
			a.SetSym(i, j, penalty)
		}
	}
	return p, s, a
}

func TestPlantedPrecisionsAreFound(t *testing.T) {
	random, indefinite := rand.New(rand.NewPCG(1, 1)), 0
	for trial := range 120 {
		d := 3 + random.IntN(25)
		p, s, a := planted(random, d, math.Pow10(1+trial%5))
		if !new(mat.Cholesky).Factorize(s) {
			indefinite++
		}
		units := make([]float64, d)
		for i := range units {
			units[i] = math.Pow10(random.IntN(13) - 6)
		}
		inUnits := func(m mat.Matrix) *mat.Dense {
			var scaled mat.Dense
			scaled.Apply(func(i, j int, v float64) float64 { return v * units[i] * units[j] }, m)
			return &scaled
		}

		r, err := estimate.GraphicalLasso{Penalties: inUnits(a), Tolerance: 1e-8}.FitCovariance(t.Context(), inUnits(s))
		require.NoError(t, err, "trial %d", trial)
		assert.True(t, r.Converged, "trial %d", trial)
		found := inUnits(r.Precision)
		for k := range d * d {
			i, j := k/d, k%d
			assert.InDelta(t, p.At(i, j), found.At(i, j), 1e-3*math.Sqrt(p.At(i, i)*p.At(j, j)), "trial %d", trial)
			assert.False(t, math.IsInf(a.At(i, j), 1) && found.At(i, j) != 0, "a known zero is exact")
		}
	}
	assert.Greater(t, indefinite, 100)
}

// Uniform noise has an optimum from alpha = 0.62563. Without extrapolation, this one takes over 1,000 sweeps.
func TestANearlySingularOptimumIsReached(t *testing.T) {
	const d = 60
	s, random := mat.NewSymDense(d, nil), rand.New(rand.NewPCG(1, 1))
	for i := range d {
		for j := range i {
			s.SetSym(i, j, 2*random.Float64()-1)
		}
		s.SetSym(i, i, 1)
	}
	assert.True(t, must(estimate.GraphicalLasso{Alpha: 0.62575, MaxSteps: 300}.FitCovariance(t.Context(), s)).Converged)
	refused(t, errOf(estimate.GraphicalLasso{Alpha: 0.625}.FitCovariance(t.Context(), s)), "no minimum")
}

// With no penalty but known zeros outside a band, n rows give an optimum just when no n variables are all joined.
func TestKnownZerosWithFewRows(t *testing.T) {
	const n, d = 5, 12
	for _, width := range []int{1, 2, 3, 4, 7, 11} {
		a := mat.NewSymDense(d, nil)
		for i := range d {
			for j := range i - width {
				a.SetSym(i, j, math.Inf(1))
			}
		}
		r, err := estimate.GraphicalLasso{Penalties: a}.Fit(t.Context(), chain(n, d))
		if width+1 >= n {
			refused(t, err, "no minimum", "raise its entries")
		} else if assert.NoError(t, err) {
			assert.True(t, r.Converged)
			assert.Equal(t, width*d-width*(width+1)/2, r.Edges)
		}
	}
}

func TestFaultyPenaltiesAreRefused(t *testing.T) {
	inf, s := math.Inf(1), mat.NewDense(2, 2, []float64{1, 0.5, 0.5, 1})
	for want, a := range map[string][]float64{
		"0 or more": {0, -1, -1, 0}, "NaN": {0, 1, math.NaN(), 0}, "with itself": {inf, 1, 1, 0},
		"symmetric": {0, inf, 1, 0}, "2 variables": {0, 1},
	} {
		o := estimate.GraphicalLasso{Penalties: mat.NewDense(len(a)/2, 2, a)}
		refused(t, errOf(o.FitCovariance(t.Context(), s)), want)
	}
	refused(t, errOf(estimate.GraphicalLasso{Alpha: 1, Penalties: s}.FitCovariance(t.Context(), s)), "one or the other")
}
