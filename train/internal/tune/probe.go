package tune

import (
	"cmp"
	"context"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train/internal/loop"
)

const (
	probeSteps = 50

	// A probe's best step size has been seen to beat so many halvings and doublings of it. With one, a flat stretch
	// would pass for the best.
	probeMargin = 2
	// A search takes usualProbes at most, as a rule. mostProbes ends one in which every step size diverges.
	usualProbes, mostProbes = 10, 100

	// travelling is a last move so long that it was near the solvers' bound of 2. Such a run says nothing of the step
	// size that is needed on arrival.
	travelling = 1.5
)

// A probe is a short run at one step size.
type probe struct {
	rate  float64
	loss  float64 // +Inf if it diverged
	moved float64 // in its last step
}

// A prober searches for one solver's step size.
type prober struct {
	problem tasks.Problem
	solver  model.Tunable
	options loop.Options
	calls   int // of the loss, that it may still make
}

// Probe returns the step size of the best short run, as train.Probe describes.
func Probe(ctx context.Context, p tasks.Problem, o loop.Options) (float64, error) {
	solver, ok := cmp.Or[model.Optimizer](o.Optimizer, model.RSGD{}).(model.Tunable)
	if !ok {
		return 0, fault.Inputf("%s has no step size to find", o.Optimizer.Name())
	}

	search := prober{problem: p, solver: solver, options: o, calls: math.MaxInt}
	best, err := search.best(ctx, cmp.Or(o.Steps, probeSteps))
	return best.rate, err
}

// WithRate returns o's optimizer, with a step size if it lacks one. It lengthens the probes until they arrive, and
// leaves the run half of any limit on the calls.
func WithRate(ctx context.Context, p tasks.Problem, o loop.Options) (model.Optimizer, error) {
	solver, ok := lacksRate(o.Optimizer)
	if !ok {
		return o.Optimizer, nil
	}

	search := prober{problem: p, solver: solver, options: o, calls: cmp.Or(o.Calls, math.MaxInt) / 2}
	steps := min(probeSteps, o.Steps, max(1, search.affordableSteps()))
	for {
		best, err := search.best(ctx, steps)
		if err != nil || steps == o.Steps {
			return setRate(solver, best.rate), err
		}

		// The best rate of a short run is often on the edge of stability, which a longer run would cross.
		steps = min(4*steps, o.Steps)
		if best.moved < travelling || steps > search.affordableSteps() {
			return setRate(solver, best.rate/2), nil
		}
	}
}

// affordableSteps is the length of the probes for which the calls that are left pay a usual search.
func (s *prober) affordableSteps() int { return s.calls / usualProbes }

// best tries the step sizes guess·2ᵏ, for a range of k that widens from 0 until the best is well inside.
func (s *prober) best(ctx context.Context, steps int) (probe, error) {
	it, err := model.NewIterate(s.problem, s.options.Start, s.options.Seed)
	if err != nil {
		return probe{}, err
	}
	guess := guessRate(s.solver, it)

	var low, high, bestK int
	best, err := s.try(ctx, guess, steps)
	for err == nil && high-low < mostProbes && s.calls > steps {
		var k int
		switch {
		case bestK-low < probeMargin || math.IsInf(best.loss, 1): // if all diverged, only shorter steps can help
			low--
			k = low
		case high-bestK < probeMargin:
			high++
			k = high
		default:
			return best, nil
		}

		var next probe
		next, err = s.try(ctx, math.Ldexp(guess, k), steps)
		if err == nil && next.loss < best.loss {
			best, bestK = next, k
		}
	}
	return best, err
}

func (s *prober) try(ctx context.Context, rate float64, steps int) (probe, error) {
	run, err := loop.Start(s.problem, setRate(s.solver, rate), s.options.Start, s.options.Seed)
	if err != nil {
		return probe{}, err
	}

	// A run that swings to and fro can end well by luck, so the worst of its last few points counts.
	looks := 1 + min(2, steps/10)
	s.calls -= steps + looks*loop.CallsPerLook(s.problem)

	worst := math.Inf(-1)
	for step := steps - looks + 1; step <= steps; step++ {
		stop, err := run.Until(ctx, step, nil)
		if err != nil {
			return probe{}, err
		}
		worst = max(worst, run.Loss(stop))
		if stop != model.StepLimit {
			break
		}
	}
	return probe{rate: rate, loss: worst, moved: run.Iterate.Moved()}, ctx.Err()
}

// guessRate returns a power of two near the step size whose first step has length one.
func guessRate(solver model.Tunable, it *model.Iterate) float64 {
	norm := floats.Norm(it.Gradient().Tangent, 2) / math.Sqrt(float64(it.Point().Matrices.N))
	normalises := solver.Name() == model.RAdam{}.Name()
	invertible := norm > 1e-300 && norm < 1e300
	if normalises || !invertible {
		return 1
	}
	return math.Ldexp(1, -math.Ilogb(norm))
}

// lacksRate reports whether the solver takes a step size, and has been given none.
func lacksRate(solver model.Optimizer) (model.Tunable, bool) {
	tunable, ok := solver.(model.Tunable)
	return tunable, ok && tunable.Settings()["rate"] == 0
}

func setRate(solver model.Tunable, rate float64) model.Tunable {
	s := solver.Settings()
	s["rate"] = rate
	return solver.With(s)
}
