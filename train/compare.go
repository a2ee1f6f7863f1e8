package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train/internal/loop"
)

// CompareOptions are the settings of [Compare]. The zero value compares all solvers over 100 steps.
type CompareOptions struct {
	// Solvers are those to compare; nil means all of [model.Names] that suit the geometry.
	// A [model.Tunable] whose rate is zero,
	// such as model.RSGD{}, is a baseline and is tuned. Unless the problem names its geometry, baselines
	// and full-batch solvers also get the better of two. Every other solver runs as it is.
	Solvers []model.Optimizer
	// Measures are what the baselines are tuned for: each appears once for each measure. Nil means the
	// gap at the last step.
	Measures []Measure
	// RateOnly tunes the step size alone, and leaves the geometry and the other settings as they are.
	RateOnly bool
	// Steps is the length of a run; zero means 100.
	Steps int
	// EveryStep records the full loss after each step even where that costs far more than the steps do.
	// Otherwise such problems are recorded at log-spaced steps.
	EveryStep bool
	// Seeds is the number of runs of each solver; zero means 5. Run k has the mini-batches of
	// [Options.Seed] = Seed + k, whatever the solver.
	Seeds int
	Seed  uint64
	// Start is the first point of every run. Matrices that it leaves out begin at I, and a vector at zero.
	Start tasks.Point
	// Trials, if it is not empty, names a file that keeps each run of a classical solver as it finishes.
	// A later comparison on the same problem takes them from there, so an interrupted one resumes.
	Trials string
	// Progress, if it is not nil, is told how much of the work is done, by one goroutine at a time.
	// The total stays the same.
	Progress func(done, total int)
}

// A Measure is a figure of a run to be made small: by default, the gap to the optimum at the last step.
type Measure struct {
	Step       int  // the step in place of the last
	MeanLogGap bool // the mean of the gap's logarithm over the steps from 1 to that step
}

// String describes the measure, as in "gap at step 10".
func (m Measure) String() string {
	if m.MeanLogGap {
		return fmt.Sprintf("mean log gap to step %d", m.Step)
	}
	return fmt.Sprintf("gap at step %d", m.Step)
}

const (
	maxCompareSteps = 10_000_000
	maxSeeds        = 1000
)

// Compare sets solvers side by side on p. It finds the optimum, tunes each baseline's settings and
// averaging on a grid that widens until its best point is inside, and runs every solver on the same
// mini-batches. It uses all cores, and all its figures but the seconds are repeatable.
func Compare(ctx context.Context, p tasks.Problem, o CompareOptions) (*Comparison, error) {
	if err := afford(ctx, p, runtime.GOMAXPROCS(0)); err != nil {
		return nil, err
	}
	c, err := newContest(p, o)
	if err != nil {
		return nil, err
	}
	if c.log, err = openTrials(o.Trials); err != nil {
		return nil, err
	}
	result, err := c.run(ctx)
	return result, errors.Join(err, c.log.close())
}

// A contest is a comparison in progress.
type contest struct {
	CompareOptions
	*arena   // the problem as it was given
	entries  []*entrant
	optimum  float64
	log      *trialLog
	cores    chan struct{}
	progress sync.Mutex
}

// An arena is the problem in one geometry.
type arena struct {
	problem  tasks.Problem
	geometry string // empty for the problem's own
	identity string // of the problem and the start, in the keys of trials
}

// An entrant is one line of the result.
type entrant struct {
	solver         model.Optimizer
	tuned          bool
	measure        Measure
	arenas         []*arena // to choose among
	done, expected int      // trials, for Progress

	chosen *arena
	runs   []trial
}

func newContest(p tasks.Problem, o CompareOptions) (*contest, error) {
	if err := o.complete(p); err != nil {
		return nil, err
	}
	arenas, err := arenasOf(withKeptBatches(p), o)
	if err != nil {
		return nil, err
	}
	c := &contest{CompareOptions: o, arena: arenas[0], cores: make(chan struct{}, runtime.GOMAXPROCS(0))}
	for i, solver := range o.Solvers {
		baseline, ok := solver.(model.Tunable)
		switch {
		case solver == nil:
			return nil, fault.Inputf("solver %d is nil", i+1)
		case ok && baseline.Settings()["rate"] == 0:
			for _, m := range o.Measures {
				expected := len(arenas) * (15*len(baseline.Settings()) + 5*o.Seeds)
				c.entries = append(c.entries, &entrant{solver: solver, tuned: true, measure: m, arenas: arenas, expected: expected})
			}
			solver = setRate(baseline, 1)
		case fullBatch(solver):
			c.entries = append(c.entries, &entrant{solver: solver, measure: o.Measures[0], arenas: arenas, expected: o.Seeds})
		default:
			c.entries = append(c.entries, &entrant{solver: solver, measure: o.Measures[0], arenas: arenas[:1], expected: o.Seeds})
		}
		// Weights of another size, or bad settings, are refused before the work.
		if _, err := loop.Start(p, solver, o.Start, o.Seed); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// withKeptBatches makes each mini-batch only once, as far as a few tens of MiB allow. Every trial draws the same ones.
func withKeptBatches(p tasks.Problem) tasks.Problem {
	var kept sync.Map
	var count atomic.Int64
	if draw, most := p.Draw, int64(1<<22/max(1024, (p.Batch+p.Dim)*p.Dim)); draw != nil && p.Dim > 0 {
		p.Draw = func(key uint64) tasks.Loss {
			if loss, ok := kept.Load(key); ok {
				return loss.(tasks.Loss)
			}
			loss := draw(key)
			if count.Add(1) <= most {
				kept.Store(key, loss)
			}
			return loss
		}
	}
	return p
}

// arenasOf returns p, and then p in the Bures-Wasserstein geometry if the choice is open.
func arenasOf(p tasks.Problem, o CompareOptions) ([]*arena, error) {
	it, err := begin(p, o.Start, o.Seed)
	if err != nil {
		return nil, err
	}
	if p.Full == nil {
		return nil, fault.Inputf("a comparison needs the full loss, and the problem has only mini-batches; set Full")
	}
	own := &arena{problem: it.Problem(), identity: identify(it)}
	if p.Geometry != nil || o.RateOnly {
		return []*arena{own}, nil
	}
	factored := own.problem.BuresWasserstein(0)
	if it, err = model.NewIterate(factored, o.Start, o.Seed); err != nil {
		return nil, fmt.Errorf("about the problem's own start: %w", err)
	}
	return []*arena{own, {factored, BuresWasserstein, fmt.Sprintf("%s %s %.10g", own.identity, BuresWasserstein, it.GradientNorm())}}, nil
}

// complete checks the options and fills in their defaults.
func (o *CompareOptions) complete(p tasks.Problem) error {
	o.Steps, o.Seeds = cmp.Or(o.Steps, 100), cmp.Or(o.Seeds, 5)
	if o.Steps < 1 || o.Steps > maxCompareSteps || o.Seeds < 1 || o.Seeds > maxSeeds {
		return fault.Inputf("there are %d steps and %d seeds; choose from 1 to %d steps and from 1 to %d seeds",
			o.Steps, o.Seeds, maxCompareSteps, maxSeeds)
	}
	if o.Measures = slices.Clone(o.Measures); len(o.Measures) == 0 {
		o.Measures = []Measure{{}}
	}
	for i, m := range o.Measures {
		if m.Step < 0 || m.Step > o.Steps {
			return fault.Inputf("measure %d is of step %d, but a run has the steps 1 to %d", i+1, m.Step, o.Steps)
		}
		o.Measures[i].Step = cmp.Or(m.Step, o.Steps)
	}
	if len(o.Solvers) > 0 {
		return nil
	}
	for _, name := range model.Names() {
		solver, err := model.New(name)
		if err != nil {
			return err
		}
		if _, learned := solver.(*model.Learned); learned && p.Geometry != nil {
			if _, err := loop.Start(p, solver, o.Start, o.Seed); err != nil {
				continue
			}
		}
		o.Solvers = append(slices.Clip(o.Solvers), solver)
	}
	return nil
}

func (c *contest) run(ctx context.Context) (*Comparison, error) {
	c.advance(&entrant{}, 0)
	exact, err := c.findOptimum(ctx)
	if err != nil {
		return nil, err
	}
	steps := c.recorded()
	if err := work.Each(ctx, len(c.entries), func(i int) error { return c.enter(ctx, c.entries[i], steps) }); err != nil {
		return nil, err
	}
	if !exact {
		if err := c.lowerOptimum(ctx); err != nil {
			return nil, err
		}
	}
	result := &Comparison{Problem: c.problem.Name, Optimum: c.optimum, Exact: exact, Seeds: c.Seeds, measures: c.Measures}
	for _, e := range c.entries {
		result.Solvers = append(result.Solvers, c.summarise(e, steps))
	}
	return result, nil
}

// enter runs an entrant in each of its geometries, tuned if it is a baseline, and keeps the best.
func (c *contest) enter(ctx context.Context, e *entrant, steps []int) (err error) {
	var candidates []candidate
	if e.tuned {
		if candidates, err = c.tune(ctx, e); err != nil {
			return err
		}
	} else {
		for _, a := range e.arenas {
			candidates = append(candidates, candidate{a, e.solver})
		}
	}
	var best score
	for i, next := range candidates {
		judged := steps
		if !e.measure.MeanLogGap && len(candidates) > 1 { // the other steps' losses cost more than the run
			judged = []int{e.measure.Step}
		}
		runs, err := c.trials(ctx, e, next.arena, next.solver, c.Seeds, judged)
		if err != nil {
			return err
		}
		if s := c.score(e.measure, judged, runs); i == 0 || s.beats(best) {
			e.solver, e.chosen, e.runs, best = next.solver, next.arena, runs, s
		}
	}
	if len(e.runs[0].Loss) < len(steps) {
		if e.runs, err = c.trials(ctx, e, e.chosen, e.solver, c.Seeds, steps); err != nil {
			return err
		}
	}
	c.advance(e, e.expected)
	return nil
}

// recorded returns the steps after which the final runs take the full loss.
func (c *contest) recorded() []int {
	steps := logSpaced(c.Steps)
	if cheap := c.Steps <= 1000 && c.problem.Samples <= 16*c.problem.Batch; cheap || c.EveryStep {
		for step := range c.Steps {
			steps = append(steps, step)
		}
	}
	for _, m := range c.Measures {
		steps = append(steps, m.Step)
	}
	slices.Sort(steps)
	return slices.Compact(steps)
}

// logSpaced returns 0, 1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100, 150, ... up to last, and last.
func logSpaced(last int) []int {
	steps := []int{0}
	for scale := 1; scale < last; scale *= 10 {
		for _, tenths := range []int{10, 15, 20, 30, 50, 70} {
			steps = append(steps, min(scale*tenths/10, last))
		}
	}
	return slices.Compact(append(steps, last))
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
	for _, e := range c.entries {
		done, total = done+e.done, total+e.expected
	}
	c.Progress(done, total)
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }
