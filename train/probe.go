package train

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

const probeSteps = 50

// Probe returns the step size, to within a factor of two, with which a short run ends at the lowest full
// loss. It reads four of the options: Optimizer, a [model.Tunable] whose other settings are kept (nil
// means bounded RSGD with a fixed step); Steps (zero means 50); Seed; and Start.
func Probe(ctx context.Context, p tasks.Problem, o Options) (float64, error) {
	best, err := probe(ctx, p, o)
	return best.rate, err
}

type probed struct{ rate, loss, moved float64 }

func probe(ctx context.Context, p tasks.Problem, o Options) (probed, error) {
	solver, ok := cmp.Or[model.Optimizer](o.Optimizer, model.RSGD{}).(model.Tunable)
	if !ok {
		return probed{}, fault.Inputf("%s has no step size to find", o.Optimizer.Name())
	}
	it, err := model.NewIterate(p, o.Start, o.Seed)
	if err != nil {
		return probed{}, err
	}
	guess := guessRate(solver, it)
	tried := map[int]probed{}
	best := widen(func(k int) float64 {
		if _, ok := tried[k]; !ok && err == nil {
			tried[k], err = tryRate(ctx, p, o, solver, math.Ldexp(guess, k))
		}
		return tried[k].loss
	})
	return tried[best], err
}

func tryRate(ctx context.Context, p tasks.Problem, o Options, solver model.Tunable, rate float64) (probed, error) {
	r, err := loop.Start(p, setRate(solver, rate), o.Start, o.Seed)
	if err != nil {
		return probed{}, err
	}
	// A run that swings to and fro can end well by luck, so the worst of its last few points counts.
	steps, worst, stop := cmp.Or(o.Steps, probeSteps), math.Inf(-1), model.StepLimit
	for step := steps - min(2, steps/10); step <= steps && stop == model.StepLimit && err == nil; step++ {
		stop, err = r.Until(ctx, step, nil)
		worst = max(worst, r.Loss(stop))
	}
	return probed{rate, worst, r.Iterate.Moved()}, cmp.Or(err, ctx.Err())
}

// guessRate returns a power of two near the step size whose first step has length one.
func guessRate(solver model.Tunable, it *model.Iterate) float64 {
	norm := floats.Norm(it.Gradient().Tangent, 2) / math.Sqrt(float64(it.Point().Matrices.N))
	if normalises := solver.Name() == (model.RAdam{}).Name(); normalises || !(norm > 1e-300 && norm < 1e300) {
		return 1
	}
	return math.Ldexp(1, -math.Ilogb(norm))
}

// widen returns the best point of a grid of integers that begins around zero and widens until that point
// has two others on either side. It calls score many times with the same argument.
func widen(score func(k int) float64) int {
	const margin, limit = 2, 100
	best := 0
	for low, high := 0, 0; high-low < limit; {
		var k int
		switch {
		case best-low < margin || math.IsInf(score(best), 1): // all diverged: only shorter steps can help
			low--
			k = low
		case high-best < margin:
			high++
			k = high
		default:
			return best
		}
		if score(k) < score(best) {
			best = k
		}
	}
	return best
}

// withRate returns o's optimizer, with a step size if it lacks one.
func withRate(ctx context.Context, p tasks.Problem, o Options) (model.Optimizer, error) {
	solver, ok := o.Optimizer.(model.Tunable)
	if !ok || solver.Settings()["rate"] != 0 {
		return o.Optimizer, nil
	}
	// A probe that ends still travelling at the step bound says nothing of the step size needed on arrival.
	const travelling = 1.5
	for limit, steps := o.Steps, probeSteps; ; steps *= 4 {
		o.Steps = min(steps, limit)
		best, err := probe(ctx, p, o)
		switch {
		case err != nil || steps >= limit:
			return setRate(solver, best.rate), err
		case best.moved < travelling:
			// The best rate of a short run is often on the edge of stability, which a longer run would cross.
			return setRate(solver, best.rate/2), nil
		}
	}
}

func setRate(solver model.Tunable, rate float64) model.Tunable {
	s := solver.Settings()
	s["rate"] = rate
	return solver.With(s)
}
