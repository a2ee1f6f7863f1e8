package gmm

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/bulk"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

// largest bounds a value, and its inverse a column's range, so that covariances are ordinary numbers.
const largest = 1e150

// A survey is the columns that a density can be fitted on, with one Gaussian fitted to them.
type survey struct {
	x                   *mat.Dense
	kept                []int // the place of each column of x among the original ones
	constant, dependent []int
	whole               Model
	bulk                Model // fitted to the rows without outliers, which also give spread and floor
	spread, floor       []float64
}

// A column is what a first look at its values shows.
type column struct {
	low, high       float64
	double, decimal bool // some value needs more than float32; some value is no integer
}

// rounding returns the error with which the column's values were probably stored.
func (c column) rounding() float64 {
	if !c.double && c.decimal {
		return 0x1p-24 * max(-c.low, c.high)
	}
	return 0x1p-53 * max(-c.low, c.high)
}

func scan(x *mat.Dense) ([]column, error) {
	n, d := x.Dims()
	columns := slices.Repeat([]column{{low: math.Inf(1), high: math.Inf(-1)}}, d)
	for i := range n {
		for j, v := range x.RawRowView(i) {
			c := &columns[j]
			if !(v >= c.low && v <= c.high) { // which NaN is not either
				if !(math.Abs(v) < largest) {
					return nil, fault.Inputf("row %d, column %d is %g; values must be finite and below %g in size",
						i+1, j+1, v, largest)
				}
				c.low, c.high = min(c.low, v), max(c.high, v)
			}

			if !c.double {
				c.double = float64(float32(v)) != v
				c.decimal = c.decimal || v != math.Trunc(v)
			}
		}
	}
	return columns, nil
}

// newSurvey takes its scales from the rows without outliers, since one wild value would hide the spread of the rest.
func newSurvey(ctx context.Context, x *mat.Dense) (*survey, error) {
	s, err := surveyAll(ctx, x)
	if err != nil {
		return nil, err
	}
	s.bulk = s.whole

	if usual := usualRows(s.x); usual != nil {
		if b, err := surveyAll(ctx, usual); err == nil && len(b.kept) == len(s.kept) {
			s.bulk = b.whole
			s.spread, s.floor = b.spread, b.floor
		}
	}
	return s, ctx.Err()
}

// usualRows returns rows that have no outlier. It is nil if none has one, or if most have.
func usualRows(x *mat.Dense) *mat.Dense {
	n, d := x.Dims()
	box, outliers := bulk.Of(x), 0
	for i := range n {
		if !box.Holds(x.RawRowView(i)) {
			outliers++
		}
	}
	if outliers == 0 || outliers > n/2 {
		return nil
	}

	// A sample is enough, and keeps the copy small.
	some := sample(x, sampleRows(n, d, 1), rand.New(rand.NewPCG(0, 0)))
	var usual []float64
	for i := range some.RawMatrix().Rows {
		if box.Holds(some.RawRowView(i)) {
			usual = append(usual, some.RawRowView(i)...)
		}
	}
	return mat.NewDense(len(usual)/d, d, usual)
}

// surveyAll leaves out the constant columns, and then those that the earlier ones fix to within rounding.
func surveyAll(ctx context.Context, x *mat.Dense) (*survey, error) {
	columns, err := scan(x)
	if err != nil {
		return nil, err
	}
	s := &survey{}
	for j, c := range columns {
		switch width := c.high - c.low; {
		case width == 0:
			s.constant = append(s.constant, j)
		case width < 1/largest:
			return nil, fault.Inputf("column %d varies by only %g, too little for a variance; give it in smaller units",
				j+1, width)
		default:
			s.kept = append(s.kept, j)
		}
	}
	if len(s.kept) == 0 {
		return nil, fault.Inputf("all rows are the same; a Gaussian needs rows that differ")
	}

	if err := s.fit(ctx, x, columns); err != nil {
		return nil, err
	}
	var independent []int
	for i, j := range s.kept {
		if s.whole.pivot(0, i) > s.floor[i] {
			independent = append(independent, j)
		} else {
			s.dependent = append(s.dependent, j)
		}
	}
	if len(s.dependent) == 0 {
		return s, nil
	}

	// With too few rows, any columns would seem to depend on each other.
	if rows := distinctRows(x, len(independent)+2); rows <= len(independent)+1 {
		return nil, fault.Inputf("%d distinct rows are too few for a covariance of %d columns; "+
			"give more rows, or fewer columns such as principal components", rows, len(s.kept))
	}
	s.kept = independent
	return s, s.fit(ctx, x, columns)
}

// fit fits one Gaussian to the kept columns of x.
func (s *survey) fit(ctx context.Context, x *mat.Dense, columns []column) error {
	d := len(s.kept)
	s.x = Columns(x, s.kept)
	s.spread, s.floor = make([]float64, d), make([]float64, d)
	centre, ranges := make([]float64, d), make([]float64, d)
	for i, j := range s.kept {
		centre[i] = (columns[j].low + columns[j].high) / 2
		ranges[i] = columns[j].high - columns[j].low
	}

	// One step of EM is exact, except in directions that shrink by far. Those get further steps, each of
	// which sees a million times finer.
	o := objective{x: s.x}
	s.whole = Model{Centre: centre, Weights: []float64{1}, Factors: diagonalFactor(ranges)}
	for range 4 {
		before, err := o.evaluate(ctx, s.whole)
		if err != nil {
			return err
		}
		s.whole = before.maximise()

		settled := true
		for i, j := range s.kept {
			s.spread[i] = floats.Norm(dense.Row(s.whole.Factors, i+1)[1:], 2)
			// The rounding of the arithmetic, or that of the data unless it is all the spread there is.
			s.floor[i] = max(1e-12*ranges[i], min(8*columns[j].rounding(), 1e-4*s.spread[i]))

			pivot := s.whole.pivot(0, i)
			settled = settled && (pivot > 1e-2*before.pivot(0, i) || pivot <= s.floor[i])
		}
		if settled {
			break
		}
	}
	return nil
}

// diagonalFactor returns the factor of a Gaussian at the centre with independent columns.
func diagonalFactor(spread []float64) batch.Matrices {
	l := batch.Identity(1, len(spread)+1)
	for j, v := range spread {
		l.Data[(j+1)*(l.Cols+1)] = v
	}
	return l
}

// Columns returns the listed columns of x, which ascend: x itself if they are all.
func Columns(x *mat.Dense, kept []int) *mat.Dense {
	n, d := x.Dims()
	if len(kept) == d {
		return x
	}
	part := mat.NewDense(n, len(kept), nil)
	for i := range n {
		to, from := part.RawRowView(i), x.RawRowView(i)
		for at, j := range kept {
			to[at] = from[j]
		}
	}
	return part
}

// distinctRows counts the different rows of x, but no further than enough.
func distinctRows(x *mat.Dense, enough int) int {
	var seen [][]float64
	for i := 0; i < x.RawMatrix().Rows && len(seen) < enough; i++ {
		if at, found := slices.BinarySearchFunc(seen, x.RawRowView(i), slices.Compare); !found {
			seen = slices.Insert(seen, at, x.RawRowView(i))
		}
	}
	return len(seen)
}
