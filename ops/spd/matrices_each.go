package spd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/advice"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
)

// each runs f for each matrix, on all cores, once it has checked that there is room for the results and the work.
func (x Matrices) each(ctx context.Context, f func(i int) error) error {
	n, d := x.Len(), x.forms.Rows
	if err := x.admit(ctx, memory.Matrices(n+12*work.Threads(n), d)); err != nil {
		return err
	}
	return work.Each(ctx, n, f)
}

// mapped has the result of f for each matrix. Its errors are about that matrix.
func (x Matrices) mapped(ctx context.Context, f func(a batch.Matrices) (*mat.SymDense, error)) (Matrices, error) {
	x, err := x.Whole(ctx)
	if err != nil {
		return Matrices{}, err
	}
	results := sync.OnceValue(func() batch.Matrices { return like(x.forms) })
	err = x.each(ctx, func(i int) error {
		m, err := f(x.forms.Slice(i, i+1))
		if err == nil {
			copy(results().At(i), m.RawSymmetric().Data)
		} else if _, numbered := errors.AsType[*fault.MatrixError](err); !numbered && x.Len() > 1 {
			err = fmt.Errorf("matrix %d: %w", i+1, err)
		}
		return fault.Renumber(err, func(int) int { return i })
	})
	if err != nil {
		return Matrices{}, err
	}
	return x.With(results()), nil
}

// Sqrt is the function [Sqrt] for each matrix. The SqrtResult has the worst of their figures, and no Matrix.
func (x Matrices) Sqrt(ctx context.Context, o SqrtOptions) (Matrices, SqrtResult, []fault.Note, error) {
	var mutex sync.Mutex
	worst := SqrtResult{Converged: true}
	roots, err := x.mapped(ctx, func(a batch.Matrices) (*mat.SymDense, error) {
		r, err := sqrt(ctx, a.Clone(), o)
		mutex.Lock()
		defer mutex.Unlock()
		worst = SqrtResult{nil, max(worst.Steps, r.Steps), max(worst.Residual, r.Residual), worst.Converged && r.Converged}
		return r.Matrix, err
	})
	return roots, worst, advice.Settling(worst.Converged, worst.Steps), err
}

// Powm returns each matrix to a real power.
func (x Matrices) Powm(ctx context.Context, power float64) (Matrices, error) {
	return x.mapped(ctx, func(a batch.Matrices) (*mat.SymDense, error) {
		if err := validate(ctx, a); err != nil {
			return nil, err
		}
		m, _, err := geodesic(ctx, joined(batch.Identity(1, a.Rows), a), power)
		return m, err
	})
}

// Logm returns the logarithm of each matrix.
func (x Matrices) Logm(ctx context.Context) (Matrices, error) {
	return x.mapped(ctx, func(a batch.Matrices) (*mat.SymDense, error) {
		return logarithm(ctx, joined(batch.Identity(1, a.Rows), a))
	})
}

// Expm returns the exponential of each matrix, which must be symmetric but need not be definite.
func (x Matrices) Expm(ctx context.Context) (Matrices, error) {
	return x.mapped(ctx, func(a batch.Matrices) (*mat.SymDense, error) {
		s, half := a.Clone(), like(a)
		if err := Symmetrize(s); err != nil {
			return nil, err
		}
		floats.Scale(0.5, s.Data)
		batch.Expm(half, s)
		return definite(gram(half))
	})
}

// eachPair runs f on each matrix with the same one of y, and notes the null spaces that f projected out.
func (x Matrices) eachPair(ctx context.Context, y Matrices, f func(i int, pair batch.Matrices) (Subspace, error)) (notes []fault.Note, err error) {
	if x.Len() != y.Len() {
		return nil, fault.Inputf("there are %d matrices to pair with %d", x.Len(), y.Len())
	}
	x, errX := x.Whole(ctx)
	if y, err = y.Whole(ctx); errX != nil || err != nil {
		return nil, cmp.Or(errX, err)
	}
	each := make([][]fault.Note, x.Len())
	err = x.each(ctx, func(i int) error {
		space, err := f(i, joined(x.forms.Slice(i, i+1), y.forms.Slice(i, i+1)))
		if err != nil && x.Len() > 1 {
			return fmt.Errorf("pair %d of %d: %w", i+1, x.Len(), err)
		}
		each[i] = x.Removal(space)
		return err
	})
	return advice.Distinct(each...), err
}

// PairDistances returns the distance from each matrix to the same one of y.
func (x Matrices) PairDistances(ctx context.Context, metric Metric, y Matrices) ([]float64, []fault.Note, error) {
	x, y, err := alike(x, y)
	if err != nil {
		return nil, nil, err
	}
	found := make([]float64, x.Len())
	notes, err := x.eachPair(ctx, y, func(i int, pair batch.Matrices) (space Subspace, err error) {
		found[i], space, err = distance(ctx, metric, pair)
		return space, err
	})
	floats.Scale(x.OwnDistance(1), found)
	return found, notes, err
}

// Geodesics returns the point a fraction t of the way from each matrix to the same one of y, with a t for each. Only
// the affine-invariant metric extrapolates.
func (x Matrices) Geodesics(ctx context.Context, metric Metric, y Matrices, t []float64) (Matrices, []fault.Note, error) {
	x, y, err := alike(x, y)
	if err = cmp.Or(err, x.admit(ctx, memory.Matrices(2*x.Len(), x.forms.Rows))); err != nil {
		return x, nil, err
	}
	if len(t) != x.Len() {
		return x, nil, fault.Inputf("there are %d fractions for %d pairs", len(t), x.Len())
	}
	points := like(x.forms)
	notes, err := x.eachPair(ctx, y, func(i int, pair batch.Matrices) (space Subspace, err error) {
		var r MeanResult
		switch {
		case metric == AffineInvariant:
			r.Matrix, space, err = geodesic(ctx, pair, t[i])
		case t[i] >= 0 && t[i] <= 1:
			r, space, err = Of(pair, false).centre(ctx, MeanOptions{Metric: metric, Weights: []float64{1 - t[i], t[i]}}, false)
		default:
			err = fault.Inputf("the fraction is %g; under the %v metric it must be from 0 to 1", t[i], metric)
		}
		if err == nil {
			copy(points.At(i), r.Matrix.RawSymmetric().Data)
		}
		return space, err
	})
	return x.With(points), notes, err
}

func joined(a, b batch.Matrices) batch.Matrices {
	return batch.Of(slices.Concat(a.Data, b.Data), a.N+b.N, a.Rows, a.Cols)
}
