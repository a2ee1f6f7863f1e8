package train

import (
	"context"
	"runtime"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train/internal/tune"
)

// CompareOptions are the settings of [Compare]. The zero value compares all solvers over 100 steps.
type CompareOptions struct {
	// Solvers are those to compare; nil means all of [model.Names] that suit the geometry. A [model.Tunable] whose
	// rate is zero, such as model.RSGD{}, is a baseline and is tuned. Unless the problem names its geometry, baselines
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
func (m Measure) String() string { return tune.Measure(m).String() }

// Compare sets solvers side by side on p. It finds the optimum, tunes each baseline's settings and
// averaging on a grid that widens until its best point is inside, and runs every solver on the same
// mini-batches. It uses all cores, and all its figures but the seconds are repeatable.
func Compare(ctx context.Context, p tasks.Problem, o CompareOptions) (*Comparison, error) {
	if err := afford(ctx, p, runtime.GOMAXPROCS(0)); err != nil {
		return nil, err
	}
	r, err := tune.Compare(ctx, p, o.ofTune())
	if err != nil {
		return nil, err
	}

	c := &Comparison{Problem: p.Name, Optimum: r.Optimum, Exact: r.Exact, Seeds: r.Seeds, measures: r.Measures}
	for _, curve := range r.Curves {
		c.Solvers = append(c.Solvers, Curve(curve))
	}
	return c, nil
}

func (o CompareOptions) ofTune() tune.Options {
	var measures []tune.Measure
	for _, m := range o.Measures {
		measures = append(measures, tune.Measure(m))
	}

	return tune.Options{
		Solvers:   o.Solvers,
		Measures:  measures,
		RateOnly:  o.RateOnly,
		Steps:     o.Steps,
		EveryStep: o.EveryStep,
		Seeds:     o.Seeds,
		Seed:      o.Seed,
		Start:     o.Start,
		Trials:    o.Trials,
		Progress:  o.Progress,
	}
}
