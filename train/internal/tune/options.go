package tune

import (
	"cmp"
	"slices"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train/internal/loop"
)

const (
	defaultSteps, maxSteps = 100, 10_000_000
	defaultSeeds, maxSeeds = 5, 1000
)

// Options are the settings of [Compare]. They are described at train.CompareOptions.
type Options struct {
	Solvers   []model.Optimizer
	Measures  []Measure
	RateOnly  bool
	Steps     int
	EveryStep bool
	Seeds     int
	Seed      uint64
	Start     tasks.Point
	Trials    string
	Progress  func(done, total int)
}

// complete checks the options and fills in their defaults.
func (o *Options) complete(p tasks.Problem) (err error) {
	o.Steps = cmp.Or(o.Steps, defaultSteps)
	o.Seeds = cmp.Or(o.Seeds, defaultSeeds)
	if o.Steps < 1 || o.Steps > maxSteps || o.Seeds < 1 || o.Seeds > maxSeeds {
		return fault.Inputf("there are %d steps and %d seeds; choose from 1 to %d steps and from 1 to %d seeds",
			o.Steps, o.Seeds, maxSteps, maxSeeds)
	}

	o.Measures = slices.Clone(o.Measures)
	if len(o.Measures) == 0 {
		o.Measures = []Measure{{}}
	}
	for i, m := range o.Measures {
		if m.Step < 0 || m.Step > o.Steps {
			return fault.Inputf("measure %d is of step %d, but a run has the steps 1 to %d", i+1, m.Step, o.Steps)
		}
		o.Measures[i].Step = cmp.Or(m.Step, o.Steps)
	}

	if len(o.Solvers) == 0 {
		o.Solvers, err = o.allSolvers(p)
	}
	return err
}

// allSolvers returns those that have a name, less the learned ones that cannot run in p's geometry.
func (o *Options) allSolvers(p tasks.Problem) ([]model.Optimizer, error) {
	var solvers []model.Optimizer
	for _, name := range model.Names() {
		solver, err := model.New(name)
		if err != nil {
			return nil, err
		}
		if _, learned := solver.(*model.Learned); learned && p.Geometry != nil {
			if _, err := loop.Start(p, solver, o.Start, o.Seed); err != nil {
				continue
			}
		}
		solvers = append(solvers, solver)
	}
	return solvers, nil
}
