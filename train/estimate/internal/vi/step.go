package vi

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

// A step moves a Gaussian so that, in its coordinates, each draw z goes to a + exp(B)·z for a symmetric B. It holds
// the d rows of √2·B and then a, so that its squared length is the Fisher metric, which is twice the divergence moved.
type step []float64

// size is the length of the longest row, which is about the most that any one mean or spread is moved.
func (v step) size(d int) (longest float64) {
	for row := range slices.Chunk(v, d) {
		longest = max(longest, floats.Norm(row, 2))
	}
	return longest
}

// moved returns q after a step. It is not finite if the step is not.
func (q Gaussian) moved(v step) Gaussian {
	d := len(q.Mean)
	twiceB, root := batch.New(1, d, d), batch.New(1, d, d)
	floats.ScaleTo(twiceB.Data, math.Sqrt2, v[:d*d])
	batch.Expm(root, twiceB)
	_ = batch.Cholesky(root, root) // a failure leaves NaN, which has no bound
	return q.then(Gaussian{v[d*d:], root})
}

// lift returns the rows (z/√2, 1), whose product with a step is how far that moves each draw, to first order.
func lift(z []float64, d int) batch.Matrices {
	lifted := batch.New(1, len(z)/d, d+1)
	for i := range lifted.Rows {
		row := dense.Row(lifted, i)
		floats.ScaleTo(row[:d], 1/math.Sqrt2, z[i*d:][:d])
		row[d] = 1
	}
	return lifted
}

// pull returns the gradient of Σ fᵢ'·(the move of draw i) with respect to a step, for a force fᵢ on each draw.
func pull(lifted, forces batch.Matrices) step {
	d := forces.Cols
	sum := dense.Product(lifted.T(), forces, batch.Mul)
	square := dense.Range(sum, 0, d)
	batch.Symmetrize(square, square)
	return sum.Data
}
