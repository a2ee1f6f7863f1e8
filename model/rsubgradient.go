package model

import (
	"math"

	"gonum.org/v1/gonum/floats"
)

// RSubgradient is the Riemannian subgradient method, for losses with kinks, where the gradient does not fade near the
// optimum. With the subgradients g₁ … gₜ so far, its step is
//
//	S = bound(−a·gₜ · max‖gᵢ‖ / √Σ‖gᵢ‖²),
//
// whose size falls as 1/√t while they keep theirs. Its result is [Averaged]. On a geodesically convex loss the gap then
// falls as 1/√t or faster (Zhang and Sra, 2016).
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

	const largest, total = 0, 1 // the places of max‖gᵢ‖ and √Σ‖gᵢ‖², in the one array that is saved
	norms := make([]float64, 2)
	it.keep(&norms)

	step := it.NewTangent()
	return averaging(it, func() error {
		g := it.Gradient()
		if !g.Finite() {
			return it.Diverge()
		}

		norm := it.Norm(g.Tangent)
		norms[largest] = max(norms[largest], norm)
		norms[total] = math.Hypot(norms[total], norm)
		if norms[total] > 0 {
			floats.ScaleTo(step, -rate.at(it)*norms[largest]/norms[total], g.Tangent)
		}
		return rate.move(it, step)
	}), nil
}
