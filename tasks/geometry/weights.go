package geometry

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
)

// weights are the shares of a stack's matrices in the metric, or nil for 1 each. Their methods take the
// number of entries of one matrix in a tangent vector. Entries after the last matrix have the weight 1.
type weights []float64

func (w weights) check(matrices int) error {
	if len(w) != 0 && len(w) != matrices {
		return fault.Inputf("there are %d weights for %d matrices; give one for each, or none", len(w), matrices)
	}
	for k, weight := range w {
		if !(weight > 0) || math.IsInf(weight, 0) {
			return fault.Inputf("weight %d is %g; weights must be positive and finite", k+1, weight)
		}
	}
	return nil
}

func (w weights) inner(u, v []float64, size int) float64 {
	sum := floats.Dot(u[len(w)*size:], v[len(w)*size:])
	for k, weight := range w {
		sum += weight * floats.Dot(u[k*size:][:size], v[k*size:][:size])
	}
	return sum
}

func (w weights) norm(v []float64, size int) float64 {
	norm := floats.Norm(v[len(w)*size:], 2)
	for k, weight := range w {
		norm = math.Hypot(norm, math.Sqrt(weight)*floats.Norm(v[k*size:][:size], 2))
	}
	return norm
}

// divide turns the Euclidean gradient of the weighted sum into the symmetric one of each matrix's own loss.
func (w weights) divide(gradient batch.Matrices) {
	batch.Symmetrize(gradient, gradient)
	for k, weight := range w {
		floats.Scale(1/weight, gradient.At(k))
	}
}
