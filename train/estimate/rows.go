package estimate

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/bulk"
)

// rowsOf checks a table and returns it as a stack of one matrix, which may share its memory.
func rowsOf(x *mat.Dense) (batch.Matrices, error) {
	if x == nil || x.IsEmpty() {
		return batch.Matrices{}, spd.Inputf("the table has no rows")
	}
	raw := x.RawMatrix()
	if raw.Stride != raw.Cols {
		raw = mat.DenseCopyOf(x).RawMatrix()
	}
	rows := batch.Of(raw.Data[:raw.Rows*raw.Cols], 1, raw.Rows, raw.Cols)
	if k := slices.IndexFunc(rows.Data, func(v float64) bool { return !(math.Abs(v) < 1e140) }); k >= 0 {
		return rows, spd.Inputf("row %d, column %d is %g; values must be finite and below 1e140 in size", k/raw.Cols+1, k%raw.Cols+1, rows.Data[k])
	}
	return rows, nil
}

func denseOf(x batch.Matrices) *mat.Dense { return mat.NewDense(x.Rows, x.Cols, x.Data) }

func rowAt(x batch.Matrices, i int) []float64 { return x.Data[i*x.Cols : (i+1)*x.Cols] }

func rowRange(x batch.Matrices, from, to int) batch.Matrices {
	return batch.Of(x.Data[from*x.Cols:to*x.Cols], 1, to-from, x.Cols)
}

func pickRows(x batch.Matrices, index []int) batch.Matrices {
	picked := batch.Of(x.Data, x.Rows, 1, x.Cols).Take(index)
	return batch.Of(picked.Data, 1, len(index), x.Cols)
}

// product returns A B by batch.Mul or batch.MulSym.
func product(a, b batch.Matrices, mul func(dst, a, b batch.Matrices)) batch.Matrices {
	p := batch.New(1, a.Rows, b.Cols)
	if a.Rows > 0 && a.Cols > 0 {
		mul(p, a, b)
	}
	return p
}

func meanRow(x batch.Matrices) []float64 {
	mean := make([]float64, x.Cols)
	for i := range x.Rows {
		floats.Add(mean, rowAt(x, i))
	}
	floats.Scale(1/float64(x.Rows), mean)
	return mean
}

func centred(x batch.Matrices, centre []float64) batch.Matrices {
	x = x.Clone()
	for i := range x.Rows {
		floats.Sub(rowAt(x, i), centre)
	}
	return x
}

func scaleColumns(x batch.Matrices, by []float64) {
	for i := range x.Rows {
		floats.Mul(rowAt(x, i), by)
	}
}

// A scaling takes each column to a range of 1 around 0. The range serves better than the standard
// deviation, which would magnify a column that is nearly always the same, such as an edge pixel. Outliers are left
// out of the range, and clipped to it.
type scaling struct {
	box            bulk.Box
	centre, weight []float64
	constant       []int // columns that vary by rounding at most
}

func scalingOf(x batch.Matrices) scaling {
	box := bulk.Of(denseOf(x))
	low, high := box.Low, box.High
	s := scaling{box: box, centre: make([]float64, x.Cols), weight: make([]float64, x.Cols)}
	widest := 0.0
	for j := range s.centre {
		s.centre[j] = (low[j] + high[j]) / 2
		if width := high[j] - low[j]; width > 0x1p-50*math.Abs(s.centre[j]) {
			s.weight[j], widest = 1/width, max(widest, width)
		} else {
			s.constant = append(s.constant, j)
		}
	}
	for _, j := range s.constant {
		if s.weight[j] = 1; widest > 0 {
			s.weight[j] = 1 / widest
		}
	}
	return s
}

func (s scaling) apply(x batch.Matrices) batch.Matrices {
	x = x.Clone()
	for i := range x.Rows {
		s.box.Clip(rowAt(x, i))
		floats.Sub(rowAt(x, i), s.centre)
	}
	weight := slices.Clone(s.weight)
	for _, j := range s.constant {
		weight[j] = 0
	}
	scaleColumns(x, weight)
	return x
}

// squaredDistances has a row for each row of x and a column for each of y. Both should be centred.
func squaredDistances(x, y batch.Matrices) batch.Matrices {
	squares, lengths := product(x, y.T(), batch.Mul), make([]float64, y.Rows)
	for j := range lengths {
		lengths[j] = floats.Dot(rowAt(y, j), rowAt(y, j))
	}
	for i := range x.Rows {
		row, length := rowAt(squares, i), floats.Dot(rowAt(x, i), rowAt(x, i))
		for j, dot := range row {
			row[j] = max(0, length+lengths[j]-2*dot)
		}
	}
	return squares
}

func addDiagonal(m batch.Matrices, v float64) {
	for i := 0; i < len(m.Data); i += m.Cols + 1 {
		m.Data[i] += v
	}
}

// inverseRoot returns L⁻¹, for m = LL'.
func inverseRoot(m batch.Matrices) (batch.Matrices, error) {
	lower, inverse := batch.New(1, m.Rows, m.Cols), batch.New(1, m.Rows, m.Cols)
	err := batch.Cholesky(lower, m)
	batch.InvertLower(inverse, lower)
	return inverse, err
}
