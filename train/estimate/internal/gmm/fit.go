package gmm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/model"
)

// finalists is the number of starts that the solver runs to the end on a large table. A sample tells
// poor starts from good ones, but not which good one leads highest.
const finalists = 2

// solvers are those other than EM, by name.
var solvers = map[string]struct {
	form      func(m Model, spread []float64) form
	optimizer model.Optimizer
}{
	"rlbfgs":      {lifted, model.RLBFGS{}},
	"rcg":         {lifted, model.RCG{}},
	"rcg-plain":   {separate, model.RCG{}},
	"cg-cholesky": {cholesky, model.RCG{}},
}

// Options are the settings of [Fit], all of them filled in and in range.
type Options struct {
	Components, Starts, Steps int
	Solver                    string
	Penalty, Tolerance        float64
	Seed                      uint64
	OnStep                    func()
}

// A Result is a fitted mixture, its components in order of falling weight.
type Result struct {
	Model
	Kept, Constant, Dependent []int // columns; the model has those that are kept
	LogLikelihood             float64
	Steps                     int
	Converged                 bool
	Collapsed                 int // the starts that were given up
}

// Fit fits a mixture to the rows of x.
func Fit(ctx context.Context, x *mat.Dense, o Options) (Result, error) {
	if _, ok := solvers[o.Solver]; !ok && o.Solver != "em" {
		return Result{}, fault.Inputf("there is no mixture solver %q; choose rlbfgs, rcg, em, rcg-plain or cg-cholesky",
			o.Solver)
	}
	s, err := newSurvey(ctx, x)
	if err != nil {
		return Result{}, err
	}
	if rows := distinctRows(s.x, o.Components); rows < o.Components {
		return Result{}, fault.Inputf("%d components are too many for %d distinct rows; ask for fewer",
			o.Components, rows)
	}

	starts, err := s.starts(ctx, o)
	if err != nil {
		return Result{}, err
	}
	return s.best(ctx, starts, o)
}

// best runs the solver from each start in turn, and keeps the highest maximum. A run that collapses is
// not counted among the finalists.
func (s *survey) best(ctx context.Context, starts []Model, o Options) (Result, error) {
	r := Result{Kept: s.kept, Constant: s.constant, Dependent: s.dependent}
	highest := math.Inf(-1)
	var first *collapse
	for i, start := range starts {
		end, err := s.climb(ctx, start, o)
		if c, ok := errors.AsType[*collapse](err); ok {
			first = cmp.Or(first, c)
			r.Collapsed++
			continue
		}
		if err != nil {
			return Result{}, err
		}

		if end.value > highest+o.Tolerance {
			highest = end.value
			r.Model, r.LogLikelihood = end.heaviestFirst(), end.logLikelihood
			r.Steps, r.Converged = end.steps, end.converged
		}
		if s.x.RawMatrix().Rows > smallTable && i+1-r.Collapsed == finalists {
			break
		}
	}

	if r.Collapsed == len(starts) {
		first.column = s.kept[first.column]
		return Result{}, fmt.Errorf("%w, so the likelihood has no maximum, and no start avoided that; "+
			"use fewer components, or %w", first, fault.Remedy{Text: "a penalty", Setting: "penalty", Value: "0.01"})
	}
	return r, nil
}

// A summit is where the run from one start ended.
type summit struct {
	evaluation
	steps     int
	converged bool
}

// climb runs the solver from a start. If that ends where there may only be a plateau, it goes on with a far finer
// tolerance.
func (s *survey) climb(ctx context.Context, start Model, o Options) (summit, error) {
	objective := s.objective(s.x, o.Penalty)
	w := &watch{tolerance: o.Tolerance, limit: o.Steps, onStep: o.OnStep}
	e, err := s.solve(ctx, objective, start, o.Solver, w)
	if err != nil || !w.converged || w.steps() >= o.Steps || !e.hasTwins() {
		return summit{e, w.steps(), w.converged}, err
	}

	finer := &watch{tolerance: o.Tolerance / 1000, limit: o.Steps - w.steps(), onStep: o.OnStep}
	further, err := s.solve(ctx, objective, e.Model, o.Solver, finer)
	stillFlat := further.value-e.value < float64(finer.steps())*o.Tolerance
	return summit{further, w.steps() + finer.steps(), finer.converged || stillFlat}, err
}

func (s *survey) objective(x *mat.Dense, penalty float64) *objective {
	return &objective{x: x, penalty: penalty, prior: s.bulk.Factors, floor: s.floor}
}

func (s *survey) solve(ctx context.Context, o *objective, m Model, name string, w *watch) (e evaluation, err error) {
	solver, descends := solvers[name]
	switch {
	case len(m.Weights) == 1: // which a step of EM fits exactly
		w.converged = true
		if o.penalty == 0 {
			return o.evaluate(ctx, s.whole)
		}
		e, err = o.evaluate(ctx, m)
	case descends:
		e, err = o.descend(ctx, m, solver.form(m, s.spread), solver.optimizer, w)
	default:
		e, err = o.em(ctx, m, w)
	}

	if err != nil {
		return e, err
	}
	return o.settle(ctx, e)
}

// starts returns the starting models, the most promising first. To tell which that is, each of several
// is improved by EM on a sample and then scored on all rows.
func (s *survey) starts(ctx context.Context, o Options) ([]Model, error) {
	if o.Components == 1 {
		return []Model{s.bulk}, nil
	}
	n, d := s.x.Dims()
	candidates := make([]evaluation, o.Starts)
	for i := range candidates {
		random := rand.New(rand.NewPCG(o.Seed, uint64(i)))
		part := s.objective(sample(s.x, sampleRows(n, d, o.Components), random), cmp.Or(o.Penalty, startPenalty))
		m, err := s.start(ctx, part, o.Components, i%2 == 0, random)
		if err != nil || o.Starts == 1 {
			return []Model{m}, err
		}

		e, err := part.em(ctx, m, &watch{tolerance: 1e-3, limit: 100, onStep: o.OnStep})
		if err != nil {
			return nil, err
		}
		value, _, err := newPass(e.Model, s.x).sums(ctx, false)
		if err != nil {
			return nil, err
		}
		candidates[i] = evaluation{Model: e.Model, value: value}
	}

	slices.SortStableFunc(candidates, func(a, b evaluation) int { return cmp.Compare(b.value, a.value) })
	models := make([]Model, len(candidates))
	for i, c := range candidates {
		models[i] = c.Model
	}
	return models, nil
}

// Memory estimates the work of fitting k components to n rows of d columns.
func Memory(n, d, k, starts int) float64 {
	blocks, chunkRows := layout(n, d, k)

	// The blocks' sums and the sample count twice, for the garbage collector. L-BFGS has 40 matrices a component.
	models := memory.Matrices(k, d+1) * float64(2*blocks+starts+70)
	sampled := 2 * memory.Table(sampleRows(n, d, k), 3*d+k+6)
	chunks := memory.Table(k, d+1) * float64(chunkRows*work.Threads(blocks))
	return models + sampled + chunks
}
