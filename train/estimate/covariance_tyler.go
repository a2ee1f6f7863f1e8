package estimate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/bulk"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

var errNoScatter = errors.New("has no Tyler's estimate, as too many of its samples coincide or lie in one plane; choose another method")

// tyler sets c to the solution of C = (d/n)·Σ xx'/(x'C⁻¹x) for an epoch, in the subspace that its samples span.
func tyler(ctx context.Context, c, epoch batch.Matrices) error {
	x, start := centredSamples(epoch)
	if x.Rows <= x.Cols {
		return fmt.Errorf("has %d samples that vary for %d channels, and Tyler's estimator needs more samples than channels; choose another method", x.Rows, x.Cols)
	}
	start, space, err := spd.Reduce(ctx, start)
	if err != nil {
		return errNoScatter
	}
	if space.Removed() > 0 {
		x = dense.Product(x, space.Basis, batch.Mul)
	}
	// The samples are kept whitened by the estimate so far, FF', so the fixed point is where the sum is I.
	d, sum := x.Cols, start
	factor, lower, inverse, squares := batch.Identity(1, d), batch.New(1, d, d), batch.New(1, d, d), make([]float64, x.Rows)
	spare, identity := x.Clone(), batch.Identity(1, d)
	for step := 0; step == 0 || !(floats.Distance(sum.Data, identity.Data, 2) < 1e-11); step++ {
		if step == 20_000 || batch.Cholesky(lower, sum) != nil || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), errNoScatter)
		}
		batch.InvertLower(inverse, lower)
		factor = dense.Product(factor, lower, batch.Mul)
		batch.Mul(spare, x, inverse.T())
		x, spare = spare, x
		for i := range squares {
			squares[i] = floats.Dot(dense.Row(x, i), dense.Row(x, i))
			floats.ScaleTo(dense.Row(spare, i), math.Sqrt(float64(d)/float64(x.Rows)/squares[i]), dense.Row(x, i))
		}
		batch.MulSym(sum, spare.T(), spare)
	}
	// The equation leaves the size open. This one makes C the covariance of Gaussian samples.
	slices.Sort(squares)
	size := (squares[(x.Rows-1)/2] + squares[x.Rows/2]) / 2 / distuv.ChiSquared{K: float64(d)}.Quantile(0.5)
	floats.ScaleTo(c.Data, size, space.Lift(dense.Product(factor, factor.T(), batch.MulSym)).Data)
	return nil
}

// centredSamples returns an epoch's samples as rows, less their mean and without any that equal it, and their covariance.
// Outliers have no part in the mean or the covariance.
func centredSamples(epoch batch.Matrices) (x, covariance batch.Matrices) {
	x = epoch.T().Clone()
	box := bulk.Of(dense.Mat(x))
	usual := slices.DeleteFunc(pick.UpTo(x.Rows), func(i int) bool { return !box.Holds(dense.Row(x, i)) })
	if len(usual) <= max(x.Cols, x.Rows/2) {
		usual = pick.UpTo(x.Rows)
	}
	x = dense.Centred(x, dense.Row(x, usual[0])) // exact for a constant channel or a large offset
	x = dense.Centred(x, dense.Mean(dense.Take(x, usual)))
	inner := dense.Take(x, usual)
	varying := slices.DeleteFunc(pick.UpTo(x.Rows), func(i int) bool { return floats.Norm(dense.Row(x, i), 1) == 0 })
	return dense.Take(x, varying), dense.Product(inner.T(), inner, batch.MulSym)
}
