package dataset

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
)

// PCA projects rows onto the principal components of the rows that it was fitted on. It does not
// whiten.
type PCA struct {
	Mean       []float64
	Components *mat.Dense // one in each row, of unit length, with its largest entry positive
	Explained  []float64  // each component's share of the total variance, in descending order
}

// FitPCA finds the first k principal components of the rows. Give it training rows only, and
// transform test rows with the result. The result does not depend on the number of threads.
func FitPCA(ctx context.Context, rows *mat.Dense, k int) (PCA, error) {
	if rows == nil || rows.IsEmpty() {
		return PCA{}, fault.Inputf("there are no rows to find principal components of")
	}
	n, d := rows.Dims()
	if k < 1 || k > min(n, d) {
		return PCA{}, fault.Inputf("%d principal components were asked of %d rows with %d columns; ask for 1 to %d", k, n, d, min(n, d))
	}
	mean, spread, err := center(rows)
	if err != nil {
		return PCA{}, err
	}
	// Dividing by a power of two is exact, and keeps the squares from overflow and underflow.
	scatter, err := scatterOf(ctx, rows, mean, math.Ldexp(1, -max(math.Ilogb(spread), -1000)))
	if err != nil {
		return PCA{}, err
	}
	values, vectors := make([]float64, d), batch.New(1, d, d)
	if err := batch.SymEig(values, vectors, scatter); err != nil {
		return PCA{}, err
	}
	p, total := PCA{Mean: mean, Components: mat.NewDense(k, d, nil)}, floats.Sum(values)
	for i := range k {
		vector := vectors.Data[(d-1-i)*d:][:d]
		// Rounding must not choose among entries of one size, as those of (1, -1) are.
		large := floats.Norm(vector, math.Inf(1)) * (1 - 1e-8)
		lead := vector[slices.IndexFunc(vector, func(v float64) bool { return math.Abs(v) >= large })]
		floats.ScaleTo(p.Components.RawRowView(i), math.Copysign(1, lead), vector)
		p.Explained = append(p.Explained, max(values[d-1-i], 0)/total)
	}
	return p, nil
}

// center gives the mean row, and the largest gap between an entry and that of the first row.
func center(rows *mat.Dense) (mean []float64, spread float64, err error) {
	n, d := rows.Dims()
	mean, first, share := make([]float64, d), rows.RawRowView(0), 1/float64(n)
	for i := range n {
		for j, v := range rows.RawRowView(i) {
			gap := v - first[j] // exact for values that lie close together, however large
			mean[j] += share * gap
			if size := math.Abs(gap); !(size <= spread) {
				if spread = size; !(size <= math.MaxFloat64) {
					return nil, 0, fault.Inputf("row %d, column %d: %v is too large or not a number; fill in a value or remove the row", i+1, j+1, v)
				}
			}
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
	sum, parts, buffers := batch.New(1, d, d), batch.New(workers, d, d), batch.New(workers, min(n, blockRows), d)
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

// Transform gives the coordinates of each row along the components.
func (p PCA) Transform(rows *mat.Dense) (*mat.Dense, error) {
	if p.Components == nil || rows == nil || rows.IsEmpty() {
		return nil, fault.Inputf("a projection needs a fitted PCA and at least one row")
	}
	n, columns := rows.Dims()
	k, d := p.Components.Dims()
	if columns != d || len(p.Mean) != d {
		return nil, fault.Inputf("the rows have %d columns, but the principal components were fitted on %d", columns, d)
	}
	axes := batch.Of(mat.DenseCopyOf(p.Components.T()).RawMatrix().Data, 1, d, k)
	out := make([]float64, n*k)
	err := work.Each(context.Background(), (n+blockRows-1)/blockRows, func(block int) error {
		s := work.Borrow()
		defer s.Release()
		x := centeredBlock(s.Floats(min(n, blockRows)*d), rows, block, p.Mean)
		batch.Mul(batch.Of(out[block*blockRows*k:][:x.Rows*k], 1, x.Rows, k), x, axes)
		return nil
	})
	return mat.NewDense(n, k, out), err
}
