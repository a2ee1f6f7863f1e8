package glasso

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

// Folds is the number of runs of adjacent rows by which a penalty is chosen.
const Folds = 5

// Uniform returns the penalties that are alpha off the diagonal.
func Uniform(alpha float64, d int) batch.Matrices {
	a := batch.Of(slices.Repeat([]float64{alpha}, d*d), 1, d, d)
	dense.AddDiagonal(a, -alpha)
	return a
}

// Choose returns the uniform penalty of the best likelihood on held-out rows. The function location gives the centre of
// some rows. It lowers alpha from where P is diagonal, until the loss has clearly turned or alpha no longer matters.
func Choose(ctx context.Context, x batch.Matrices, location func(batch.Matrices) []float64) (float64, error) {
	const (
		ratio      = 0.6  // of each alpha to the one before
		pastBest   = 4    // alphas, without which a bump would pass for the turn
		negligible = 1e-4 // beside the least variance, an alpha that is as good as none
	)
	folds, err := newFolds(x, location)
	if err != nil {
		return 0, err
	}
	first, leastVariance := 0.0, math.Inf(1)
	for _, f := range folds {
		first = max(first, Largest(f.seen))
		for j := range x.Cols {
			leastVariance = min(leastVariance, dense.Row(f.seen, j)[j])
		}
	}

	var losses []float64
	for alpha := first; alpha > negligible*leastVariance || len(losses) == 0; alpha *= ratio {
		loss, err := heldOutLoss(ctx, folds, alpha)
		if err != nil {
			return 0, err
		}
		losses = append(losses, loss)

		// While alpha is above the product of two deviations, their entry has yet to show what it can do.
		turned := len(losses) > floats.MinIdx(losses)+pastBest && alpha < leastVariance
		if turned || math.IsInf(loss, 1) {
			break
		}
	}
	return first * math.Pow(ratio, placeOfLeast(losses)), nil
}

// A fold is the solver for the covariance of some rows, and the covariance of the others about their centre.
type fold struct {
	solver     *Solver
	seen, held batch.Matrices
}

func newFolds(x batch.Matrices, location func(batch.Matrices) []float64) (folds []fold, err error) {
	n, d := x.Rows, x.Cols
	for k := range Folds {
		from, to := k*n/Folds, (k+1)*n/Folds
		rows := batch.Of(slices.Concat(x.Data[:from*d], x.Data[to*d:]), 1, n-to+from, d)
		centre := location(rows)
		seen, held := dense.Scatter(rows, centre), dense.Scatter(dense.Range(x, from, to), centre)
		for j := 0; j < d*d; j += d + 1 { // a column that varies only in the held rows counts the same at every alpha
			seen.Data[j] = cmp.Or(seen.Data[j], held.Data[j])
		}

		solver, err := New(seen)
		if err != nil {
			return nil, err
		}
		folds = append(folds, fold{solver, seen, held})
	}
	return folds, nil
}

// heldOutLoss sums tr(SP) − logdet P over the folds, with the S of the held rows. It is infinite if a fold has no P.
func heldOutLoss(ctx context.Context, folds []fold, alpha float64) (float64, error) {
	const tolerance, sweeps = 1e-3, 100 // enough to rank the alphas
	penalties, each := Uniform(alpha, folds[0].seen.Rows), make([]float64, len(folds))
	err := work.Each(ctx, len(folds), func(k int) error {
		if _, err := folds[k].solver.Solve(ctx, penalties, tolerance, sweeps); err != nil {
			each[k] = math.Inf(1)
			return ctx.Err()
		}
		precision, _ := folds[k].solver.Answer()
		each[k] = floats.Dot(precision.Data, folds[k].held.Data) - LogDet(precision)
		return nil
	})
	return floats.Sum(each), err
}

// placeOfLeast is the index of the least loss, moved to the vertex of the parabola through it and its neighbours.
func placeOfLeast(losses []float64) float64 {
	best := floats.MinIdx(losses)
	if best == 0 || best+1 == len(losses) || math.IsInf(losses[best+1], 1) {
		return float64(best)
	}
	before, after := losses[best-1], losses[best+1]
	return float64(best) + (before-after)/(before-2*losses[best]+after)/2
}
