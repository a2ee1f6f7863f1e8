// Package principal finds principal components: the leading eigenvectors of Σ (x − mean)(x − mean)' over the rows x.
package principal

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
)

// Axes is dataset.PCA.
type Axes struct {
	Mean       []float64
	Components *mat.Dense
	Explained  []float64
}

// Fit finds the first k.
func Fit(ctx context.Context, rows *mat.Dense, k int) (Axes, error) {
	mean, spread, err := center(rows)
	if err != nil {
		return Axes{}, err
	}
	// Dividing by a power of two is exact, and keeps the squares from overflow and underflow.
	scatter, err := scatterOf(ctx, rows, mean, math.Ldexp(1, -max(math.Ilogb(spread), -1000)))
	if err != nil {
		return Axes{}, err
	}

	d := len(mean)
	values, vectors := make([]float64, d), batch.New(1, d, d)
	if err := batch.SymEig(values, vectors, scatter); err != nil {
		return Axes{}, err
	}

	axes, total := Axes{Mean: mean, Components: mat.NewDense(k, d, nil)}, floats.Sum(values)
	for i := range k {
		vector := vectors.Data[(d-1-i)*d:][:d]
		floats.ScaleTo(axes.Components.RawRowView(i), leadingSign(vector), vector)
		axes.Explained = append(axes.Explained, max(values[d-1-i], 0)/total)
	}
	return axes, nil
}

// leadingSign is that of the largest entry. Rounding must not choose among entries of one size, as those of (1, -1)
// are, so the first of those counts.
func leadingSign(vector []float64) float64 {
	large := floats.Norm(vector, math.Inf(1)) * (1 - 1e-8)
	lead := slices.IndexFunc(vector, func(v float64) bool { return math.Abs(v) >= large })
	return math.Copysign(1, vector[lead])
}

// center gives the mean row, and the largest gap between an entry and that of the first row.
func center(rows *mat.Dense) (mean []float64, spread float64, err error) {
	n, d := rows.Dims()
	mean = make([]float64, d)
	first, share := rows.RawRowView(0), 1/float64(n)
	for i := range n {
		for j, v := range rows.RawRowView(i) {
			gap := v - first[j] // exact for values that lie close together, however large
			mean[j] += share * gap
			if math.Abs(gap) <= spread {
				continue
			}
			if !num.Finite(gap) {
				return nil, 0, fault.Inputf("row %d, column %d: %v is too large or not a number; "+
					"fill in a value or remove the row", i+1, j+1, v)
			}
			spread = math.Abs(gap)
		}
	}

	if spread == 0 {
		return nil, 0, fault.Inputf("all %d rows are the same, so they have no principal components", n)
	}
	floats.Add(mean, first)
	return mean, spread, nil
}

// Rows are handled in blocks of a fixed size, so that sums are grouped alike on every machine.
const blockRows = 512

func scatterOf(ctx context.Context, rows *mat.Dense, mean []float64, scale float64) (batch.Matrices, error) {
	n, d := rows.Dims()
	blocks := (n + blockRows - 1) / blockRows
	workers := min(work.Threads(blocks), 1+(1<<25)/(d*d)) // each needs a d×d matrix
	parts, buffers := batch.New(workers, d, d), batch.New(workers, min(n, blockRows), d)

	sum := batch.New(1, d, d)
	for first := 0; first < blocks; first += workers {
		busy := min(workers, blocks-first)
		err := work.Each(ctx, busy, func(w int) error {
			x := centeredBlock(buffers.At(w), rows, first+w, mean)
			floats.Scale(scale, x.Data)
			batch.MulSym(parts.Slice(w, w+1), x.T(), x)
			return nil
		})
		if err != nil {
			return sum, err
		}
		for w := range busy {
			floats.Add(sum.Data, parts.At(w))
		}
	}
	return sum, nil
}

func centeredBlock(buffer []float64, rows *mat.Dense, block int, mean []float64) batch.Matrices {
	n, d := rows.Dims()
	n = min(n-block*blockRows, blockRows)
	for i := range n {
		floats.SubTo(buffer[i*d:][:d], rows.RawRowView(block*blockRows+i), mean)
	}
	return batch.Of(buffer[:n*d], 1, n, d)
}

// Project gives the coordinates of each row along the components.
func (a Axes) Project(rows *mat.Dense) (*mat.Dense, error) {
	n, _ := rows.Dims()
	k, d := a.Components.Dims()
	columns := batch.Of(mat.DenseCopyOf(a.Components.T()).RawMatrix().Data, 1, d, k)

	out := make([]float64, n*k)
	err := work.Each(context.Background(), (n+blockRows-1)/blockRows, func(block int) error {
		s := work.Borrow()
		defer s.Release()
		x := centeredBlock(s.Floats(min(n, blockRows)*d), rows, block, a.Mean)
		batch.Mul(batch.Of(out[block*blockRows*k:][:x.Rows*k], 1, x.Rows, k), x, columns)
		return nil
	})
	return mat.NewDense(n, k, out), err
}
