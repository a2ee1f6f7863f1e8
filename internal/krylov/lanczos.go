package krylov

import (
	"cmp"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
)

// A Spectrum is what the Lanczos iteration knows of a symmetric matrix H: orthonormal directions that H does not
// couple.
type Spectrum struct {
	Directions batch.Matrices // in rows
	Values     []float64      // of H along each, ascending
	Shares     []float64      // of the right-hand side
}

// Lanczos solves Hx = b, where H may be singular or indefinite, until enough accepts x and its residual. It keeps every
// direction, so it finds small eigenvalues that conjugate gradients would lose. It reports false if times returns nil.
func Lanczos(times func(v []float64) []float64, b []float64, enough func(x, residual []float64) bool) (Spectrum, bool) {
	n, size := len(b), floats.Norm(b, 2)
	if size == 0 {
		return Spectrum{Directions: batch.New(1, 0, n)}, true
	}
	var basis, diagonal, beside []float64
	q, x, conjugate := floats.ScaleTo(make([]float64, n), 1/size, b), make([]float64, n), make([]float64, n)
	left, pivot, after := size, 1.0, 0.0
	for limit := min(n, 500, max(30, 1<<23/n)); ; beside = append(beside, after) { // the basis stays within 64 MB
		next := times(q)
		if next == nil {
			return Spectrum{}, false
		}
		basis, diagonal = append(basis, q...), append(diagonal, floats.Dot(q, next))
		pivot = cmp.Or(diagonal[len(beside)]-after*(after/pivot), 0x1p-52)
		floats.Scale(1/pivot, floats.AddScaledTo(conjugate, q, -after, conjugate))
		floats.AddScaled(x, left, conjugate)
		before := floats.Norm(next, 2)
		for range 2 { // once is not enough where much cancels
			for old := range slices.Chunk(basis, n) {
				batch.AddScaled(next, -batch.Dot(old, next), old)
			}
		}
		after = floats.Norm(next, 2)
		residual := floats.ScaleTo(make([]float64, n), -left/pivot, next)
		q, left = floats.ScaleTo(next, 1/after, next), -left*after/pivot
		if enough(x, residual) || len(diagonal) == limit || after <= 1e-14*before {
			return decouple(batch.Of(basis, 1, len(diagonal), n), diagonal, beside, size)
		}
	}
}

// decouple turns the Lanczos vectors into eigenvectors of their tridiagonal matrix.
func decouple(basis batch.Matrices, diagonal, beside []float64, size float64) (Spectrum, bool) {
	k := basis.Rows
	s, vectors := Spectrum{Directions: basis.Clone(), Values: diagonal}, batch.New(1, k, k)
	for i, x := range diagonal {
		if vectors.Data[i*k+i] = x; i > 0 {
			vectors.Data[i*k+i-1] = beside[i-1]
		}
	}
	if batch.SymEig(s.Values, vectors, vectors) != nil {
		return s, false
	}
	batch.Mul(s.Directions, vectors, basis)
	for i := range k {
		s.Shares = append(s.Shares, size*vectors.Data[i*k])
	}
	return s, true
}
