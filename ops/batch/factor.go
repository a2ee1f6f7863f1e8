package batch

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/kernel"
)

// SymEig decomposes each symmetric matrix of a, given by its lower triangle. Eigenvalues ascend, and
// row k of vectors is eigenvector k. With vectors.Data == nil it finds the values only, and vectors may
// be the same stack as a. Several matrices take far less time in one call than in a call each.
//
// A matrix that is not finite gets NaN throughout, and the error names the first such.
func SymEig(values []float64, vectors, a Matrices) error {
	return SymEigContext(context.Background(), values, vectors, a)
}

// SymEigContext is [SymEig] for large matrices, which take seconds. Once ctx ends, it returns that error.
func SymEigContext(ctx context.Context, values []float64, vectors, a Matrices) error {
	a.mustBeSquareLike(&a)
	if vectors.Data != nil {
		vectors.mustBeSquareLike(&a)
	}
	if len(values) < a.N*a.Rows {
		panic(mat.ErrShape)
	}

	kernel.SymEigContext(ctx, values, vectors.Data, a.Data, a.N, a.Rows)
	for i := 0; i < a.N*a.Rows; i += a.Rows {
		if math.IsNaN(values[i]) {
			return cmp.Or(ctx.Err(), fmt.Errorf("matrix %d holds a NaN or an infinity", i/a.Rows+1))
		}
	}
	return nil
}

// Spectral sets dst to Vᵀ diag(f) V, where f has a value for each row of each V. The matrices V may
// be rectangular, and a dst with N == 1 gets the sum over the batch.
func Spectral(dst, vectors Matrices, f []float64) {
	if dst.transposed || vectors.transposed || dst.Rows != vectors.Cols || dst.Cols != vectors.Cols ||
		dst.N != vectors.N && dst.N != 1 || len(f) != vectors.N*vectors.Rows {
		panic(mat.ErrShape)
	}
	kernel.Spectral(dst.Data, vectors.Data, f, vectors.N, vectors.Rows, vectors.Cols, dst.N == 1)
}

// Cholesky sets dst to the lower triangular L with a = L Lᵀ. The two may be the same stack. A matrix
// that is not positive definite gets NaN throughout, and the error names the first such.
func Cholesky(dst, a Matrices) error {
	dst.mustBeSquareLike(&a)
	if i := kernel.Cholesky(dst.Data, a.Data, a.N, a.Rows); i >= 0 {
		return fmt.Errorf("matrix %d is not positive definite", i+1)
	}
	return nil
}

// InvertLower sets dst to the inverses of the lower triangular l.
func InvertLower(dst, l Matrices) {
	dst.mustBeSquareLike(&l)
	kernel.InvertLower(dst.Data, l.Data, l.N, l.Rows)
}

// PivotedCholesky sets the rows b of dst so that Σ bb' is a, which is one semidefinite matrix, and returns the column
// of each row's pivot. It takes the largest pivot first, measured in the units of the columns. None is less than its
// entry's rounding.
func PivotedCholesky(dst, a Matrices, units []float64) (pivots []int) {
	d := a.Rows
	rest, done := make([]float64, d), make([]bool, d)
	for i := range d {
		rest[i] = a.Data[i*d+i]
	}

	for k := range d {
		pivot, best := 0, -1.0
		for i := range d {
			rest[i] = max(rest[i], 0x1p-52*a.Data[i*d+i])
			if merit := rest[i] / units[i] / units[i]; !done[i] && merit > best {
				pivot, best = i, merit
			}
		}

		b, root := dst.Data[k*d:][:d], math.Sqrt(rest[pivot])
		copy(b, a.Data[pivot*d:])
		for j := range k {
			AddScaled(b, -dst.Data[j*d+pivot], dst.Data[j*d:][:d])
		}
		for i := range d {
			b[i] /= root
			if done[i] || root == 0 {
				b[i] = 0
			}
			rest[i] -= b[i] * b[i]
		}
		b[pivot], done[pivot] = root, true
		pivots = append(pivots, pivot)
	}
	return pivots
}
