package train

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train/internal/loop"
)

const (
	validationMembers = 20  // the most of each family, which are shared between its runs
	validationWhole   = 100 // the most members of a family that is scored as a whole, by its gap
	validationRuns    = 2
	validationLooks   = 10  // at the full loss, in each run
	failedScore       = 710 // the logarithm of the largest float64
)

// validate scores the present weights on whole runs, and keeps them if they are the best so far.
func (m *metaRun) validate() error {
	o := &m.options
	if o.NoValidation || len(m.validation) == 0 {
		return nil
	}
	optimizer, err := m.stepping().WithWeights(m.weights)
	if err != nil {
		return err
	}
	runs, luck := validationRuns, 0.0
	if o.Gap { // a gap varies much from run to run, and where the scores are alike the later weights are better
		runs, luck = 2*validationRuns, 0.1
	}
	scores := make([]float64, len(m.validation)*runs)
	err = m.spread(len(scores), func(_ *worker, i int) (err error) {
		c, seed := m.validation[i/runs], tasks.Key(o.Seed, validating, uint64(i))
		if !o.Gap && !o.FromStart && c.Problems == nil && c.Optimum != nil && c.Members <= validationWhole && c.Optimum() > c.Floor {
			scores[i], err = scoreGap(optimizer, c.Problem(), o.Horizon, seed)
			return err
		}
		from, to := part(i%validationRuns, validationRuns, min(c.Members, validationMembers))
		scores[i], err = c.scoreRuns(optimizer, sequence(from, max(to, from+1)), o.Horizon, seed)
		return err
	})
	if err != nil {
		return err
	}
	m.share(scores, len(scores), func(int) int { return 1 })

	score := stat.Mean(scores, nil)
	if !slices.ContainsFunc(m.Validations, func(v Validation) bool { return v.Score <= score-luck }) {
		m.best, m.BestStep = slices.Clone(m.weights), m.Step
	}
	m.Validations = append(m.Validations, Validation{m.Step, score})
	return nil
}

// scoreRuns runs an optimizer on some members, and returns the mean logarithm of their scores.
func (c *trainingFamily) scoreRuns(optimizer model.Optimizer, all []int, steps int, seed uint64) (total float64, err error) {
	for _, members := range cohorts(c.Family, all) {
		start, losses := origin(c.Family, len(members)), make([]float64, len(members))
		for i, k := range members {
			copyPoint(start.Share(i, len(members)), c.shareOf(c.start, k))
		}
		scores, err := lookAtRun(optimizer, posed(c.Family, members), start, steps, seed, func(it *model.Iterate) (mean float64) {
			var key *uint64 // a mini-batch tells the gap to a goal well enough
			if c.goal != nil {
				key = new(tasks.Key(seed, validating, uint64(it.Steps())))
			}
			c.score(lossesOf(c.Family, key))(losses, tasks.Point{}, it.Answer(), members)
			for _, loss := range losses {
				mean += math.Log(max(loss, 0)+graph.LossFloor) / float64(len(members))
			}
			return mean
		})
		if err != nil {
			return 0, err
		}
		total += stat.Mean(scores, nil) * float64(len(members)) / float64(len(all))
	}
	return total, nil
}

// scoreGap is scoreRuns for a problem whose least loss is known and well above zero, where the logarithm of
// the loss hardly tells a precise end from a rough one. It scores the gap, half at the last step.
func scoreGap(optimizer model.Optimizer, p tasks.Problem, steps int, seed uint64) (float64, error) {
	optimum := p.Optimum()
	scores, err := lookAtRun(optimizer, p, tasks.Point{}, steps, seed, func(it *model.Iterate) float64 { return math.Log(gap(it.Loss(), optimum)) })
	return (stat.Mean(scores, nil) + scores[len(scores)-1]) / 2, err
}

// lookAtRun scores a run at evenly spaced steps.
func lookAtRun(optimizer model.Optimizer, p tasks.Problem, start tasks.Point, steps int, seed uint64, score func(*model.Iterate) float64) ([]float64, error) {
	scores := slices.Repeat([]float64{failedScore}, validationLooks)
	r, err := loop.Start(p, optimizer, start, seed)
	stop := model.StepLimit
	for look := 0; look < len(scores) && err == nil && stop != model.Diverged; look++ {
		if stop == model.StepLimit {
			// A validation is part of a meta-step, and is not cut short.
			stop, err = r.Until(context.Background(), (look+1)*steps/len(scores), nil)
		}
		if v := score(r.Iterate); stop != model.Diverged && v < failedScore {
			scores[look] = v
		}
	}
	return scores, err
}
