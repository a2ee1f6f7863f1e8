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
	validationMembers = 20 // the most of each family, which are shared between its runs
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
		from, to := part(half, validationRuns, min(f.Members, validationMembers))
		scores[i], err = scoreRun(optimizer, someOf(f, from, max(to, from+1)), o.Horizon, tasks.Key(o.Seed, validating, uint64(i)))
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

// scoreRun runs an optimizer on all of a family, and returns the mean log loss at evenly spaced steps.
func scoreRun(optimizer model.Optimizer, f tasks.Family, steps int, seed uint64) (float64, error) {
	r, err := newRun(f.Problem(), optimizer, tasks.Point{}, seed)
	if err != nil {
		return 0, err
	}
	var logs []float64
	members, loss, stop := sequence(0, f.Members), make([]float64, f.Members), model.StepLimit
	for look := 1; look <= validationLooks; look++ {
		if stop == model.StepLimit {
			// A validation is part of a meta-step, and is not cut short.
			if stop, err = r.until(context.Background(), look*steps/validationLooks, nil); err != nil {
				return 0, err
			}
			f.Full(loss, batch.Matrices{}, r.it.Point().Matrices, members)
		}
		for _, v := range loss {
			if v = math.Log(max(v-f.Floor, 0) + graph.LossFloor); stop == model.Diverged || !(v < failedScore) {
				v = failedScore
			}
			logs = append(logs, v)
		}
	}
	return stat.Mean(logs, nil), nil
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
