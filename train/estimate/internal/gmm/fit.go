package gmm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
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
		return Result{}, fault.Inputf("there is no mixture solver %q; choose rlbfgs, rcg, em, rcg-plain or cg-cholesky", o.Solver)
	}
	s, err := newSurvey(ctx, x)
	if err != nil {
		return Result{}, err
	}
	if rows := distinctRows(s.x, o.Components); rows < o.Components {
		return Result{}, fault.Inputf("%d components are too many for %d distinct rows; ask for fewer", o.Components, rows)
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
		w := &watch{tolerance: o.Tolerance, limit: o.Steps, onStep: o.OnStep}
		e, err := s.solve(ctx, s.objective(s.x, o.Penalty), start, o.Solver, w)
		steps := w.steps()
		if err == nil && w.converged && steps < o.Steps && e.hasTwins() {
			closer := &watch{tolerance: o.Tolerance / 1000, limit: o.Steps - steps, onStep: o.OnStep}
			before := e.value
			e, err = s.solve(ctx, s.objective(s.x, o.Penalty), e.Model, o.Solver, closer)
			steps, w.converged = steps+closer.steps(), closer.converged || e.value-before < float64(closer.steps())*o.Tolerance
		}
		if c, ok := errors.AsType[*collapse](err); ok {
			first = cmp.Or(first, c)
			r.Collapsed++
			continue
		} else if err != nil {
			return Result{}, err
		}
		if e.value > highest+o.Tolerance {
			highest, r.Model, r.LogLikelihood, r.Steps, r.Converged = e.value, e.heaviestFirst(), e.logLikelihood, steps, w.converged
		}
		if s.x.RawMatrix().Rows > smallTable && i+1-r.Collapsed == finalists {
			break
		}
	}
	if r.Collapsed == len(starts) {
		first.column = s.kept[first.column]
		return Result{}, fmt.Errorf("%w, so the likelihood has no maximum, and no start avoided that; use fewer components, or %w",
			first, fault.Remedy{Text: "a penalty", Setting: "penalty", Value: "0.01"})
	}
	return r, nil
}

func (s *survey) objective(x *mat.Dense, penalty float64) *objective {
	return &objective{x, penalty, s.bulk.Factors, s.floor}
}

func (s *survey) solve(ctx context.Context, o *objective, m Model, name string, w *watch) (e evaluation, err error) {
	solver, ok := solvers[name]
	switch {
	case len(m.Weights) == 1:
		if w.converged = true; o.penalty == 0 {
			return o.evaluate(ctx, s.whole)
		}
		e, err = o.evaluate(ctx, m)
	case ok:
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
		candidates[i].Model = e.Model
		if candidates[i].value, _, err = newPass(e.Model, s.x).sums(ctx, false); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(candidates, func(a, b evaluation) int { return cmp.Compare(b.value, a.value) })
	models := make([]Model, len(candidates))
	for i, c := range candidates {
		models[i] = c.Model
	}
	return models, nil
}

// Memory estimates the bytes that a fit to n rows of d columns needs, beside those.
func Memory(n, d, k, starts int) float64 {
	blocks, chunkRows := layout(n, d, k)
	lifted := float64(k) * float64(d+1)
	// Twice the blocks' sums and the sample, for the garbage collector; L-BFGS has 40 matrices a component.
	return 8 * (lifted*float64(d+1)*float64(2*blocks+starts+70) +
		2*float64(sampleRows(n, d, k))*float64(3*d+k+6) +
		lifted*float64(chunkRows*min(blocks, runtime.GOMAXPROCS(0))))
}
