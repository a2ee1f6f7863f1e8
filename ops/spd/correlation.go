package spd

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/batch"
)

// Standardize turns covariances into correlations, in place, and returns the standard deviations of each. A variable
// that does not vary is correlated with no other. The matrices need not be definite.
func Standardize(x batch.Matrices) (deviations []float64, err error) {
	if err := Symmetrize(x); err != nil {
		return nil, err
	}
	d := x.Rows
	deviations = make([]float64, x.N*d)
	for k := range x.N {
		if err := standardize(x.At(k), deviations[k*d:][:d]); err != nil {
			return nil, &fault.MatrixError{Index: k, Err: err}
		}
	}
	return deviations, nil
}

func standardize(a, deviations []float64) error {
	d := len(deviations)
	for i := range d {
		variance := a[i*d+i]
		if variance < 0 {
			return fault.Inputf("has the negative variance %g in row %d", variance, i+1)
		}
		deviations[i] = math.Sqrt(variance)
	}

	for i := range d {
		for j := range d {
			switch size := deviations[i] * deviations[j]; {
			case i == j:
				a[i*d+j] = 1
			case size == 0:
				a[i*d+j] = 0
			default:
				a[i*d+j] /= size
			}
		}
	}
	return nil
}

// NearestOptions are the settings of [NearestCorrelation]. The zero value is ready to use.
type NearestOptions struct {
	// MinEigenvalue, from 0 to below 1, is the least that the correlation matrix may have. At 0 a repaired matrix is
	// singular.
	MinEigenvalue float64
	// Weights, if given, has a positive number for each variable. The square of an entry's move counts for the product
	// of its two weights, so the correlations of heavy variables move least.
	Weights []float64
	// Covariance keeps the diagonal as it is, and repairs the correlations that the matrix implies.
	Covariance bool
}

// Nearest is a repaired matrix.
type Nearest struct {
	Matrix *mat.SymDense
	// Distance is the Frobenius norm of the change, without weights. The entry that changed most is in Row and Column.
	Distance       float64
	Row, Column    int
	Decompositions int // into eigenvalues, which are most of the work
	Converged      bool
	Notes          []fault.Note
}

// NearestCorrelation returns the semidefinite matrix with a diagonal of exactly 1 that is nearest to a, by the sum of
// squares of the entries. A matrix that is one already comes back unchanged. It is Newton's method on the dual problem
// (Qi and Sun, "A quadratically convergent Newton method for computing the nearest correlation matrix", 2006).
func NearestCorrelation(ctx context.Context, a mat.Matrix, o NearestOptions) (Nearest, error) {
	d, cols := a.Dims()
	if err := cmp.Or(o.check(d, cols), memory.Admit(ctx, memory.Matrices(14, d), nil)); err != nil {
		return Nearest{}, err
	}
	given := batch.Of(mat.DenseCopyOf(a).RawMatrix().Data, 1, d, d)
	correlations := given.Clone()
	deviations, notes, err := o.prepare(correlations)
	if err != nil {
		return Nearest{}, err
	}

	dual := newNearestDual(correlations, o)
	converged, err := dual.solve(ctx)
	if err != nil {
		return Nearest{}, err
	}
	if !converged {
		notes = append(notes, fault.Notef(fault.Unsettled, "the result is a correlation matrix, "+
			"but may not be the nearest; the weights or the entries differ too much in size"))
	}

	// A sound matrix keeps its bits, which rebuilding it from its eigenvalues would not.
	x := given.Clone()
	batch.Symmetrize(x, x)
	sound := dual.decompositions == 1 && dual.semidefinite && (o.Covariance || unitDiagonal(x, 0))
	if !sound {
		dual.answer(x, 1-o.MinEigenvalue)
		o.restoreUnits(x, given, deviations)
	}

	r := Nearest{Matrix: x.Sym(0), Decompositions: dual.decompositions, Converged: converged, Notes: notes}
	change := floats.SubTo(given.Data, given.Data, x.Data)
	largest := largestEntry(change)
	r.Distance = norm(change)
	r.Row, r.Column = largest/d, largest%d
	return r, nil
}

// prepare makes c the symmetric matrix of correlations that is to be repaired, and returns the units of its variables.
func (o NearestOptions) prepare(c batch.Matrices) (deviations []float64, notes []fault.Note, err error) {
	const typedDiagonal = 0.01 // by which a diagonal that was meant to be 1 may miss it
	if flaw, ok := errors.AsType[*fault.MatrixError](Symmetrize(c)); ok {
		if !num.AllFinite(c.Data) {
			return nil, nil, fault.Inputf("the matrix %w", flaw.Err)
		}
		batch.Symmetrize(c, c)
		const text = "the matrix is not symmetric, so each entry is averaged with its mirror image"
		notes = append(notes, fault.Notef(fault.Warning, text))
	}

	if o.Covariance {
		deviations, err = Standardize(c)
		return deviations, notes, err
	}
	if !unitDiagonal(c, typedDiagonal) {
		const text = "the diagonal is not 1, and is made so, as if this were no covariance"
		notes = append(notes, fault.Notef(fault.Warning, text).Try("if it is one, say so", "covariance", ""))
	}
	return slices.Repeat([]float64{1}, c.Rows), notes, nil
}

// restoreUnits turns repaired correlations back into covariances, whose variances are exactly those given.
func (o NearestOptions) restoreUnits(x, given batch.Matrices, deviations []float64) {
	if !o.Covariance {
		return
	}
	d := x.Rows
	for i := range d {
		for j := range d {
			x.Data[i*d+j] *= deviations[i] * deviations[j]
		}
		x.Data[i*d+i] = given.Data[i*d+i]
	}
}

// largestEntry is the place of the entry that is farthest from zero.
func largestEntry(x []float64) int {
	highest, lowest := floats.MaxIdx(x), floats.MinIdx(x)
	if -x[lowest] > x[highest] {
		return lowest
	}
	return highest
}

func (o NearestOptions) check(d, cols int) error {
	switch {
	case d != cols || d == 0:
		return fault.Inputf("the matrix is %d×%d, but must be square and not empty", d, cols)
	case !(o.MinEigenvalue >= 0 && o.MinEigenvalue < 1):
		return fault.Inputf("the least eigenvalue is %g; it must be at least 0 and below 1", o.MinEigenvalue)
	case o.Weights != nil && len(o.Weights) != d:
		return fault.Inputf("there are %d weights for %d variables; give one for each", len(o.Weights), d)
	case slices.ContainsFunc(o.Weights, func(w float64) bool { return !(w > 0 && w <= math.MaxFloat64) }):
		return fault.Inputf("the weights must be positive and finite")
	}
	return checkSize(d)
}

func unitDiagonal(x batch.Matrices, slack float64) bool {
	for i := range x.Rows {
		if math.Abs(x.Data[i*(x.Rows+1)]-1) > slack {
			return false
		}
	}
	return true
}
