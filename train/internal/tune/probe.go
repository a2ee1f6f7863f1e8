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
	// mostProbes ends the search where every step size diverges.
	mostProbes = 100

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

// Probe returns the step size of the best short run, as train.Probe describes.
func Probe(ctx context.Context, p tasks.Problem, o loop.Options) (float64, error) {
	solver, ok := cmp.Or[model.Optimizer](o.Optimizer, model.RSGD{}).(model.Tunable)
	if !ok {
		return 0, fault.Inputf("%s has no step size to find", o.Optimizer.Name())
	}

	o.Steps = cmp.Or(o.Steps, probeSteps)
	best, err := bestProbe(ctx, p, solver, o)
	return best.rate, err
}

// WithRate returns o's optimizer, with a step size if it lacks one. It lengthens the probes until they arrive.
func WithRate(ctx context.Context, p tasks.Problem, o loop.Options) (model.Optimizer, error) {
	solver, ok := lacksRate(o.Optimizer)
	if !ok {
		return o.Optimizer, nil
	}

	longest := o.Steps
	for steps := probeSteps; ; steps *= 4 {
		o.Steps = min(steps, longest)
		best, err := bestProbe(ctx, p, solver, o)
		if err != nil || steps >= longest {
			return setRate(solver, best.rate), err
		}

		// The best rate of a short run is often on the edge of stability, which a longer run would cross.
		if best.moved < travelling {
			return setRate(solver, best.rate/2), nil
		}
	}
}

// bestProbe tries the step sizes guess·2ᵏ, for a range of k that widens from 0 until the best is well inside.
func bestProbe(ctx context.Context, p tasks.Problem, solver model.Tunable, o loop.Options) (probe, error) {
	it, err := model.NewIterate(p, o.Start, o.Seed)
	if err != nil {
		return probe{}, err
	}
	guess := guessRate(solver, it)

	var low, high, bestK int
	best, err := runProbe(ctx, p, setRate(solver, guess), o)
	for err == nil && high-low < mostProbes {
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
		next, err = runProbe(ctx, p, setRate(solver, math.Ldexp(guess, k)), o)
		if err == nil && next.loss < best.loss {
			best, bestK = next, k
		}
	}
	return best, err
}

func runProbe(ctx context.Context, p tasks.Problem, solver model.Tunable, o loop.Options) (probe, error) {
	run, err := loop.Start(p, solver, o.Start, o.Seed)
	if err != nil {
		return probe{}, err
	}

	// A run that swings to and fro can end well by luck, so the worst of its last few points counts.
	worst := math.Inf(-1)
	for step := o.Steps - min(2, o.Steps/10); step <= o.Steps; step++ {
		stop, err := run.Until(ctx, step, nil)
		if err != nil {
			return probe{}, err
		}
		worst = max(worst, run.Loss(stop))
		if stop != model.StepLimit {
			break
		}
	}
	return probe{rate: solver.Settings()["rate"], loss: worst, moved: run.Iterate.Moved()}, ctx.Err()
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
