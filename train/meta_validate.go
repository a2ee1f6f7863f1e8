package train

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
)

const (
	validationMembers = 20  // the most of each family, which are shared between its runs
	validationWhole   = 100 // the most members of a family that is scored as a whole, by its gap
	validationRuns    = 2
	validationLooks   = 10  // at the full loss, in each run
	failedScore       = 710 // the logarithm of the largest float64
)

// validate scores the present weights on whole runs from I, and keeps them if they are the best so far.
func (m *metaRun) validate() error {
	o := &m.options
	if o.NoValidation || len(o.Validation) == 0 {
		return nil
	}
	optimizer, err := m.start.WithWeights(m.weights)
	if err != nil {
		return err
	}
	scores := make([]float64, len(o.Validation)*validationRuns)
	err = m.spread(len(scores), func(_ *worker, i int) (err error) {
		f, half := o.Validation[i/validationRuns], i%validationRuns
		seed := tasks.Key(o.Seed, validating, uint64(i))
		if f.Optimum != nil && f.Members <= validationWhole && f.Optimum() > f.Floor {
			scores[i], err = scoreGap(optimizer, f.Problem(), o.Horizon, seed)
			return err
		}
		from, to := part(half, validationRuns, min(f.Members, validationMembers))
		scores[i], err = scoreRun(optimizer, someOf(f, from, max(to, from+1)), o.Horizon, seed)
		return err
	})
	if err != nil {
		return err
	}
	m.share(scores, len(scores), func(int) int { return 1 })

	score := stat.Mean(scores, nil)
	if !slices.ContainsFunc(m.Validations, func(v Validation) bool { return v.Score <= score }) {
		m.best, m.BestStep = slices.Clone(m.weights), m.Step
	}
	m.Validations = append(m.Validations, Validation{m.Step, score})
	return nil
}

// scoreRun runs an optimizer on all of a family, and returns the mean log loss of its members.
func scoreRun(optimizer model.Optimizer, f tasks.Family, steps int, seed uint64) (float64, error) {
	members, losses := sequence(0, f.Members), make([]float64, f.Members)
	scores, err := lookAtRun(optimizer, f.Problem(), steps, seed, func(it *model.Iterate) (mean float64) {
		f.Full(losses, batch.Matrices{}, it.Point().Matrices, members)
		for _, loss := range losses {
			mean += math.Log(max(loss-f.Floor, 0)+graph.LossFloor) / float64(f.Members)
		}
		return mean
	})
	return stat.Mean(scores, nil), err
}

// scoreGap is scoreRun for a problem whose least loss is known and well above zero, where the logarithm of
// the loss hardly tells a precise end from a rough one. It scores the gap, half at the last step.
func scoreGap(optimizer model.Optimizer, p tasks.Problem, steps int, seed uint64) (float64, error) {
	optimum := p.Optimum()
	scores, err := lookAtRun(optimizer, p, steps, seed, func(it *model.Iterate) float64 { return math.Log(gap(it.Loss(), optimum)) })
	return (stat.Mean(scores, nil) + scores[len(scores)-1]) / 2, err
}

// lookAtRun scores a run at evenly spaced steps.
func lookAtRun(optimizer model.Optimizer, p tasks.Problem, steps int, seed uint64, score func(*model.Iterate) float64) ([]float64, error) {
	scores := slices.Repeat([]float64{failedScore}, validationLooks)
	r, err := newRun(p, optimizer, tasks.Point{}, seed)
	stop := model.StepLimit
	for look := 0; look < len(scores) && err == nil && stop != model.Diverged; look++ {
		if stop == model.StepLimit {
			// A validation is part of a meta-step, and is not cut short.
			stop, err = r.until(context.Background(), (look+1)*steps/len(scores), nil)
		}
		if v := score(r.it); stop != model.Diverged && v < failedScore {
			scores[look] = v
		}
	}
	return scores, err
}

// someOf is a range of a family's members, for runs on all of them at once.
func someOf(f tasks.Family, from, to int) tasks.Family {
	members := sequence(from, to)
	only := func(losses tasks.Losses) tasks.Losses {
		return func(loss []float64, grad, m batch.Matrices, _ []int) { losses(loss, grad, m, members) }
	}
	some := tasks.Family{Dim: f.Dim, Members: len(members), Samples: f.Samples, Batch: f.Batch, Floor: f.Floor, Full: only(f.Full)}
	if f.Draw != nil {
		some.Draw = func(key uint64) tasks.Losses { return only(f.Draw(key)) }
	}
	return some
}

func sequence(from, to int) []int {
	s := make([]int, to-from)
	for i := range s {
		s[i] = from + i
	}
	return s
}
