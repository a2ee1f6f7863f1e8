package spd

import (
	"context"
	"errors"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
)

// A factored stack has valid matrices, and for each X an L with X = LL'. Working from factors halves the digits that
// ill-conditioning costs.
type factored struct{ x, l batch.Matrices }

func (f factored) slice(from, to int) factored {
	return factored{f.x.Slice(from, to), f.l.Slice(from, to)}
}

// factorsUnder is reducedFactors, but under a metric that allows it, matrices that are singular even then stay as
// they are.
func factorsUnder(ctx context.Context, metric Metric, stacks ...batch.Matrices) ([]factored, Subspace, error) {
	const large = 256 // the size from which it is not worth looking for a null space that can be done without
	if !metric.AllowsSingular() {
		return reducedFactors(ctx, stacks...)
	}
	if stacks[0].Rows < large {
		if reduced, space, err := reducedFactors(ctx, stacks...); err == nil {
			return reduced, space, nil
		}
	}
	whole, err := factorAll(ctx, anyFactors, stacks)
	return whole, Subspace{}, err
}

// reducedFactors returns some stacks with their Cholesky factors, less any null space that all share.
func reducedFactors(ctx context.Context, stacks ...batch.Matrices) ([]factored, Subspace, error) {
	whole, flaw := factorAll(ctx, factorize, stacks)
	if flaw == nil {
		return whole, Subspace{}, nil
	}

	stacks, space, err := reduceAfter(ctx, flaw, stacks...)
	if err != nil {
		return nil, space, err
	}
	reduced, err := factorAll(ctx, factorize, stacks)
	return reduced, space, err
}

type factorization func(context.Context, batch.Matrices) (batch.Matrices, error)

func factorAll(ctx context.Context, factor factorization, stacks []batch.Matrices) ([]factored, error) {
	all := make([]factored, len(stacks))
	for i, x := range stacks {
		l, err := factor(ctx, x)
		if err != nil {
			return nil, inStack(i, err)
		}
		all[i] = factored{x, l}
	}
	return all, nil
}

// factorize validates x and returns its Cholesky factors.
func factorize(ctx context.Context, x batch.Matrices) (batch.Matrices, error) {
	if err := checkShape(x); err != nil {
		return batch.Matrices{}, err
	}
	l := like(x)
	return l, eachChunk(ctx, x, func(c *chunk) error {
		if err := c.validate(x); err != nil {
			return err
		}

		// That has left the matrices in c.a, symmetric but with their diagonals lowered.
		for i := range c.a.N {
			to, from := c.a.At(i), x.At(c.lo+i)
			for j := 0; j < len(from); j += x.Rows + 1 {
				to[j] = from[j]
			}
		}
		return batch.Cholesky(c.of(l), c.a)
	})
}

// factorsOf validates single matrices and returns their Cholesky factors.
func factorsOf(matrices ...mat.Matrix) (batch.Matrices, error) {
	x, err := Stack(matrices...)
	if err != nil {
		return x, err
	}
	return factorize(context.Background(), x)
}

// A stackError tells which of several stacks an error is about, and adds nothing to its text.
type stackError struct {
	error
	stack int
}

func (e stackError) Unwrap() error { return e.error }

func inStack(stack int, err error) error {
	if err == nil {
		return nil
	}
	return stackError{err, stack}
}

// blames reports whether err is the fault of a matrix in that stack.
func blames(err error, stack int) bool {
	e, tagged := errors.AsType[stackError](err)
	return tagged && e.stack == stack && isMatrixError(err)
}
