package estimate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/bulk"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

var errNoScatter = errors.New("has no Tyler's estimate, as too many of its samples coincide or lie in one plane; choose another method")

const (
	tylerTolerance = 1e-11
	mostTylerSteps = 20_000
	// mostCentreSteps bounds the centre's search, which creeps where it nears a sample. The scatter still settles about it.
	mostCentreSteps = 500
	// mostRepeats is the share of a direction that the repeats of a sample may have. At 1 no estimate exists, and short of
	// that they stretch it by 1/(1 − share).
	mostRepeats = 0.25
)

// tyler sets c to the solution of C = (d/n)·Σ xx'/(x'C⁻¹x) for an epoch, in the subspace that its samples span. It
// measures x from the centre at which Σ x/√(x'C⁻¹x) = 0 (Hettmansperger and Randles, 2002). It returns the number of
// samples that it left out as repeats. With a shrinkage, the sum is shrunk at every step (Chen, Wiesel and Hero, 2011).
func (o CovarianceOptions) tyler(ctx context.Context, c, epoch batch.Matrices) (repeats int, err error) {
	x := withoutRepeats(epoch.T().Clone())
	if x.Rows <= x.Cols && o.Shrinkage == 0 {
		return 0, fmt.Errorf("has %d samples for %d channels, and Tyler's estimator needs more samples than channels, or than twice their number if complex; %w",
			x.Rows, x.Cols/o.parts(), fault.Remedy{Text: "shrink it", Setting: "shrinkage", Value: "0.1"})
	}
	sum, units := centreOnBulk(x), slices.Repeat([]float64{1}, x.Cols)
	if o.Shrinkage > 0 && o.PerChannel {
		for j := range units {
			units[j] = 1 / math.Sqrt(cmp.Or(sum.Data[j*(x.Cols+1)], c.Data[j*(x.Cols+1)]))
		}
		dense.ScaleColumns(x, units)
		sum = dense.Product(x.T(), x, batch.MulSym)
	}
	sum, _ = spd.Shrink(sum, o.Shrinkage) // whose amount has been checked
	sum, space, err := spd.Reduce(ctx, sum)
	if err != nil {
		return 0, cmp.Or(ctx.Err(), errNoScatter)
	}
	if space.Removed() > 0 {
		x = dense.Product(x, space.Basis, batch.Mul)
	}
	// The samples are kept whitened by the estimate so far, FF', so the fixed point is where the sum is I.
	d, spare, squares := x.Cols, x.Clone(), make([]float64, x.Rows)
	factor, lower, inverse, identity := batch.Identity(1, d), batch.New(1, d, d), batch.New(1, d, d), batch.Identity(1, d)
	target := identity.Clone() // of the shrinkage, whitened likewise
	for step, miss := 0, math.Inf(1); !(miss < tylerTolerance); step++ {
		if step == mostTylerSteps || batch.Cholesky(lower, sum) != nil || ctx.Err() != nil {
			return 0, cmp.Or(ctx.Err(), errNoScatter)
		}
		batch.InvertLower(inverse, lower)
		factor = dense.Product(factor, lower, batch.Mul)
		batch.Mul(spare, x, inverse.T())
		x, spare = spare, x
		shift, usual := directions(spare, squares, x)
		batch.MulSym(sum, spare.T(), spare)
		if o.Shrinkage > 0 {
			batch.Congruence(lower, target, inverse.T())
			copy(target.Data, lower.Data)
			floats.Scale((1-o.Shrinkage)*float64(d)/mat.Trace(sum.Sym(0)), sum.Data)
			floats.AddScaled(sum.Data, o.Shrinkage*floats.Dot(factor.Data, factor.Data)/float64(d), target.Data)
		}
		floats.Scale(float64(d)/mat.Trace(sum.Sym(0)), sum.Data)
		miss = floats.Distance(sum.Data, identity.Data, 2)
		// With fewer samples, any two in line with the centre could own their direction. The mean then stays.
		if step < mostCentreSteps && x.Rows > 2*d+2 {
			miss = max(miss, floats.Norm(shift, 2)/usual)
			dense.Subtract(x, shift)
		}
	}
	// The equation leaves the size open. This one makes C the covariance of Gaussian samples.
	shape, freedom := dense.Product(factor, factor.T(), batch.MulSym), float64(d)
	if o.Shrinkage > 0 { // The samples' own lengths then tell it, as the shape may have been fitted to few. They are nearly χ².
		trace := mat.Trace(shape.Sym(0))
		freedom, x = math.Pow(trace/floats.Norm(shape.Data, 2), 2), dense.Product(x, factor.T(), batch.Mul)
		for i := range squares {
			squares[i] = floats.Dot(dense.Row(x, i), dense.Row(x, i)) * freedom / trace
		}
	}
	floats.ScaleTo(c.Data, median(squares)/distuv.ChiSquared{K: freedom}.Quantile(0.5), space.Lift(shape).Data)
	for k := range c.Data {
		c.Data[k] /= units[k/c.Rows] * units[k%c.Rows]
	}
	return epoch.Cols - x.Rows, nil
}

// directions sets the rows of units to those of x at length 1, and squares to their squared lengths. It returns
// Weiszfeld's step towards their spatial median, and their usual length. A row at the centre has no direction, so
// those within a millionth of that length fade out.
func directions(units batch.Matrices, squares []float64, x batch.Matrices) (shift []float64, usual float64) {
	var some []float64
	for i := range squares {
		squares[i] = floats.Dot(dense.Row(x, i), dense.Row(x, i))
		if i%(1+x.Rows/64) == 0 && squares[i] > 0 {
			some = append(some, squares[i])
		}
	}
	typical, pull := median(some), 0.0
	shift = make([]float64, x.Cols)
	for i, square := range squares {
		weight := 1 / math.Sqrt(square+1e-12*typical)
		floats.Add(shift, floats.ScaleTo(dense.Row(units, i), weight, dense.Row(x, i)))
		pull += weight
	}
	floats.Scale(1/pull, shift)
	return shift, math.Sqrt(typical)
}

// median sorts the values. It is NaN if there are none.
func median(values []float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// withoutRepeats leaves out any row that comes often enough to own a direction, as the zeros of a gap in a recording
// do. Where that would take half of the rows, they are the data.
func withoutRepeats(x batch.Matrices) batch.Matrices {
	order, kept := pick.UpTo(x.Rows), make([]int, 0, x.Rows)
	compare := func(i, j int) int { return slices.Compare(dense.Row(x, i), dense.Row(x, j)) }
	slices.SortFunc(order, compare)
	for from, to := 0, 0; from < x.Rows; from = to {
		for to < x.Rows && compare(order[from], order[to]) == 0 {
			to++
		}
		if float64(to-from-1)*float64(x.Cols) < mostRepeats*float64(x.Rows) {
			kept = append(kept, order[from:to]...)
		}
	}
	if len(kept) == x.Rows || len(kept) <= max(x.Cols, x.Rows/2) {
		return x
	}
	slices.Sort(kept)
	return dense.Take(x, kept)
}

// centreOnBulk takes from the rows the mean of those that are no outliers, and returns the scatter of those.
func centreOnBulk(x batch.Matrices) batch.Matrices {
	box := bulk.Of(dense.Mat(x))
	usual := slices.DeleteFunc(pick.UpTo(x.Rows), func(i int) bool { return !box.Holds(dense.Row(x, i)) })
	if len(usual) <= x.Rows/2 || len(usual) <= x.Cols && x.Rows > x.Cols {
		usual = pick.UpTo(x.Rows)
	}
	dense.Subtract(x, slices.Clone(dense.Row(x, usual[0]))) // exact for a constant channel or a large offset
	inner := dense.Take(x, usual)
	mean := dense.Mean(inner)
	dense.Subtract(x, mean)
	dense.Subtract(inner, mean)
	return dense.Product(inner.T(), inner, batch.MulSym)
}
