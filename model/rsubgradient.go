package model

import (
	"math"

	"gonum.org/v1/gonum/floats"
)

// RSubgradient is the Riemannian subgradient method, for losses with kinks, where the gradient does not fade
// near the optimum. Its step size falls as 1/√t while the subgradients keep their size, and its result is
// [Averaged]. On a geodesically convex loss the gap then falls as 1/√t or faster.
type RSubgradient struct {
	Rate, Decay, Bound float64 // as in [RSGD]; the decay is on top of the method's own
}

// Name returns "rsubgradient".
func (RSubgradient) Name() string { return "rsubgradient" }

// Settings implements [Tunable].
func (o RSubgradient) Settings() Settings { return RSGD(o).Settings() }

// With implements [Tunable].
func (RSubgradient) With(s Settings) Tunable { return RSubgradient{s["rate"], s["decay"], s["bound"]} }

// Start implements [Optimizer].
func (o RSubgradient) Start(it *Iterate) (Step, error) {
	rate, err := newSchedule(o)
	if err != nil {
		return nil, err
	}
	step := it.NewTangent()
	norms := make([]float64, 2) // the largest of the subgradients', and the root of their squares' sum
	it.keep(&norms)
	return averaging(it, func() error {
		g := it.Gradient()
		if !g.Finite() {
			return it.Diverge()
		}
		norm := it.Norm(g.Tangent)
		largest, total := max(norms[0], norm), math.Hypot(norms[1], norm)
		if norms[0], norms[1] = largest, total; total > 0 {
			floats.ScaleTo(step, -rate.at(it)*largest/total, g.Tangent)
		}
		return rate.move(it, step)
	}), nil
}
