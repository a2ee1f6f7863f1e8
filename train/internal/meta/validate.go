package meta

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/unroll"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train/internal/loop"
)

// A Validation is train.Validation.
type Validation struct {
	Step  int     `json:"step"`
	Score float64 `json:"score"`
}

const (
	validationMembers = 20  // the most of each family, which are shared between its runs
	validationWhole   = 100 // the most members of a family that is scored as a whole, by its gap
	validationRuns    = 2
	validationLooks   = 10    // at the full loss, in each run
	failedScore       = 710   // the logarithm of the largest float64
	leastGap          = 1e-14 // below which a gap is rounding
)

// validate scores the present weights on whole runs, and keeps them if they are the best so far. It is always on the
// CPU.
func (m *run) validate() error {
	o := &m.options
	if o.NoValidation || len(m.validation) == 0 {
		return nil
	}
	if err := m.engine.download(false); err != nil {
		return err
	}

	score, err := m.scoreOf(m.weights)
	if err != nil {
		return err
	}

	luck := 0.0
	if o.Gap { // where the scores are alike, the later weights are better
		luck = 0.1
	}
	if !slices.ContainsFunc(m.Validations, func(v Validation) bool { return v.Score <= score-luck }) {
		m.best, m.BestStep = slices.Clone(m.weights), m.Step
	}
	m.Validations = append(m.Validations, Validation{m.Step, score})
	return nil
}

func (m *run) scoreOf(weights []float64) (float64, error) {
	o := &m.options
	optimizer, err := m.start.WithWeights(weights)
	if err == nil {
		optimizer, err = m.onFamilies(optimizer)
	}
	if err != nil {
		return 0, err
	}

	runs := validationRuns
	if o.Gap { // which varies much from run to run
		runs *= 2
	}

	scores := make([]float64, len(m.validation)*runs)
	err = m.cpu.spread(len(scores), func(_ *worker, i int) (err error) {
		f := m.validation[i/runs]
		v := viewing{optimizer, o.Horizon, tasks.Key(o.Seed, validating, uint64(i))}
		if !o.Gap && !o.FromStart && f.scoredWhole() {
			scores[i], err = v.scoreGap(f.Problem())
			return err
		}

		from, to := part(i%validationRuns, validationRuns, min(f.Members, validationMembers))
		looks, err := v.scoreRuns(f, num.Sequence(from, max(to, from+1)))
		scores[i] = stat.Mean(looks, nil)
		return err
	})
	if err != nil {
		return 0, err
	}

	m.shareEqually(scores, len(scores))
	return stat.Mean(scores, nil), nil
}

// onFamilies returns the optimizer as it steps the families' matrices, which may stand for Gaussians.
func (m *run) onFamilies(o *model.Learned) (*model.Learned, error) {
	if !m.families[0].Lifted {
		return o, nil
	}

	rule, _ := o.Rule()
	return model.Compose("lifted "+o.Name(), o.Architecture().Dim, unroll.InFrame(rule))
}

// scoredWhole is true where the least loss is known and well above the floor. The logarithm of the loss then hardly
// tells a precise end from a rough one.
func (f *family) scoredWhole() bool {
	return f.Separable() && f.Members <= validationWhole && f.Optimum != nil && f.Optimum() > f.Floor
}

// A viewing is one run of a validation.
type viewing struct {
	optimizer model.Optimizer
	steps     int
	seed      uint64
}

// scoreRuns runs on some members, and returns the mean logarithm of their scores at each look.
func (v viewing) scoreRuns(f *family, all []int) ([]float64, error) {
	means := make([]float64, validationLooks)
	for _, members := range cohorts(f.Family, all) {
		start := f.Origin(len(members))
		for i, k := range members {
			copyPoint(start.Share(i, len(members)), f.shareOf(f.start, k))
		}

		scores, err := v.look(
			f.Some(members),
			start,
			func(it *model.Iterate) float64 { return v.logScore(f, members, it) },
		)
		if err != nil {
			return means, err
		}
		floats.AddScaled(means, float64(len(members))/float64(len(all)), scores)
	}
	return means, nil
}

func (v viewing) logScore(f *family, members []int, it *model.Iterate) (mean float64) {
	var sample tasks.Sample
	if f.goal != nil { // a mini-batch tells the gap to a goal well enough
		sample = f.Sample(tasks.Key(v.seed, validating, uint64(it.Steps())))
	} else {
		sample = f.Full()
	}

	scores := make([]float64, len(members))
	f.score(sample, scores, tasks.Point{}, it.Answer(), members)
	for _, score := range scores {
		mean += math.Log(max(score, 0)+unroll.LossFloor) / float64(len(members))
	}
	return mean
}

// scoreGap scores the gap to the known optimum, half at the last step.
func (v viewing) scoreGap(p tasks.Problem) (float64, error) {
	optimum := p.Optimum()
	scores, err := v.look(
		p,
		tasks.Point{},
		func(it *model.Iterate) float64 { return math.Log(max(it.Loss()-optimum, leastGap)) },
	)
	return (stat.Mean(scores, nil) + scores[len(scores)-1]) / 2, err
}

// look scores a run at evenly spaced steps.
func (v viewing) look(p tasks.Problem, start tasks.Point, score func(*model.Iterate) float64) ([]float64, error) {
	scores := slices.Repeat([]float64{failedScore}, validationLooks)
	r, err := loop.Start(p, v.optimizer, start, v.seed)
	if err != nil {
		return scores, err
	}

	stop := model.StepLimit
	for i := range scores {
		if stop == model.StepLimit {
			// A validation is part of a meta-step, and is not cut short.
			stop, err = r.Until(context.Background(), (i+1)*v.steps/len(scores), nil)
		}
		if err != nil || stop == model.Diverged {
			break
		}
		if s := score(r.Iterate); s < failedScore {
			scores[i] = s
		}
	}
	return scores, err
}
