package spd

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/pieces"
	"github.com/spdopt/spdopt/ops/batch"
)

// A pile is the valid matrices of a mean, less any null space. It holds all of a small stack, and a sample of a large one, which
// gives the start and the Hessian.
type pile struct {
	x, l    batch.Matrices // those held, and their factors
	weights []float64      // of those, which add up to 1

	all        Matrices  // if they are a sample
	allWeights []float64 // nil if they are equal
	singular   bool
}

func equalWeights(n, of int) []float64 { return slices.Repeat([]float64{1 / float64(of)}, n) }

func newPile(ctx context.Context, x Matrices, weights []float64, metric Metric, whole bool) (p pile, space Subspace, err error) {
	if p.weights = weights; !whole {
		if space, err = x.Reduce(ctx); err != nil && !metric.AllowsSingular() {
			return p, space, err
		}
		if p.singular = err != nil; space.Removed() > 0 {
			x, _ = x.Map(space.Basis.Cols, func(piece batch.Matrices, _ []int) (batch.Matrices, error) { return space.Project(ctx, piece) })
		}
		index := sampled(pieces.SampleLength(x.Len(), x.forms.Rows), x.Len(), weights)
		p.all, p.allWeights, p.weights, x = x, weights, nil, x.Select(index)
		defer func() { err = fault.Renumber(err, func(i int) int { return index[i] }) }()
	}
	if x, err = x.Whole(ctx); err != nil {
		return p, space, err
	}
	if p.x = x.forms; p.weights == nil {
		p.weights = equalWeights(x.Len(), x.Len())
	}
	if !whole {
		p.l, err = p.factors(ctx, p.x)
		return p, space, err
	}
	stacks := []batch.Matrices{p.x}
	l, space, err := factorsUnder(ctx, metric, stacks)
	p.x, p.l = stacks[0], l[0]
	return p, space, err
}

// sampled draws k of n indices, each as often as its weight calls for.
func sampled(k, n int, weights []float64) []int {
	if weights == nil {
		return spread(k, n)
	}
	const fine = 1 << 10
	ends, index := floats.CumSum(make([]float64, n), weights), spread(k, k*fine)
	for i, place := range index {
		at, _ := slices.BinarySearch(ends, (float64(place)+0.5)/float64(k*fine))
		index[i] = min(at, n-1)
	}
	return index
}

func (p pile) isSample() bool { return p.all.Len() > 0 }

// factors does not validate again what has passed.
func (p pile) factors(ctx context.Context, x batch.Matrices) (batch.Matrices, error) {
	if p.singular {
		return anyFactors(ctx, x)
	}
	l := like(x)
	return l, eachChunk(ctx, x, func(c *chunk) error {
		if batch.Symmetrize(c.a, c.of(x)); batch.Cholesky(c.of(l), c.a) != nil {
			return c.validate(x)
		}
		return nil
	})
}

// each passes over all the matrices, with their factors and weights.
func (p pile) each(ctx context.Context, f func(x, l batch.Matrices, weights []float64) error) error {
	if !p.isSample() {
		return f(p.x, p.l, p.weights)
	}
	return p.all.Pieces(ctx, func(from int, x batch.Matrices) error {
		l, err := p.factors(ctx, x)
		if err != nil {
			return err
		} else if p.allWeights == nil {
			return f(x, l, equalWeights(x.N, p.all.Len()))
		}
		return f(x, l, p.allWeights[from:][:x.N])
	})
}
