package experiments

import (
	"cmp"
	"context"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
)

// NoiseFloor returns the gap of the exact fit to the mini-batches that a run with that seed sees in that many
// steps. It is about the least that their information allows.
func NoiseFloor(ctx context.Context, p tasks.Problem, optimum float64, steps int, seed uint64) (float64, error) {
	if optimum == 0 { // every mini-batch has the same optimum
		return 0, nil
	}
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
	return max(0, p.Full(r.Point, tasks.Point{})-optimum), nil
}
