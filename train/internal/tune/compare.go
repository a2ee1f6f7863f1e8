// Package tune finds the settings of the classical solvers. [Probe] gives one a step size from a few short runs, and
// [Compare] searches all of their settings, to set them beside other solvers on equal terms.
package tune

import (
	"context"
	"errors"
	"runtime"
	"sync"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train/internal/loop"
)

// A Result is what [Compare] finds. Its fields are described at train.Comparison.
type Result struct {
	Optimum  float64
	Exact    bool
	Seeds    int
	Measures []Measure
	Curves   []Curve
}

// A contest is a comparison in progress.
type contest struct {
	Options
	*arena // the problem as it was given

	entrants []*entrant
	optimum  float64
	log      *trialLog
	cores    chan struct{} // has a place for each trial that may run at once
	progress sync.Mutex
}

// An entrant is one line of the result.
type entrant struct {
	solver  model.Optimizer
	tuned   bool
	measure Measure
	arenas  []*arena // to choose among

	done, expected int // trials, for Progress

	chosen *arena
	runs   []trial // of the solver in the chosen arena
}

// A candidate is a solver in a geometry.
type candidate struct {
	arena  *arena
	solver model.Optimizer
}

// Compare finds the optimum of a valid problem, tunes the baselines, and runs every solver on the same mini-batches.
func Compare(ctx context.Context, p tasks.Problem, o Options) (Result, error) {
	c, err := newContest(p, o)
	if err != nil {
		return Result{}, err
	}
	if c.log, err = openTrials(o.Trials); err != nil {
		return Result{}, err
	}

	result, err := c.run(ctx)
	return result, errors.Join(err, c.log.close())
}

func newContest(p tasks.Problem, o Options) (*contest, error) {
	if err := o.complete(p); err != nil {
		return nil, err
	}
	arenas, err := arenasOf(withKeptBatches(p), o)
	if err != nil {
		return nil, err
	}

	c := &contest{Options: o, arena: arenas[0], cores: make(chan struct{}, runtime.GOMAXPROCS(0))}
	for i, solver := range o.Solvers {
		if solver == nil {
			return nil, fault.Inputf("solver %d is nil", i+1)
		}
		c.entrants = append(c.entrants, o.entrantsOf(solver, arenas)...)

		// Weights of another size, or bad settings, are refused before the work.
		if baseline, ok := lacksRate(solver); ok {
			solver = setRate(baseline, 1)
		}
		if _, err := loop.Start(p, solver, o.Start, o.Seed); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// entrantsOf returns an entrant for each measure if the solver is to be tuned, and otherwise one.
func (o Options) entrantsOf(solver model.Optimizer, arenas []*arena) []*entrant {
	baseline, tuned := lacksRate(solver)
	if !tuned {
		if !fullBatch(solver) {
			arenas = arenas[:1]
		}
		return []*entrant{{solver: solver, measure: o.Measures[0], arenas: arenas, expected: o.Seeds}}
	}

	// A search takes about so many trials. Only Progress depends on it.
	const perSetting, perSeed = 15, 5
	expected := len(arenas) * (perSetting*len(baseline.Settings()) + perSeed*o.Seeds)

	var entrants []*entrant
	for _, m := range o.Measures {
		e := &entrant{solver: solver, tuned: true, measure: m, arenas: arenas, expected: expected}
		entrants = append(entrants, e)
	}
	return entrants
}

func (c *contest) run(ctx context.Context) (Result, error) {
	c.advance(&entrant{}, 0) // shows the total
	exact, err := c.findOptimum(ctx)
	if err != nil {
		return Result{}, err
	}

	steps := c.recordedSteps()
	err = work.Each(ctx, len(c.entrants), func(i int) error { return c.enter(ctx, c.entrants[i], steps) })
	if err == nil && !exact {
		err = c.lowerOptimum(ctx)
	}
	if err != nil {
		return Result{}, err
	}

	result := Result{Optimum: c.optimum, Exact: exact, Seeds: c.Seeds, Measures: c.Measures}
	for _, e := range c.entrants {
		result.Curves = append(result.Curves, e.curve(steps, c.optimum))
	}
	return result, nil
}

// enter runs an entrant in each of its geometries, tuned if it is a baseline, and keeps the best.
func (c *contest) enter(ctx context.Context, e *entrant, steps []int) error {
	candidates, err := c.candidates(ctx, e)
	if err != nil {
		return err
	}

	// Where there is a choice, only the step that decides it is recorded. The others' losses cost more than the run.
	judged := steps
	if len(candidates) > 1 && !e.measure.MeanLogGap {
		judged = []int{e.measure.Step}
	}

	var best candidate
	var bestScore score
	for i, next := range candidates {
		runs, err := c.trials(ctx, e, next, c.Seeds, judged)
		if err != nil {
			return err
		}
		if s := e.measure.score(judged, runs, c.optimum); i == 0 || s.beats(bestScore) {
			best, bestScore = next, s
			e.runs = runs
		}
	}
	e.solver, e.chosen = best.solver, best.arena

	if len(judged) < len(steps) {
		if e.runs, err = c.trials(ctx, e, best, c.Seeds, steps); err != nil {
			return err
		}
	}
	c.advance(e, e.expected)
	return nil
}

func (c *contest) candidates(ctx context.Context, e *entrant) ([]candidate, error) {
	if e.tuned {
		return c.tune(ctx, e)
	}

	var candidates []candidate
	for _, a := range e.arenas {
		candidates = append(candidates, candidate{a, e.solver})
	}
	return candidates, nil
}

// advance counts n more of an entrant's trials. Until its last call, an entrant stays short of its share.
func (c *contest) advance(e *entrant, n int) {
	if c.Progress == nil {
		return
	}
	c.progress.Lock()
	defer c.progress.Unlock()

	e.done = max(n, min(e.done+n, e.expected-1))
	var done, total int
	for _, e := range c.entrants {
		done += e.done
		total += e.expected
	}
	c.Progress(done, total)
}
