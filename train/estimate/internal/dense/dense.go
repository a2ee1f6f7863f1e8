// Package dense has the arithmetic of a table, held as a stack of one matrix.
package dense

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
)

// Of checks a table and returns it as a stack of one matrix, which may share its memory.
func Of(x *mat.Dense) (batch.Matrices, error) {
	if x == nil || x.IsEmpty() {
		return batch.Matrices{}, fault.Inputf("the table has no rows")
	}
	raw := x.RawMatrix()
	if raw.Stride != raw.Cols {
		raw = mat.DenseCopyOf(x).RawMatrix()
	}
	rows := batch.Of(raw.Data[:raw.Rows*raw.Cols], 1, raw.Rows, raw.Cols)

	unsquarable := func(v float64) bool { return !(math.Abs(v) < 1e140) }
	if k := slices.IndexFunc(rows.Data, unsquarable); k >= 0 {
		return rows, fault.Inputf("row %d, column %d is %g; values must be finite and below 1e140 in size",
			k/raw.Cols+1, k%raw.Cols+1, rows.Data[k])
	}
	return rows, nil
}

// Mat views x as a matrix of gonum.
func Mat(x batch.Matrices) *mat.Dense { return mat.NewDense(x.Rows, x.Cols, x.Data) }

// Row views one row.
func Row(x batch.Matrices, i int) []float64 { return x.Data[i*x.Cols : (i+1)*x.Cols] }

// Range views the rows from one up to another.
func Range(x batch.Matrices, from, to int) batch.Matrices {
	return batch.Of(x.Data[from*x.Cols:to*x.Cols], 1, to-from, x.Cols)
}

// Take copies the listed rows.
func Take(x batch.Matrices, index []int) batch.Matrices {
	picked := batch.Of(x.Data, x.Rows, 1, x.Cols).Take(index)
	return batch.Of(picked.Data, 1, len(index), x.Cols)
}

// Product returns A B by batch.Mul or batch.MulSym.
func Product(a, b batch.Matrices, mul func(dst, a, b batch.Matrices)) batch.Matrices {
	p := batch.New(1, a.Rows, b.Cols)
	if a.Rows > 0 && a.Cols > 0 {
		mul(p, a, b)
	}
	return p
}

// Mean returns the mean row.
func Mean(x batch.Matrices) []float64 {
	mean := make([]float64, x.Cols)
	for i := range x.Rows {
		floats.Add(mean, Row(x, i))
	}
	floats.Scale(1/float64(x.Rows), mean)
	return mean
}

// Centred returns a copy of x less a row.
func Centred(x batch.Matrices, centre []float64) batch.Matrices {
	x = x.Clone()
	Subtract(x, centre)
	return x
}

// OfSym views a matrix that has both its triangles, as all of this module's have.
func OfSym(m *mat.SymDense) batch.Matrices {
	return batch.Of(m.RawSymmetric().Data, 1, m.SymmetricDim(), m.SymmetricDim())
}

// Subtract takes a row from each row of x.
func Subtract(x batch.Matrices, row []float64) {
	for i := range x.Rows {
		floats.Sub(Row(x, i), row)
	}
}

// Scatter returns the mean of (x − centre)(x − centre)' over the rows x.
func Scatter(x batch.Matrices, centre []float64) batch.Matrices {
	centred := Centred(x, centre)
	s := Product(centred.T(), centred, batch.MulSym)
	floats.Scale(1/float64(x.Rows), s.Data)
	return s
}

// ScaleColumns multiplies each column, in place.
func ScaleColumns(x batch.Matrices, by []float64) {
	for i := range x.Rows {
		floats.Mul(Row(x, i), by)
	}
}

// SquaredDistances has a row for each row of x and a column for each of y. Both should be centred.
func SquaredDistances(x, y batch.Matrices) batch.Matrices {
	squares, lengths := Product(x, y.T(), batch.Mul), make([]float64, y.Rows)
	for j := range lengths {
		lengths[j] = floats.Dot(Row(y, j), Row(y, j))
	}
	for i := range x.Rows {
		row, length := Row(squares, i), floats.Dot(Row(x, i), Row(x, i))
		for j, dot := range row {
			row[j] = max(0, length+lengths[j]-2*dot)
		}
	}
	return squares
}

// AddDiagonal adds v along the diagonal.
func AddDiagonal(m batch.Matrices, v float64) {
	for i := 0; i < len(m.Data); i += m.Cols + 1 {
		m.Data[i] += v
	}
}

// InverseRoot returns L⁻¹, for m = LL'.
func InverseRoot(m batch.Matrices) (batch.Matrices, error) {
	lower, inverse := batch.New(1, m.Rows, m.Cols), batch.New(1, m.Rows, m.Cols)
	err := batch.Cholesky(lower, m)
	batch.InvertLower(inverse, lower)
	return inverse, err
}
