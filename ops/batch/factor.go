package batch

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/internal/kernel"
)

// SymEig decomposes each symmetric matrix of a. Eigenvalues ascend, and row k of vectors is
// eigenvector k. With vectors.Data == nil it finds the values only.
func SymEig(values []float64, vectors, a Matrices) error {
	kernel.SymEig(values, vectors.Data, a.Data, a.N, a.Rows)
	for i := range a.N {
		if math.IsNaN(values[i*a.Rows]) {
			return fmt.Errorf("matrix %d holds a NaN or an infinity", i+1)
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

// Cholesky sets dst to the lower triangular L with a = L Lᵀ.
func Cholesky(dst, a Matrices) (err error) {
	dst.mustBeSquareLike(&a)
	d := a.Rows
	for t := range a.N {
		l, x := dst.At(t), a.At(t)
		for i := range d {
			for j := range i {
				l[i*d+j] = (x[i*d+j] - kernel.Dot(l[i*d:][:j], l[j*d:][:j])) / l[j*d+j]
			}
			pivot := x[i*d+i] - kernel.Dot(l[i*d:][:i], l[i*d:][:i])
			if !(pivot > 0 && pivot <= math.MaxFloat64) {
				kernel.Scale(l, math.NaN(), l)
				if err == nil {
					err = fmt.Errorf("matrix %d is not positive definite", t+1)
				}
				break
			}
			l[i*d+i] = math.Sqrt(pivot)
			clear(l[i*d+i+1 : i*d+d])
		}
	}
	return err
}

// InvertLower sets dst to the inverses of the lower triangular l.
func InvertLower(dst, l Matrices) {
	dst.mustBeSquareLike(&l)
	d := l.Rows
	clear(dst.Data)
	for t := range l.N {
		w, x := dst.At(t), l.At(t)
		for i := range d {
			w[i*d+i] = 1
			for j := range i {
				kernel.Axpy(w[i*d:][:j+1], -x[i*d+j], w[j*d:][:j+1])
			}
			kernel.Scale(w[i*d:][:i+1], 1/x[i*d+i], w[i*d:][:i+1])
		}
	}
}
