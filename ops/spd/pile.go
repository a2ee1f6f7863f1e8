package spd

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/pieces"
	"github.com/spdopt/spdopt/ops/batch"
)

// A pile is the valid matrices of a mean, less any null space. It holds all of a small stack, and a sample of a large
// one, which gives the start and the Hessian.
type pile struct {
	factored           // those held
	weights  []float64 // of those, which add up to 1

	all        Matrices  // if they are a sample
	allWeights []float64 // nil if they are equal
	singular   bool
}

func equalWeights(n, of int) []float64 { return slices.Repeat([]float64{1 / float64(of)}, n) }

// wholePile holds all of x. Weights that are nil are equal.
func wholePile(ctx context.Context, x Matrices, weights []float64, metric Metric) (pile, Subspace, error) {
	x, err := x.Whole(ctx)
	if err != nil {
		return pile{}, Subspace{}, err
	}
	stacks, space, err := factorsUnder(ctx, metric, x.forms)
	if err != nil {
		return pile{}, space, err
	}

	if weights == nil {
		weights = equalWeights(x.Len(), x.Len())
	}
	return pile{factored: stacks[0], weights: weights}, space, nil
}

// sampledPile validates all of x, and holds a sample.
func sampledPile(ctx context.Context, x Matrices, weights []float64, metric Metric) (pile, Subspace, error) {
	space, err := x.Reduce(ctx)
	if err != nil && !metric.AllowsSingular() {
		return pile{}, space, err
	}
	p := pile{all: x, allWeights: weights, singular: err != nil}
	if space.Removed() > 0 {
		p.all, _ = x.Map(space.Basis.Cols, func(piece batch.Matrices, _ []int) (batch.Matrices, error) {
			return space.Project(ctx, piece)
		})
	}

	// The weights decide the draw, so within the sample they are equal.
	index := sampled(pieces.SampleLength(x.Len(), p.all.forms.Rows), x.Len(), weights)
	sample, err := p.all.Select(index).Whole(ctx)
	if err == nil {
		p.weights = equalWeights(len(index), len(index))
		p.factored, err = p.factor(ctx, sample.forms)
	}
	return p, space, renumbered(err, index)
}

// sampled draws k of n indices, each as often as its weight calls for.
func sampled(k, n int, weights []float64) []int {
	if weights == nil {
		return spread(k, n)
	}

	// Spread k points over a fine grid from 0 to 1, and find each among the running totals of the weights.
	const fine = 1 << 10
	totals := floats.CumSum(make([]float64, n), weights)
	index := spread(k, k*fine)
	for i, place := range index {
		at, _ := slices.BinarySearch(totals, (float64(place)+0.5)/float64(k*fine))
		index[i] = min(at, n-1)
	}
	return index
}

func (p pile) isSample() bool { return p.all.Len() > 0 }

// factor does not validate again what has passed.
func (p pile) factor(ctx context.Context, x batch.Matrices) (factored, error) {
	if p.singular {
		l, err := anyFactors(ctx, x)
		return factored{x, l}, err
	}

	l := like(x)
	return factored{x, l}, eachChunk(ctx, x, func(c *chunk) error {
		batch.Symmetrize(c.a, c.of(x))
		if batch.Cholesky(c.of(l), c.a) != nil {
			return c.validate(x) // for its message
		}
		return nil
	})
}

// each passes over all the matrices, with their factors and weights.
func (p pile) each(ctx context.Context, f func(piece factored, weights []float64) error) error {
	if !p.isSample() {
		return f(p.factored, p.weights)
	}
	return p.all.Pieces(ctx, func(from int, x batch.Matrices) error {
		piece, err := p.factor(ctx, x)
		if err != nil {
			return err
		}
		if p.allWeights == nil {
			return f(piece, equalWeights(x.N, p.all.Len()))
		}
		return f(piece, p.allWeights[from:][:x.N])
	})
}
