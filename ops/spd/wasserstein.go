package spd

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/batch"
)

// align leaves in c.b each factor L of the chunk times the rotation Q that brings it nearest to the factor
// a. The Bures-Wasserstein distance is then |LQ - a|, which unlike the trace formula does not cancel.
func (c *chunk) align(factors, a batch.Matrices) {
	l := c.of(factors)
	batch.Mul(c.a, l.T(), a)
	spectrum(c.ctx, c.values, c.b, c.a, c.c, true)
	batch.Mul(c.c, c.b.T(), c.a)
	batch.Mul(c.b, l, c.c)
}

// wassersteinMean aligns the factors with the mean's and averages them, again and again:
//
//	A ← Σ w_i·L_i·Q_i,  for the mean AA', where the rotation Q_i brings L_i nearest to A.
//
// This is the fixed point of Álvarez-Esteban, del Barrio, Cuesta-Albertos and Matrán (2016), and gradient descent with
// unit steps.
func wassersteinMean(ctx context.Context, p pile, start batch.Matrices, o MeanOptions) (MeanResult, error) {
	const patience = 3 // steps without a lower residual, after which only rounding is left
	order := byFallingVariance(p.x)
	start = permuted(start, order)
	l, errFactors := p.reordered(ctx, order)
	a, err := anyFactors(ctx, start)
	if err = cmp.Or(errFactors, err); err != nil {
		return MeanResult{}, err
	}
	p.l = l

	least, leastAt := math.Inf(1), 0
	for steps := 0; ; steps++ {
		step, variance, err := wassersteinStep(ctx, p, a, order)
		if err != nil {
			return MeanResult{}, err
		}
		residual := relativeRows(step, a, start)
		if math.IsNaN(residual) {
			return MeanResult{}, errTooFar
		}
		if residual < least {
			least, leastAt = residual, steps
		}

		converged := residual <= o.Tolerance || steps > leastAt+patience && residual < roundingLimit
		if converged || steps == o.MaxSteps {
			mean := permuted(gram(a), argsort(order)).Sym(0)
			return MeanResult{
				Matrix: mean, Variance: variance, Steps: steps, Residual: residual, Converged: converged,
			}, nil
		}
		floats.Add(a.Data, step.Data)
	}
}

// byFallingVariance orders the channels so that products of Cholesky factors are graded, from large to
// small, which keeps a channel in small units from being rounded away.
func byFallingVariance(x batch.Matrices) []int {
	size := make([]float64, x.Rows)
	for i := range x.N {
		for j := range size {
			size[j] = min(size[j], -x.At(i)[j*x.Rows+j])
		}
	}
	return argsort(size)
}

// wassersteinStep returns Σ w·(LQ − A) and Σ w·|LQ − A|². The factors that the pile holds are in that order already.
func wassersteinStep(
	ctx context.Context, p pile, a batch.Matrices, order []int,
) (step batch.Matrices, variance float64, err error) {
	step = like(a)
	err = p.each(ctx, func(piece factored, weights []float64) error {
		l := piece.l
		if p.isSample() {
			l, _ = piece.reordered(ctx, order) // the only error is the context's, which the sum reports
		}

		cost := make([]float64, l.N)
		sum, err := sumChunks(ctx, l, func(c *chunk, part batch.Matrices) {
			c.align(l, a)
			for i, w := range weights[c.lo:c.hi] {
				gap := c.b.At(i)
				floats.Sub(gap, a.Data)
				floats.AddScaled(part.Data, w, gap)
				cost[c.lo+i] = w * floats.Dot(gap, gap)
			}
		})
		floats.Add(step.Data, sum.Data)
		variance += floats.Sum(cost)
		return err
	})
	return step, variance, err
}

// relativeRows measures a step beside the factor row by row, so that a channel in small units counts too. A channel
// with no variance at the start does not count.
func relativeRows(step, a, start batch.Matrices) (size float64) {
	d := a.Rows
	for j := range d {
		if start.Data[j*d+j] > 0 {
			size = math.Hypot(size, norm(step.Data[j*d:][:d])/norm(a.Data[j*d:][:d]))
		}
	}
	return size
}

// reordered returns the factors of the matrices with their channels in another order. Cholesky's are found anew, to be
// triangular again; any other only has its rows moved.
func (f factored) reordered(ctx context.Context, order []int) (batch.Matrices, error) {
	out, d := permuted(f.x, order), f.x.Rows
	return out, eachChunk(ctx, f.x, func(c *chunk) error {
		for k := c.lo; k < c.hi; k++ {
			m, old := out.Slice(k, k+1), f.l.At(k)
			if triangular := d > 1 && old[1] == 0; triangular {
				batch.Symmetrize(m, m)
				if batch.Cholesky(m, m) == nil {
					continue
				}
			}

			for to, from := range order {
				copy(m.Data[to*d:][:d], old[from*d:])
			}
		}
		return nil
	})
}

// argsort lists the places of the values from the least up. It inverts a permutation.
func argsort[T cmp.Ordered](values []T) []int {
	order := num.Sequence(0, len(values))
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(values[i], values[j]) })
	return order
}

// permuted returns the matrices with their channels in the given order.
func permuted(x batch.Matrices, order []int) batch.Matrices {
	out, d := like(x), x.Rows
	for k := range x.N {
		to, from := out.At(k), x.At(k)
		for i, p := range order {
			for j, q := range order {
				to[i*d+j] = from[p*d+q]
			}
		}
	}
	return out
}
