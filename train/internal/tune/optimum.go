package tune

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train/internal/loop"
)

// findOptimum takes the problem's own optimum, which is exact, or else that of a long full-batch run.
func (c *contest) findOptimum(ctx context.Context) (exact bool, err error) {
	if c.problem.Optimum != nil {
		c.optimum = c.problem.Optimum()
		if num.Finite(c.optimum) {
			return true, nil
		}
	}

	key := fmt.Sprint(c.identity, "least loss")
	if t, ok := c.log.find(key, 1); ok {
		c.optimum = t.Loss[0]
		return false, nil
	}

	from := c.Start
	if c.problem.Start != nil {
		from = c.problem.Start()
	}
	if c.optimum, err = c.leastLoss(ctx, from); err != nil {
		return false, err
	}
	return false, c.log.add(key, trial{Loss: []float64{c.optimum}, Evaluations: []int{0}, Seconds: []float64{0}})
}

// lowerOptimum goes on from the best of the runs compared, if that has passed the optimum found before.
func (c *contest) lowerOptimum(ctx context.Context) error {
	const rounding = 1e-12 // of the optimum: a run that passes it by less has ended at the same point

	var best *entrant
	var seed uint64
	for _, e := range c.entrants {
		for k, t := range e.runs {
			if last := t.Loss[len(t.Loss)-1]; last < c.optimum-GapFloor-rounding*math.Abs(c.optimum) {
				best, seed = e, c.Seed+uint64(k)
			}
			c.optimum = min(c.optimum, slices.Min(t.Loss))
		}
	}
	if best == nil {
		return nil
	}

	// A trial keeps no point, so that run is made again.
	again := loop.Options{Optimizer: best.solver, Steps: c.Steps, Seed: seed, Start: c.Start, NoRemaining: true}
	r, err := loop.Minimize(ctx, best.chosen.problem, again)
	if err != nil {
		return err
	}

	least, err := c.leastLoss(ctx, r.Point)
	c.optimum = min(c.optimum, least)
	return err
}

// leastLoss returns the loss at which [model.Auto] ends on the full data. With large matrices and dear passes its
// Newton steps would take hours, and L-BFGS in each geometry stands in.
func (c *contest) leastLoss(ctx context.Context, from tasks.Point) (float64, error) {
	const largeDim, dearPass = 32, 100 // the latter in mini-batches
	const wassersteinSteps, affineSteps = 150, 30

	p := c.problem
	p.Draw = nil
	o := loop.Options{Start: from, NoRemaining: true}

	if p.Geometry == nil && p.Dim > largeDim && p.Samples > dearPass*p.Batch {
		o.Optimizer = model.RLBFGS{}
		o.Steps = wassersteinSteps
		r, err := loop.Minimize(ctx, p.BuresWasserstein(0), o)
		if err != nil {
			return 0, err
		}
		o.Start = r.Point
		o.Steps = affineSteps
	}

	r, err := loop.Minimize(ctx, p, o)
	return r.Loss, cmp.Or(ctx.Err(), err)
}
