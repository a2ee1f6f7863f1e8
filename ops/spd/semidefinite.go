package spd

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
)

// AllowsSingular reports whether the metric's distances and means take any semidefinite matrices. Under the others, a singular
// matrix is infinitely far from a definite one.
func (m Metric) AllowsSingular() bool { return m == BuresWasserstein || m == Euclidean }

// ProjectSemidefinite is [Subspace.Project] for matrices that may be singular.
func (s Subspace) ProjectSemidefinite(ctx context.Context, x batch.Matrices) (batch.Matrices, error) {
	y, err := s.Project(ctx, x)
	if err == nil {
		return y, nil
	}
	if _, err = anyFactors(ctx, x); err != nil || s.Removed() == 0 {
		return x, err
	}
	if err := checkSameSize(x, s.Basis); err != nil {
		return x, err
	}
	batch.Congruence(y, x, s.Basis)
	return y, nil
}

// factorsUnder is reducedFactors, but under a metric that allows it, matrices that are singular even then stay as they are.
func factorsUnder(ctx context.Context, metric Metric, stacks []batch.Matrices) (l []batch.Matrices, s Subspace, err error) {
	const large = 256 // from which it is not worth looking for a null space
	if l = make([]batch.Matrices, len(stacks)); !metric.AllowsSingular() || stacks[0].Rows < large {
		if l, s, err = reducedFactors(ctx, stacks); err == nil || !metric.AllowsSingular() {
			return l, s, err
		}
	}
	for i, x := range stacks {
		if l[i], err = anyFactors(ctx, x); err != nil {
			return l, Subspace{}, inStack(i, err)
		}
	}
	return l, Subspace{}, err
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
			batch.Symmetrize(factor, a)
			if lowerDiagonal(factor.Data, d, noiseFloor(a.Data, d)); batch.Cholesky(factor, factor) == nil {
				batch.Symmetrize(factor, a)
				_ = batch.Cholesky(factor, factor) // which has just succeeded with less
			} else if !singularFactor(factor, a) {
				return &fault.MatrixError{Index: i, Err: whyNotDefinite(x, i, d)}
			}
		}
		return nil
	})
}

// singularFactor finds the factor from the eigensystem of the correlations, and reports false if a is not semidefinite. It mixes
// the columns and adds noise at the level of rounding, so that a product of such factors has no row of zeros and can be aligned.
func singularFactor(l, a batch.Matrices) bool {
	e, deviations, rank, err := scaledEigen(a.Data, a.Rows, true)
	if err != nil {
		return false
	}
	d, random := a.Rows, rand.New(rand.NewPCG(1, 1))
	clear(e.values[:d-rank])
	mirror, noise := make([]float64, d), max(0x1p-54*floats.Max(deviations), 1e-150)/math.Sqrt(float64(d))
	for k, v := range e.values {
		e.values[k], mirror[k] = math.Sqrt(v), 1+random.Float64()
	}
	floats.Scale(1/norm(mirror), mirror)
	copy(l.Data, e.vectors.T().Clone().Data)
	for i, row := range slices.Collect(slices.Chunk(l.Data, d)) {
		floats.Mul(row, e.values)
		floats.AddScaled(row, -2*floats.Dot(row, mirror), mirror)
		for j := range row {
			row[j] = deviations[i]*row[j] + noise*(2*random.Float64()-1)
		}
	}
	return true
}
