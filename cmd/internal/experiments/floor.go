package experiments

import (
	"cmp"
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
)

// NoiseFloor returns the gap of the exact fit to the mini-batches that a run sees in that many steps, which is about
// the least that their information allows. It is the median of five seeds from the one given; above size 32, where it
// varies little, it is that of the first.
func NoiseFloor(ctx context.Context, p tasks.Problem, optimum float64, steps int, seed uint64) (float64, error) {
	if optimum == 0 { // every mini-batch has the same optimum
		return 0, nil
	}

	gaps := make([]float64, 5)
	if p.Dim > 32 {
		gaps = gaps[:1]
	}
	err := work.Each(ctx, len(gaps), func(k int) error {
		loss, err := lossOfExactFit(ctx, p, steps, seed+uint64(k))
		gaps[k] = max(0, loss-optimum)
		return err
	})
	slices.Sort(gaps)
	return gaps[len(gaps)/2], err
}

func lossOfExactFit(ctx context.Context, p tasks.Problem, steps int, seed uint64) (float64, error) {
	batches := make([]tasks.Loss, steps)
	for t := range batches {
		batches[t] = p.Draw(tasks.Key(seed, uint64(t)))
	}

	fit := p
	fit.Draw, fit.Full = nil, func(x, grad tasks.Point) (loss float64) {
		part := grad.Clone()
		clear(grad.Matrices.Data)
		for _, f := range batches {
			loss += f(x, part) / float64(steps)
			floats.AddScaled(grad.Matrices.Data, 1/float64(steps), part.Matrices.Data)
		}
		return loss
	}

	o := train.Options{Optimizer: model.RLBFGS{}, Steps: 100, NoRemaining: true}
	if p.Start != nil {
		o.Start = p.Start()
	}
	if p.Name == "similarity" {
		fit = fit.BuresWasserstein(0)
	}

	r, err := train.Minimize(ctx, fit, o)
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return 0, err
	}
	return p.Full(r.Point, tasks.Point{}), nil
}
