package spd

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
)

// mostLeak is the variance in a null direction, as a share of that of its channels, that rounding can account for.
// With less, the training matrices of a text file would draw the warning themselves.
const mostLeak = 10 * textRounding

// Leak warns if one of the matrices has variance in the null space, which [Subspace.Project] leaves out. It counts
// them from the index first. The test ignores units: along each null vector n, it sets n'Xn beside Σ n_j²·X_jj.
func (s Subspace) Leak(x batch.Matrices, first int) []fault.Note {
	const dust = 1e-28 // the square of the rounding in a null vector, which is all that shows beside a dead channel
	if s.Removed() == 0 {
		return nil
	}
	null, d := s.nullVectors(), x.Rows
	images := batch.New(1, null.Rows, d)

	for i := range x.N {
		batch.Mul(images, null, x.Slice(i, i+1))
		for k := range null.Rows {
			n, usual := null.Data[k*d:][:d], 0.0
			for j, v := range n {
				usual += (v*v + dust) * x.At(i)[j*d+j]
			}
			if floats.Dot(n, images.Data[k*d:][:d]) > mostLeak*usual {
				note := fault.Notef(fault.Warning, "matrix %d has variance in the null space "+
					"of the training matrices, and the result leaves that part out", first+i+1)
				return []fault.Note{note.Try("give all the data the same reference and preprocessing", "", "")}
			}
		}
	}
	return nil
}

// nullVectors returns orthonormal rows that span what the basis Q leaves out: the pivoted Cholesky factor of I − QQ'.
// Channels that have no part in each other's null vectors stay apart, so that strong ones do not hide weak ones.
func (s Subspace) nullVectors() batch.Matrices {
	d := s.Basis.Rows
	spanned := s.Lift(batch.Identity(1, s.Basis.Cols)).Data
	left := make([]float64, d) // the diagonal of I − QQ', less the vectors so far
	for j := range left {
		left[j] = 1 - spanned[j*d+j]
	}

	var vectors []float64
	for range s.Removed() {
		pivot := floats.MaxIdx(left)
		n := floats.ScaleTo(make([]float64, d), -1, spanned[pivot*d:][:d])
		n[pivot]++
		for earlier := range slices.Chunk(vectors, d) {
			floats.AddScaled(n, -earlier[pivot], earlier)
		}
		floats.Scale(1/math.Sqrt(n[pivot]), n)

		for j, v := range n {
			left[j] -= v * v
		}
		vectors = append(vectors, n...)
	}
	return batch.Of(vectors, 1, s.Removed(), d)
}
