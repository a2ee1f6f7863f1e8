package spd

import (
	"context"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
)

// AllowsSingular reports whether the metric's distances and means take any semidefinite matrices. Under the others, a
// singular matrix is infinitely far from a definite one.
func (m Metric) AllowsSingular() bool { return m == BuresWasserstein || m == Euclidean }

// ProjectSemidefinite is [Subspace.Project] for matrices that may be singular.
func (s Subspace) ProjectSemidefinite(ctx context.Context, x batch.Matrices) (batch.Matrices, error) {
	y, err := s.Project(ctx, x)
	if err == nil {
		return y, nil
	}

	if _, err := anyFactors(ctx, x); err != nil || s.Removed() == 0 {
		return x, err
	}
	if err := checkSameSize(x, s.Basis); err != nil {
		return x, err
	}
	batch.Congruence(y, x, s.Basis)
	return y, nil
}

// anyFactors returns an L with X = LL' for each semidefinite matrix. It is Cholesky's where X is definite.
func anyFactors(ctx context.Context, x batch.Matrices) (batch.Matrices, error) {
	if err := checkShape(x); err != nil {
		return x, err
	}
	l, d := like(x), x.Rows
	return l, eachChunk(ctx, x, func(c *chunk) error {
		for i := c.lo; i < c.hi; i++ {
			a, factor := x.Slice(i, i+1), l.Slice(i, i+1)
			if err := checkEntries(a.Data, c.values[:d]); err != nil {
				return &fault.MatrixError{Index: i, Err: err}
			}
			if !definiteFactor(factor, a) && !singularFactor(factor, a) {
				return &fault.MatrixError{Index: i, Err: whyNotDefinite(x, i, d)}
			}
		}
		return nil
	})
}

// definiteFactor finds Cholesky's factor, and reports false unless a is definite beyond rounding.
func definiteFactor(l, a batch.Matrices) bool {
	batch.Symmetrize(l, a)
	lowerDiagonal(l.Data, a.Rows, noiseFloor(a.Data, a.Rows))
	if batch.Cholesky(l, l) != nil {
		return false
	}

	batch.Symmetrize(l, a)
	_ = batch.Cholesky(l, l) // which has just succeeded with less
	return true
}

// singularFactor reports false if a is not semidefinite. With deviations D and correlations V'ΛV, the factor is
//
//	L = D·V'·Λ^½·H + noise,
//
// for a random reflection H and noise at the level of rounding. Without those two, a product of such factors would have
// rows of zeros, and could not be aligned.
func singularFactor(l, a batch.Matrices) bool {
	d := a.Rows
	e, deviations, rank, err := scaledEigen(a.Data, d, true)
	if err != nil {
		return false
	}
	clear(e.values[:d-rank])

	random := rand.New(rand.NewPCG(1, 1))
	roots, mirror := make([]float64, d), make([]float64, d)
	for k, v := range e.values {
		roots[k] = math.Sqrt(v)
		mirror[k] = 1 + random.Float64()
	}
	floats.Scale(1/norm(mirror), mirror)
	noise := max(0x1p-54*floats.Max(deviations), 1e-150) / math.Sqrt(float64(d))

	copy(l.Data, e.vectors.T().Clone().Data)
	for i, deviation := range deviations {
		row := l.Data[i*d:][:d]
		floats.Mul(row, roots)
		floats.AddScaled(row, -2*floats.Dot(row, mirror), mirror)
		for j := range row {
			row[j] = deviation*row[j] + noise*(2*random.Float64()-1)
		}
	}
	return true
}
