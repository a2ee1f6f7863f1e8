package meta

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
)

// A Gain is train.Gain.
type Gain struct {
	Early, Late float64
	Kept        bool

	rival   string
	horizon int
}

const (
	rivalRuns = 60 // about so many on each family, since one run's gap varies by a factor of two or more

	// Ratios of gaps that are more than that many runs' luck.
	clearlyAhead, clearlyBehind = 0.9, 1.1
)

func (g Gain) String() string {
	text := fmt.Sprintf("the trained optimizer's gap is %.2g of %s's at step %d, and %.2g at step %d",
		g.Early, g.rival, g.horizon/validationLooks, g.Late, g.horizon)
	if !g.Kept {
		return fmt.Sprintf("training has gained nothing, so the result is %s itself: %s", g.rival, text)
	}
	return text
}

// gainOf runs an optimizer and the rival on the same mini-batches, which are not those that chose the weights.
func (m *run) gainOf(trained *model.Learned) (*Gain, error) {
	ratios, err := m.looksAt(trained) // their logarithms
	if err != nil {
		return nil, err
	}
	rivals, err := m.looksAt(m.options.Rival)
	if err != nil {
		return nil, err
	}
	floats.Sub(ratios, rivals)

	g := &Gain{rival: m.options.Rival.Name(), horizon: m.options.Horizon}
	g.Early, g.Late = math.Exp(ratios[0]), math.Exp(ratios[len(ratios)-1])

	whole := (ratios[0] + stat.Mean(ratios[1:], nil)) / 2
	g.Kept = math.Exp(whole) < clearlyAhead && max(g.Early, g.Late) < clearlyBehind
	return g, nil
}

// looksAt returns an optimizer's mean score at each look of a validation.
func (m *run) looksAt(o *model.Learned) ([]float64, error) {
	o, err := m.onFamilies(o)
	if err != nil {
		return nil, err
	}

	var runs []*family
	for _, f := range m.validation {
		runs = append(runs, slices.Repeat([]*family{f}, rivalRuns/min(f.Members, validationMembers))...)
	}

	scores := make([]float64, len(runs)*validationLooks)
	err = m.cpu.spread(len(runs), func(_ *worker, i int) error {
		v := viewing{o, m.options.Horizon, tasks.Key(m.options.Seed, rivalling, uint64(i))}
		looks, err := v.scoreRuns(runs[i], num.Sequence(0, min(runs[i].Members, validationMembers)))
		copy(scores[i*validationLooks:], looks)
		return err
	})
	m.shareEqually(scores, len(runs))

	means := make([]float64, validationLooks)
	for looks := range slices.Chunk(scores, validationLooks) {
		floats.AddScaled(means, 1/float64(len(runs)), looks)
	}
	return means, err
}
