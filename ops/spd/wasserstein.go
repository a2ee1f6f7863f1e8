package spd

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
)

// align leaves in c.b each factor L of the chunk times the rotation Q that brings it nearest to the factor
// a. The Bures-Wasserstein distance is then |LQ - a|, which unlike the trace formula does not cancel.
func (c *chunk) align(factors, a batch.Matrices) {
	l := c.of(factors)
	batch.Mul(c.a, l.T(), a)
	spectrum(c.values, c.b, c.a, c.c, true)
	batch.Mul(c.c, c.b.T(), c.a)
	batch.Mul(c.b, l, c.c)
}

// wassersteinMean aligns the factors with the mean's and averages them, again and again. This is the fixed
// point of Álvarez-Esteban et al., and gradient descent with unit steps.
func wassersteinMean(ctx context.Context, l, a batch.Matrices, o MeanOptions) (MeanResult, error) {
	var r MeanResult
	d, cost := l.Rows, make([]float64, l.N)
	least, sinceLeast := math.Inf(1), 0
	for ; ; r.Steps++ {
		step, err := sumChunks(ctx, l, func(c *chunk, part batch.Matrices) {
			c.align(l, a)
			for i, w := range o.Weights[c.lo:c.hi] {
				gap := c.b.At(i)
				floats.Sub(gap, a.Data)
				floats.AddScaled(part.Data, w, gap)
				cost[c.lo+i] = w * floats.Dot(gap, gap)
			}
		})
		if err != nil {
			return MeanResult{}, err
		}
		r.Residual = 0
		for j := range d { // row by row, so that a channel in small units counts too
			r.Residual = math.Hypot(r.Residual, norm(step.Data[j*d:(j+1)*d])/norm(a.Data[j*d:(j+1)*d]))
		}
		if math.IsNaN(r.Residual) {
			return MeanResult{}, errTooFar
		}
		if sinceLeast++; r.Residual < least {
			least, sinceLeast = r.Residual, 0
		}
		r.Converged = r.Residual <= o.Tolerance || sinceLeast > 3 && r.Residual < roundingLimit
		if r.Converged || r.Steps == o.MaxSteps {
			r.Matrix, r.Variance = gram(a).Sym(0), floats.Sum(cost)
			return r, nil
		}
		floats.Add(a.Data, step.Data)
	}
}
