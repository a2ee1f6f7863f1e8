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
		a, own := x.At(k), deviations[k*d:][:d]
		for i := range d {
			if own[i] = math.Sqrt(a[i*(d+1)]); a[i*(d+1)] < 0 {
				return nil, &fault.MatrixError{Index: k, Err: fault.Inputf("has the negative variance %g in row %d", a[i*(d+1)], i+1)}
			}
		}
		for i := range a {
			if size := own[i/d] * own[i%d]; i%(d+1) == 0 {
				a[i] = 1
			} else if a[i] /= size; size == 0 {
				a[i] = 0
			}
		}
	}
	return deviations, nil
}

// NearestOptions are the settings of [NearestCorrelation]. The zero value is ready to use.
type NearestOptions struct {
	// MinEigenvalue, from 0 to below 1, is the least that the correlation matrix may have. At 0 a repaired matrix is singular.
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

// NearestCorrelation returns the semidefinite matrix with a diagonal of exactly 1 that is nearest to a, by the sum of squares
// of the entries. A matrix that is one already comes back unchanged. It is Newton's method on the dual problem (Qi and Sun,
// "A quadratically convergent Newton method for computing the nearest correlation matrix", 2006).
func NearestCorrelation(ctx context.Context, a mat.Matrix, o NearestOptions) (Nearest, error) {
	d, cols := a.Dims()
	if err := cmp.Or(o.check(d, cols), memory.Admit(ctx, memory.Matrices(14, d), nil)); err != nil {
		return Nearest{}, err
	}
	given := batch.Of(mat.DenseCopyOf(a).RawMatrix().Data, 1, d, d)
	c, r := given.Clone(), Nearest{}
	deviations, err := r.prepare(c, o)
	if err != nil {
		return r, err
	}
	dual := newNearestDual(c, o)
	if r.Converged, err = dual.solve(ctx); err != nil {
		return r, err
	}
	if !r.Converged {
		r.Notes = append(r.Notes, fault.Notef(fault.Unsettled, "the result is a correlation matrix, but may not be the nearest; the weights or the entries differ too much in size"))
	}
	x := given.Clone()
	if batch.Symmetrize(x, x); dual.decompositions > 1 || !dual.inside || !o.Covariance && !unitDiagonal(x, 0) {
		dual.answer(x, 1-o.MinEigenvalue)
		for i := range x.Data {
			if x.Data[i] *= deviations[i/d] * deviations[i%d]; o.Covariance && i%(d+1) == 0 {
				x.Data[i] = given.Data[i]
			}
		}
	}
	floats.Sub(given.Data, x.Data)
	most := floats.MaxIdx(given.Data)
	if least := floats.MinIdx(given.Data); -given.Data[least] > given.Data[most] {
		most = least
	}
	r.Matrix, r.Distance, r.Row, r.Column, r.Decompositions = x.Sym(0), floats.Norm(given.Data, 2), most/d, most%d, dual.decompositions
	return r, nil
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

// prepare makes c the symmetric matrix of correlations that is to be repaired, and returns the units of its variables.
func (r *Nearest) prepare(c batch.Matrices, o NearestOptions) (deviations []float64, err error) {
	if flaw, ok := errors.AsType[*fault.MatrixError](Symmetrize(c)); ok {
		if sum := floats.Sum(c.Data); sum-sum != 0 {
			return nil, fault.Inputf("the matrix %w", flaw.Err)
		}
		batch.Symmetrize(c, c)
		r.Notes = append(r.Notes, fault.Notef(fault.Warning, "the matrix is not symmetric, so each entry is averaged with its mirror image"))
	}
	if o.Covariance {
		return Standardize(c)
	}
	if !unitDiagonal(c, 0.01) {
		r.Notes = append(r.Notes, fault.Notef(fault.Warning, "the diagonal is not 1, and is made so, as if this were no covariance").Try("if it is one, say so", "covariance", ""))
	}
	return slices.Repeat([]float64{1}, c.Rows), nil
}
