package train

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
)

// findOptimum takes the problem's own optimum, which is exact, or else that of a long full-batch run.
func (c *contest) findOptimum(ctx context.Context) (exact bool, err error) {
	if c.problem.Optimum != nil {
		if c.optimum = c.problem.Optimum(); finite(c.optimum) {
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
	if c.optimum, err = c.descend(ctx, from); err != nil {
		return false, err
	}
	return false, c.log.add(key, trial{Loss: []float64{c.optimum}, Evaluations: []int{0}, Seconds: []float64{0}})
}

// lowerOptimum goes on from the best of the runs compared, if that has passed the optimum found before.
func (c *contest) lowerOptimum(ctx context.Context) error {
	var best Options
	var p tasks.Problem
	for _, e := range c.entries {
		for k, t := range e.runs {
			if last := t.Loss[len(t.Loss)-1]; last < c.optimum-gapFloor-1e-12*math.Abs(c.optimum) {
				p, best = e.chosen.problem, Options{Optimizer: e.solver, Steps: c.Steps, Seed: c.Seed + uint64(k), Start: c.Start, NoRemaining: true}
			}
			c.optimum = min(c.optimum, slices.Min(t.Loss))
		}
	}
	if best.Optimizer == nil {
		return nil
	}
	r, err := Minimize(ctx, p, best)
	if err != nil {
		return err
	}
	least, err := c.descend(ctx, r.Point)
	c.optimum = min(c.optimum, least)
	return err
}

// descend returns the loss at which [model.Auto] ends on the full data. With large matrices and dear passes its
// Newton steps would take hours, and L-BFGS in each geometry stands in.
func (c *contest) descend(ctx context.Context, from tasks.Point) (float64, error) {
	p, o := c.problem, Options{Start: from, NoRemaining: true}
	if p.Draw = nil; p.Geometry == nil && p.Dim > 32 && p.Samples > 100*p.Batch {
		o.Optimizer, o.Steps = model.RLBFGS{}, 150
		r, err := Minimize(ctx, p.BuresWasserstein(0), o)
		if err != nil {
			return 0, err
		}
		o.Start, o.Steps = r.Point, 30
	}
	r, err := Minimize(ctx, p, o)
	return r.Loss, cmp.Or(ctx.Err(), err)
}
