package train

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train/internal/loop"
)

// gapFloor is the least gap that counts: below it, differences are rounding.
const gapFloor = 1e-14

// A trial is one run of a comparison, with an entry in each list for each recorded step. A run that
// ended early keeps the figures of its last finite point.
type trial struct {
	Loss        []float64  `json:"loss"`
	Evaluations []int      `json:"gradient_evals"`
	Seconds     []float64  `json:"seconds"`
	Taken       int        `json:"steps"`
	Stop        model.Stop `json:"stop"`
}

// trials runs a solver on the first few seeds, or on one if it draws no mini-batches.
func (c *contest) trials(ctx context.Context, e *entrant, a *arena, solver model.Optimizer, seeds int, steps []int) ([]trial, error) {
	if c.problem.Draw == nil || fullBatch(solver) || solver == (model.Auto{}) && model.Affordable(c.problem) {
		seeds = 1
	}
	runs := make([]trial, seeds)
	return runs, work.Each(ctx, seeds, func(k int) (err error) {
		if runs[k], err = c.trial(ctx, a, solver, c.Seed+uint64(k), steps); err == nil {
			c.advance(e, 1)
		}
		return err
	})
}

func fullBatch(o model.Optimizer) bool {
	switch o.(type) {
	case model.RGD, model.RCG, model.RLBFGS, model.RTR:
		return true
	}
	return false
}

// trial returns a run from the log, or else makes it when a core is free.
func (c *contest) trial(ctx context.Context, a *arena, solver model.Optimizer, seed uint64, steps []int) (trial, error) {
	var key string // stays empty for a solver that its name and settings do not determine
	if t, ok := solver.(model.Tunable); ok {
		key = fmt.Sprint(a.identity, t.Name(), map[string]float64(t.Settings()), seed, steps)
	} else if fullBatch(solver) || solver == (model.Auto{}) {
		key = fmt.Sprint(a.identity, solver.Name(), solver, seed, steps)
	}
	if t, ok := c.log.find(key, len(steps)); ok {
		return t, nil
	}
	c.cores <- struct{}{}
	defer func() { <-c.cores }()
	if err := ctx.Err(); err != nil {
		return trial{}, err
	}
	t, err := c.record(ctx, a.problem, solver, seed, steps)
	if err != nil || key == "" {
		return t, err
	}
	return t, c.log.add(key, t)
}

func (c *contest) record(ctx context.Context, p tasks.Problem, solver model.Optimizer, seed uint64, steps []int) (trial, error) {
	r, err := loop.Start(p, solver, c.Start, seed)
	if err != nil {
		return trial{}, err
	}
	r.Budget = 10 * float64(max(c.Steps, 100)) * float64(p.Samples)
	t := trial{Stop: model.StepLimit}
	loss := math.MaxFloat64
	for _, step := range steps {
		if t.Stop == model.StepLimit {
			if t.Stop, err = r.Until(ctx, step, nil); cmp.Or(err, ctx.Err()) != nil {
				return trial{}, cmp.Or(err, ctx.Err())
			}
			if now := r.Iterate.Loss(); finite(now) {
				loss = now
			} else if step == steps[len(steps)-1] { // before that, the optimizer may yet back off
				t.Stop = model.Diverged
			}
		}
		t.Loss, t.Evaluations = append(t.Loss, loss), append(t.Evaluations, r.Iterate.Evaluations())
		t.Seconds = append(t.Seconds, r.Elapsed.Seconds())
	}
	t.Taken = r.Iterate.Steps()
	return t, nil
}

// identify describes a problem and a start by how they behave, which also serves for a user's function:
// by the losses over two steps. It moves it.
func identify(it *model.Iterate) string {
	p := it.Problem()
	id := fmt.Sprintf("%s %d %d %d %d %d %.10g", p.Name, p.Dim, p.Matrices, p.Vector, p.Samples, p.Batch, it.GradientNorm())
	step, err := model.RSGD{Rate: guessRate(model.RSGD{}, it) / 2}.Start(it)
	for ; err == nil && it.Steps() < 3; err = it.Advance(step) {
		id += fmt.Sprintf(" %.10g %.10g", p.Full(it.Point(), tasks.Point{}), floats.Sum(it.Point().Matrices.Data))
	}
	return id
}

func gap(loss, optimum float64) float64 { return min(max(loss-optimum, gapFloor), math.MaxFloat64) }

// meanLogGap is the mean of log10 of the gap over the steps from 1 to the last. Between recorded steps
// the logarithm is taken to be linear.
func meanLogGap(steps []int, loss []float64, optimum float64) float64 {
	var sum float64
	for i := 1; i < len(steps); i++ {
		n := float64(steps[i] - steps[i-1])
		sum += (n-1)/2*math.Log10(gap(loss[i-1], optimum)) + (n+1)/2*math.Log10(gap(loss[i], optimum))
	}
	return sum / float64(steps[len(steps)-1])
}

// median returns the median over runs of a figure of each.
func median(runs []trial, figure func(trial) float64) float64 {
	values := make([]float64, len(runs))
	for i, t := range runs {
		values[i] = figure(t)
	}
	slices.Sort(values)
	return values[(len(values)-1)/2]/2 + values[len(values)/2]/2
}
