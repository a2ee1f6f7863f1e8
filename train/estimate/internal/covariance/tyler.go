package covariance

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

var errNoScatter = errors.New("has no Tyler's estimate, as too many of its samples coincide or lie in one plane; " +
	"choose another method")

const (
	tylerTolerance = 1e-11
	mostTylerSteps = 20_000
	// mostCentreSteps bounds the centre's search, which creeps where it nears a sample. The scatter still settles.
	mostCentreSteps = 500
	// mostRepeats is the share of a direction that the repeats of a sample may have. At 1 no estimate exists, and
	// short of that they stretch it by 1/(1 − share).
	mostRepeats = 0.25
)

// tyler replaces the covariance c of an epoch by the solution of
//
//	C = (d/n)·Σ xx'/(x'C⁻¹x)  (Tyler, 1987),
//
// in the subspace that its samples span. It measures x from the centre at which Σ x/√(x'C⁻¹x) = 0 (Hettmansperger and
// Randles, 2002). With a shrinkage, the sum is shrunk at every step (Chen, Wiesel and Hero, 2011). It returns the
// number of samples that it left out as repeats.
func (o Options) tyler(ctx context.Context, c, epoch batch.Matrices) (repeats int, err error) {
	x := withoutRepeats(epoch.T().Clone())
	if x.Rows <= x.Cols && o.Shrinkage == 0 {
		return 0, fmt.Errorf("has %d samples for %d channels, and Tyler's estimator needs more samples than channels, "+
			"or than twice their number if complex; %w",
			x.Rows, x.Cols/o.parts(), fault.Remedy{Text: "shrink it", Setting: "shrinkage", Value: "0.1"})
	}

	d := x.Cols
	start := centreOnBulk(x)
	units := slices.Repeat([]float64{1}, d)
	if o.Shrinkage > 0 && o.PerChannel {
		for j := range units {
			units[j] = 1 / math.Sqrt(cmp.Or(start.Data[j*d+j], c.Data[j*d+j]))
		}
		dense.ScaleColumns(x, units)
		start = dense.Product(x.T(), x, batch.MulSym)
	}

	start, _ = spd.Shrink(start, o.Shrinkage) // whose amount has been checked
	start, space, err := spd.Reduce(ctx, start)
	if err != nil {
		return 0, cmp.Or(ctx.Err(), errNoScatter)
	}
	if space.Removed() > 0 {
		x = dense.Product(x, space.Basis, batch.Mul)
	}

	t := newTylerIteration(x, start, o.Shrinkage)
	if !t.run(ctx) {
		return 0, cmp.Or(ctx.Err(), errNoScatter)
	}
	shape, size := t.estimate()
	floats.ScaleTo(c.Data, size, space.Lift(shape).Data)
	for k := range c.Data {
		c.Data[k] /= units[k/d] * units[k%d]
	}
	return epoch.Cols - x.Rows, nil
}

// A tylerIteration keeps the samples whitened by the estimate so far, FF'. So the fixed point is where the sum is I,
// and nothing ill-conditioned is ever inverted.
type tylerIteration struct {
	shrinkage float64
	x         batch.Matrices // the samples, as rows
	squares   []float64      // their squared lengths
	factor    batch.Matrices // F
	sum       batch.Matrices // the right side of the equation, at the trace d
	target    batch.Matrices // of the shrinkage, whitened likewise

	spare, lower, inverse batch.Matrices
}

func newTylerIteration(x, start batch.Matrices, shrinkage float64) *tylerIteration {
	d := x.Cols
	return &tylerIteration{
		shrinkage: shrinkage, x: x, squares: make([]float64, x.Rows),
		factor: batch.Identity(1, d), sum: start, target: batch.Identity(1, d),
		spare: x.Clone(), lower: batch.New(1, d, d), inverse: batch.New(1, d, d),
	}
}

// run reports whether it found the fixed point.
func (t *tylerIteration) run(ctx context.Context) bool {
	identity := batch.Identity(1, t.x.Cols)
	// With fewer samples, any two in line with the centre could own their direction. The mean then stays.
	movesCentre := t.x.Rows > 2*t.x.Cols+2

	for step := range mostTylerSteps {
		if !t.whiten() || ctx.Err() != nil {
			return false
		}
		shift, usual := t.update()

		miss := floats.Distance(t.sum.Data, identity.Data, 2)
		if movesCentre && step < mostCentreSteps {
			miss = max(miss, floats.Norm(shift, 2)/usual)
			dense.Subtract(t.x, shift)
		}
		if miss < tylerTolerance {
			return true
		}
	}
	return false
}

// whiten makes the sum the next estimate, unless it is singular.
func (t *tylerIteration) whiten() bool {
	if batch.Cholesky(t.lower, t.sum) != nil {
		return false
	}
	batch.InvertLower(t.inverse, t.lower)
	t.factor = dense.Product(t.factor, t.lower, batch.Mul)
	batch.Mul(t.spare, t.x, t.inverse.T())
	t.x, t.spare = t.spare, t.x

	if t.shrinkage > 0 {
		batch.Congruence(t.lower, t.target, t.inverse.T())
		copy(t.target.Data, t.lower.Data)
	}
	return true
}

// update takes the sum anew, and returns what [directions] does.
func (t *tylerIteration) update() (shift []float64, usual float64) {
	d := float64(t.x.Cols)
	shift, usual = directions(t.spare, t.squares, t.x)
	batch.MulSym(t.sum, t.spare.T(), t.spare)

	if t.shrinkage > 0 {
		trace := floats.Dot(t.factor.Data, t.factor.Data) // of the estimate
		floats.Scale((1-t.shrinkage)*d/mat.Trace(t.sum.Sym(0)), t.sum.Data)
		floats.AddScaled(t.sum.Data, t.shrinkage*trace/d, t.target.Data)
	}
	floats.Scale(d/mat.Trace(t.sum.Sym(0)), t.sum.Data)
	return shift, usual
}

// estimate returns FF', and the size that makes it the covariance of Gaussian samples, which the equation leaves open.
// That is the median of the whitened squares over the median of χ².
func (t *tylerIteration) estimate() (shape batch.Matrices, size float64) {
	shape = dense.Product(t.factor, t.factor.T(), batch.MulSym)
	freedom := float64(t.x.Cols)

	// A shrunk shape may have been fitted to few samples, so their own lengths tell instead. Those are nearly χ², with
	// the degrees of freedom of Satterthwaite (1946).
	if t.shrinkage > 0 {
		trace := mat.Trace(shape.Sym(0))
		freedom = math.Pow(trace/floats.Norm(shape.Data, 2), 2)
		x := dense.Product(t.x, t.factor.T(), batch.Mul)
		for i := range t.squares {
			t.squares[i] = floats.Dot(dense.Row(x, i), dense.Row(x, i)) * freedom / trace
		}
	}
	return shape, median(t.squares) / distuv.ChiSquared{K: freedom}.Quantile(0.5)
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
