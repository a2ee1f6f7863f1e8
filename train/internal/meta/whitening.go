package meta

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// Whitening returns BB' for a B that makes the mean square of B'GB a multiple of I, over the gradients G of some
// members on some mini-batches, near their optima. It is the fixed point of B ← B·(mean of the squares)^-¼.
func Whitening(ctx context.Context, f tasks.Family, seed uint64) (batch.Matrices, error) {
	const rounds = 4
	const weakest = 1e-6 // a direction with no gradient counts as having this share of the strongest
	d := f.Dim
	b := batch.Identity(1, d)
	if f.Lifted { // its optimizer sees no Euclidean gradient
		return b, nil
	}

	gradients, err := gradientsNearOptima(ctx, f, seed)
	if err != nil {
		return b, err
	}

	values := make([]float64, d)
	vectors, change := batch.New(1, d, d), batch.New(1, d, d)
	for range rounds {
		if batch.SymEig(values, vectors, sumOfSquares(gradients, b)) != nil || values[d-1] <= 0 {
			break
		}

		largest := values[d-1]
		for i, v := range values {
			values[i] = math.Pow(max(v/largest, weakest), -0.25)
		}
		batch.Spectral(change, vectors, values)
		batch.Mul(b, b.Clone(), change)
	}

	whitening := batch.New(1, d, d)
	batch.MulSym(whitening, b, b.T())
	geometry.Lift(whitening)
	return whitening, ctx.Err()
}

func gradientsNearOptima(ctx context.Context, f tasks.Family, seed uint64) (gradients []batch.Matrices, err error) {
	const members, count, steps = 32, 64, 50
	at := bestStart(f)
	g, err := goalOf(ctx, f, steps, seed)
	if g != nil {
		at = g.point
	}

	some := num.Sequence(0, min(f.Members, members))
	at = gather(f, at, some)
	for i := uint64(0); err == nil && len(gradients) < count; i++ {
		grad := f.Origin(len(some))
		f.Sample(tasks.Key(seed, observing, i)).Losses(make([]float64, len(some)), grad, at, some)
		for k := range grad.Matrices.N {
			gradients = append(gradients, grad.Matrices.Slice(k, k+1))
		}
	}
	return gradients, err
}

// sumOfSquares is that of each B'GB at length 1.
func sumOfSquares(gradients []batch.Matrices, b batch.Matrices) batch.Matrices {
	sum, x := batch.New(1, b.Rows, b.Rows), b.Clone()
	square := b.Clone()

	for _, g := range gradients {
		batch.Congruence(x, g, b)
		if norm := floats.Norm(x.Data, 2); norm > 0 && num.Finite(norm) {
			floats.Scale(1/norm, x.Data)
			batch.MulSym(square, x, x)
			floats.Add(sum.Data, square.Data)
		}
	}
	return sum
}
