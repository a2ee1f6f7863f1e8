package spd

import (
	"cmp"
	"context"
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

	results := sync.OnceValue(func() batch.Matrices { return like(x.forms) }) // once there is known to be room
	err = x.each(ctx, func(i int) error {
		m, err := f(x.forms.Slice(i, i+1))
		if err != nil {
			return x.aboutMatrix(err, i)
		}
		copy(results().At(i), m.RawSymmetric().Data)
		return nil
	})
	if err != nil {
		return Matrices{}, err
	}
	return x.With(results()), nil
}

// aboutMatrix makes an error about one matrix, taken alone, name its place in the stack.
func (x Matrices) aboutMatrix(err error, i int) error {
	if !isMatrixError(err) && x.Len() > 1 {
		return fmt.Errorf("matrix %d: %w", i+1, err)
	}
	return fault.Renumber(err, func(int) int { return i })
}

// Sqrt is the function [Sqrt] for each matrix. The SqrtResult has the worst of their figures, and no Matrix.
func (x Matrices) Sqrt(ctx context.Context, o SqrtOptions) (Matrices, SqrtResult, []fault.Note, error) {
	var mutex sync.Mutex
	worst := SqrtResult{Converged: true}
	roots, err := x.mapped(ctx, func(a batch.Matrices) (*mat.SymDense, error) {
		r, err := sqrt(ctx, a.Clone(), o)

		mutex.Lock()
		defer mutex.Unlock()
		worst.Steps = max(worst.Steps, r.Steps)
		worst.Residual = max(worst.Residual, r.Residual)
		worst.Converged = worst.Converged && r.Converged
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

// A pairJob works on pair i, and returns what is left of it once any null space is projected out.
type pairJob func(i int, pair batch.Matrices) (Subspace, error)

// eachPair runs f on each matrix with the same one of y, and notes the null spaces that f projected out.
func (x Matrices) eachPair(ctx context.Context, y Matrices, f pairJob) ([]fault.Note, error) {
	if x.Len() != y.Len() {
		return nil, fault.Inputf("there are %d matrices to pair with %d", x.Len(), y.Len())
	}
	x, errX := x.Whole(ctx)
	y, errY := y.Whole(ctx)
	if err := cmp.Or(errX, errY); err != nil {
		return nil, err
	}

	notes := make([][]fault.Note, x.Len())
	err := x.each(ctx, func(i int) error {
		space, err := f(i, joined(x.forms.Slice(i, i+1), y.forms.Slice(i, i+1)))
		if err != nil && x.Len() > 1 {
			return fmt.Errorf("pair %d of %d: %w", i+1, x.Len(), err)
		}
		notes[i] = x.Removal(space)
		return err
	})
	return advice.Distinct(notes...), err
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
	floats.Scale(x.ownDistance(1), found)
	return found, notes, err
}

// Geodesics returns the point a fraction t of the way from each matrix to the same one of y, with a t for each. Only
// the affine-invariant metric extrapolates.
func (x Matrices) Geodesics(
	ctx context.Context, metric Metric, y Matrices, t []float64,
) (Matrices, []fault.Note, error) {
	x, y, err := alike(x, y)
	if err = cmp.Or(err, x.admit(ctx, memory.Matrices(2*x.Len(), x.forms.Rows))); err != nil {
		return x, nil, err
	}
	if len(t) != x.Len() {
		return x, nil, fault.Inputf("there are %d fractions for %d pairs", len(t), x.Len())
	}

	points := like(x.forms)
	notes, err := x.eachPair(ctx, y, func(i int, pair batch.Matrices) (Subspace, error) {
		point, space, err := between(ctx, metric, pair, t[i])
		if err == nil {
			copy(points.At(i), point.RawSymmetric().Data)
		}
		return space, err
	})
	return x.With(points), notes, err
}

// between is a point of a pair's geodesic, which under any metric is their mean with the weights 1 − t and t.
func between(ctx context.Context, metric Metric, pair batch.Matrices, t float64) (*mat.SymDense, Subspace, error) {
	if metric == AffineInvariant {
		return geodesic(ctx, pair, t)
	}
	if !(t >= 0 && t <= 1) {
		return nil, Subspace{}, fault.Inputf("the fraction is %g; under the %v metric it must be from 0 to 1",
			t, metric)
	}
	r, space, err := Of(pair, false).centre(ctx, MeanOptions{Metric: metric, Weights: []float64{1 - t, t}}, false)
	return r.Matrix, space, err
}

func joined(a, b batch.Matrices) batch.Matrices {
	return batch.Of(slices.Concat(a.Data, b.Data), a.N+b.N, a.Rows, a.Cols)
}
