package spd

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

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

// wassersteinMean aligns the factors with the mean's and averages them, again and again. This is the fixed
// point of Álvarez-Esteban et al., and gradient descent with unit steps.
func wassersteinMean(ctx context.Context, p pile, start batch.Matrices, o MeanOptions) (r MeanResult, err error) {
	d, order := start.Rows, byFallingVariance(p.x)
	var errX error
	p.l, errX = reordered(ctx, p.x, p.l, order)
	a, err := anyFactors(ctx, permuted(start, order))
	if err := cmp.Or(errX, err); err != nil {
		return MeanResult{}, err
	}
	least, sinceLeast := math.Inf(1), 0
	for ; ; r.Steps++ {
		step, variance := like(a), 0.0
		err := p.each(ctx, func(x, l batch.Matrices, weights []float64) (err error) {
			if p.isSample() {
				l, _ = reordered(ctx, x, l, order) // the only error is the context's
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
		if err != nil {
			return MeanResult{}, err
		}
		r.Residual = 0
		for j := range d { // row by row, so that a channel in small units counts too
			if start.Data[order[j]*(d+1)] > 0 {
				r.Residual = math.Hypot(r.Residual, norm(step.Data[j*d:(j+1)*d])/norm(a.Data[j*d:(j+1)*d]))
			}
		}
		if math.IsNaN(r.Residual) {
			return MeanResult{}, errTooFar
		}
		if sinceLeast++; r.Residual < least {
			least, sinceLeast = r.Residual, 0
		}
		r.Converged = r.Residual <= o.Tolerance || sinceLeast > 3 && r.Residual < roundingLimit
		if r.Converged || r.Steps == o.MaxSteps {
			r.Matrix, r.Variance = permuted(gram(a), argsort(order)).Sym(0), variance
			return r, nil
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

// reordered turns the factors l of x into those of its channels in another order. Cholesky's are found anew, to be triangular again.
func reordered(ctx context.Context, x, l batch.Matrices, order []int) (batch.Matrices, error) {
	out, d := permuted(x, order), x.Rows
	return out, eachChunk(ctx, x, func(c *chunk) error {
		for k := c.lo; k < c.hi; k++ {
			if m := out.Slice(k, k+1); d > 1 && l.At(k)[1] == 0 {
				if batch.Symmetrize(m, m); batch.Cholesky(m, m) == nil {
					continue
				}
			}
			for to, from := range order {
				copy(out.At(k)[to*d:][:d], l.At(k)[from*d:])
			}
		}
		return nil
	})
}

// argsort lists the places of the values from the least up. It inverts a permutation.
func argsort[T cmp.Ordered](values []T) []int {
	order := make([]int, len(values))
	for i := range order {
		order[i] = i
	}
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
