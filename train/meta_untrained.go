package train

import (
	"cmp"
	"context"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// Untrained returns an optimizer to meta-train on f. For [model.Paper] and [model.Frame] it fills in what
// the architecture leaves at zero: Dim from the family, and Rate and Scale from the best step size of a
// short run of RSGD, so that training does not depend on the scale of the loss. For a [model.Specialist] it
// estimates the whitener from the family's gradients.
func Untrained(ctx context.Context, a model.Architecture, f tasks.Family, seed uint64) (*model.Learned, error) {
	traits := a.Traits()
	if traits.Rule == nil || !traits.Cells {
		return model.NewLearned(a, seed)
	}
	if err := f.Validate(); err != nil {
		return nil, err
	}
	a.Dim = cmp.Or(a.Dim, f.Dim)
	if traits.Specialises() && a == (model.Architecture{Name: a.Name, Dim: f.Dim}) {
		whitening, err := whiteningOf(ctx, f, seed)
		if err != nil {
			return nil, err
		}
		return model.NewSpecialist(whitening)
	}
	if a.Rate == 0 || a.Scale == 0 {
		const members = 8
		best, err := Probe(ctx, posed(f, sequence(0, min(f.Members, members))), Options{Seed: seed})
		if err != nil {
			return nil, err
		}
		a.Rate, a.Scale = cmp.Or(a.Rate, best/4), cmp.Or(a.Scale, traits.Gain*best)
	}
	return model.NewLearned(a, seed)
}

// whiteningOf returns BB' for a B that makes the mean square of B'GB a multiple of I, over the gradients G of
// some members on some mini-batches, near their optima.
func whiteningOf(ctx context.Context, f tasks.Family, seed uint64) (batch.Matrices, error) {
	const members, gradients, rounds = 32, 64, 4
	some, d := sequence(0, min(f.Members, members)), f.Dim
	if f.Lifted { // its optimizer sees no Euclidean gradient
		return batch.Identity(1, d), nil
	}
	at := bestStart(f)
	g, err := goalOf(ctx, f, at, 50, seed)
	if err != nil {
		return batch.Matrices{}, err
	}
	if g != nil {
		at = g.point
	}
	at = gather(f, at, some)
	samples := make([]tasks.Point, (gradients+at.Matrices.N-1)/at.Matrices.N)
	for i := range samples {
		samples[i] = origin(f, len(some))
		lossesOf(f, new(tasks.Key(seed, observing, uint64(i))))(make([]float64, len(some)), samples[i], at, some)
	}
	b, x, mean, square, values := batch.Identity(1, d), batch.New(1, d, d), batch.New(1, d, d), batch.New(1, d, d), make([]float64, d)
	for range rounds {
		clear(mean.Data)
		for _, sample := range samples {
			for k := range sample.Matrices.N {
				batch.Congruence(x, sample.Matrices.Slice(k, k+1), b)
				if norm := floats.Norm(x.Data, 2); norm > 0 && finite(norm) {
					floats.Scale(1/norm, x.Data)
					batch.MulSym(square, x, x)
					floats.Add(mean.Data, square.Data)
				}
			}
		}
		if batch.SymEig(values, x, mean) != nil || values[d-1] <= 0 {
			break
		}
		for i, largest := 0, values[d-1]; i < d; i++ {
			values[i] = math.Pow(max(values[i]/largest, 1e-6), -0.25)
		}
		batch.Spectral(square, x, values)
		batch.Mul(x, b, square)
		copy(b.Data, x.Data)
	}
	batch.MulSym(mean, b, b.T())
	geometry.Lift(mean)
	return mean, ctx.Err()
}
