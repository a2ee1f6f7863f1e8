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
	key := fmt.Sprint(c.identity, "optimum", c.Steps)
	if t, ok := c.log.find(key, 1); ok {
		c.optimum = t.Loss[0]
		return false, nil
	}
	from := c.Start
	if c.problem.Start != nil { // from I, features in small units may never come into play
		from = c.problem.Start()
	}
	if c.problem.Draw != nil { // on correlated features, cheap steps get far closer than RLBFGS does alone
		if r, err := Minimize(ctx, c.problem, Options{Steps: 1000, Start: from}); err == nil {
			from = r.Point
		}
	}
	if c.optimum, err = c.descend(ctx, from); err != nil {
		return false, err
	}
	return false, c.log.add(key, trial{Loss: []float64{c.optimum}, Evaluations: []int{0}, Seconds: []float64{0}})
}

// lowerOptimum goes on from the best of the runs compared, if that has passed the optimum found before.
func (c *contest) lowerOptimum(ctx context.Context, runs [][]trial) error {
	var best Options
	for i, e := range c.entries {
		for k, t := range runs[i] {
			if last := t.Loss[len(t.Loss)-1]; last < c.optimum-gapFloor {
				best = Options{Optimizer: e.solver, Steps: c.Steps, Seed: c.Seed + uint64(k), Start: c.Start}
			}
			c.optimum = min(c.optimum, slices.Min(t.Loss))
		}
	}
	if best.Optimizer == nil {
		return nil
	}
	r, err := Minimize(ctx, c.problem, best)
	if err != nil {
		return err
	}
	least, err := c.descend(ctx, r.Point)
	c.optimum = min(c.optimum, least)
	return err
}

// descend returns the least loss of several rounds of RLBFGS. Where the optimum is singular, RLBFGS can
// send the wrong eigenvalues to zero, and their Riemannian gradient vanishes with them. So each round
// begins by moving the matrices towards their diagonals, less each time, which frees those eigenvalues.
func (c *contest) descend(ctx context.Context, from tasks.Point) (float64, error) {
	least := math.Inf(1)
	for _, share := range []float64{1e-1, 1e-2, 1e-3, 1e-4, 0} {
		r, err := Minimize(ctx, c.problem, Options{Optimizer: model.RLBFGS{}, Steps: max(100, c.Steps), Start: from})
		if err = cmp.Or(ctx.Err(), err); err != nil {
			if finite(least) && ctx.Err() == nil { // the loss is not defined at the moved matrices
				break
			}
			return least, err
		}
		settled := r.Stop == model.Converged && math.Abs(r.Loss-least) <= 1e-12*math.Abs(r.Loss)+gapFloor
		if least, from = min(least, r.Loss), r.Point; settled {
			break
		}
		d := from.Matrices.Rows
		for i := range from.Matrices.Data {
			if i%(d*d)%(d+1) != 0 {
				from.Matrices.Data[i] *= 1 - share
			}
		}
	}
	return least, nil
}
