package kernel

import (
	"context"
	"math"

	"github.com/spdopt/spdopt/internal/work"
)

const (
	negligible = 0x1p-106 // the square of the unit roundoff
	tiny       = 0x1p-960 // a square that is lost beside entries near 1, yet far from underflow
)

// SymEig decomposes n symmetric d×d matrices, given by their lower triangles. Eigenvalues ascend, and
// row k of a matrix of vectors is eigenvector k. The vectors may be nil, or the same slice as a.
// A matrix that holds a NaN or an infinity gets NaN throughout.
func SymEig(values, vectors, a []float64, n, d int) {
	SymEigContext(context.Background(), values, vectors, a, n, d)
}

// SymEigContext is [SymEig], but gives up on large matrices once ctx ends, and leaves NaN for those.
func SymEigContext(ctx context.Context, values, vectors, a []float64, n, d int) {
	need(n*d, values)
	need(n*d*d, a)
	if vectors != nil {
		need(n*d*d, vectors)
	}
	if n*d == 0 {
		return
	}

	s := work.Borrow()
	defer s.Release()
	out := spectra{values, vectors, d}
	switch {
	case d <= jacobiLimit:
		jacobi(s, out, a, n)
	case d <= blockedLimit:
		tridiagonal(s, out, a, n)
	default:
		for i := range n {
			if !symEigLarge(ctx, out.from(i), a[i*d*d:]) {
				out.from(i).fail()
			}
		}
	}
}

// spectra is where the results go.
type spectra struct {
	values, vectors []float64
	d               int
}

func (s spectra) from(i int) spectra {
	s.values = s.values[i*s.d:]
	if s.vectors != nil {
		s.vectors = s.vectors[i*s.d*s.d:]
	}
	return s
}

// fail marks the first matrix as having no decomposition.
func (s spectra) fail() {
	fill(s.values[:s.d], math.NaN())
	if s.vectors != nil {
		fill(s.vectors[:s.d*s.d], math.NaN())
	}
}

func fill(x []float64, value float64) {
	for i := range x {
		x[i] = value
	}
}
