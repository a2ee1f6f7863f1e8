package tune

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/train/internal/loop"
)

// The passes over the data that a trial may take: so many for each of its steps, and so many at least. One step of
// Newton's method can take hundreds, and without a limit such a solver would hold up the whole comparison.
const passesPerStep, leastPasses = 10, 1000

// A trial is one run of a comparison, with an entry in each list for each recorded step. A run that
// ended early keeps the figures of its last finite point.
type trial struct {
	Loss        []float64  `json:"loss"`
	Evaluations []int      `json:"gradient_evals"`
	Seconds     []float64  `json:"seconds"`
	Taken       int        `json:"steps"`
	Stop        model.Stop `json:"stop"`
}

// trials runs one of an entrant's candidates on the first few seeds, or on one if it draws no mini-batches.
func (c *contest) trials(ctx context.Context, e *entrant, who candidate, seeds int, steps []int) ([]trial, error) {
	if c.problem.Draw == nil || fullBatch(who.solver) || who.solver == (model.Auto{}) && model.Affordable(c.problem) {
		seeds = 1
	}

	runs := make([]trial, seeds)
	err := work.Each(ctx, seeds, func(k int) (err error) {
		if runs[k], err = c.trial(ctx, who, c.Seed+uint64(k), steps); err != nil {
			return err
		}
		c.advance(e, 1)
		return nil
	})
	return runs, err
}

func fullBatch(o model.Optimizer) bool {
	switch o.(type) {
	case model.RGD, model.RCG, model.RLBFGS, model.RTR:
		return true
	}
	return false
}

// trial returns a run from the log, or else makes it when a core is free.
func (c *contest) trial(ctx context.Context, who candidate, seed uint64, steps []int) (trial, error) {
	key := who.key(seed, steps)
	if t, ok := c.log.find(key, len(steps)); ok {
		return t, nil
	}

	c.cores <- struct{}{}
	defer func() { <-c.cores }()
	if err := ctx.Err(); err != nil {
		return trial{}, err
	}

	t, err := c.record(ctx, who, seed, steps)
	if err != nil || key == "" {
		return t, err
	}
	return t, c.log.add(key, t)
}

// key names a trial in the log. It is empty for a solver that its name and settings do not determine.
func (who candidate) key(seed uint64, steps []int) string {
	if t, ok := who.solver.(model.Tunable); ok {
		return fmt.Sprint(who.arena.identity, t.Name(), map[string]float64(t.Settings()), seed, steps)
	}
	if fullBatch(who.solver) || who.solver == (model.Auto{}) {
		return fmt.Sprint(who.arena.identity, who.solver.Name(), who.solver, seed, steps)
	}
	return ""
}

// record makes a run, and takes its figures at those steps.
func (c *contest) record(ctx context.Context, who candidate, seed uint64, steps []int) (trial, error) {
	p := who.arena.problem
	run, err := loop.Start(p, who.solver, c.Start, seed)
	if err != nil {
		return trial{}, err
	}
	run.Budget = float64(max(passesPerStep*c.Steps, leastPasses)) * float64(p.Samples)

	t := trial{Stop: model.StepLimit}
	lastFinite := math.MaxFloat64
	for i, step := range steps {
		if t.Stop == model.StepLimit {
			t.Stop, err = run.Until(ctx, step, nil)
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return trial{}, err
			}

			if loss := run.Iterate.Loss(); num.Finite(loss) {
				lastFinite = loss
			} else if i == len(steps)-1 { // before that, the optimizer may yet back off
				t.Stop = model.Diverged
			}
		}
		t.Loss = append(t.Loss, lastFinite)
		t.Evaluations = append(t.Evaluations, run.Iterate.Evaluations())
		t.Seconds = append(t.Seconds, run.Elapsed.Seconds())
	}

	t.Taken = run.Iterate.Steps()
	return t, nil
}
