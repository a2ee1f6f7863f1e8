package model

import (
	"cmp"

	"gonum.org/v1/gonum/floats"
)

// RSRG is the Riemannian stochastic recursive gradient method. Each epoch begins with a step along the
// full gradient v. The other steps follow v ← v + g(X) − g(X₋), with the same mini-batch at the current
// point and the one before, and count as two mini-batches.
type RSRG struct {
	Rate, Decay, Bound float64 // as in [RSGD]
	Epoch              int     // steps between full gradients; zero means one pass over the samples
	// Restart, if it is not zero, selects RSRG+: an epoch ends early once ‖v‖ has fallen to this fraction
	// of the full gradient's norm.
	Restart float64
}

// Name returns "rsrg".
func (RSRG) Name() string { return "rsrg" }

// Settings implements [Tunable].
func (o RSRG) Settings() Settings {
	return scheduleSettings(o.Rate, o.Decay, o.Bound, Settings{"epoch": float64(o.Epoch), "restart": o.Restart})
}

// With implements [Tunable].
func (RSRG) With(s Settings) Tunable {
	return RSRG{s["rate"], s["decay"], s["bound"], int(s["epoch"]), s["restart"]}
}

// Start implements [Optimizer].
func (o RSRG) Start(it *Iterate) (Step, error) {
	rate, err := newSchedule(o)
	if err = cmp.Or(it.needsFull(o), err); err != nil {
		return nil, err
	}
	epoch := epochOf(it, o.Epoch)
	v, step := it.NewTangent(), it.NewTangent()
	var (
		then  Gradient
		inner int     // steps taken in this epoch
		first float64 // ‖v‖ at its beginning
	)
	return func() error {
		if inner == 0 {
			if err := beginEpoch(it, v); err != nil {
				return err
			}
			first = it.Norm(v)
		} else {
			g := it.Gradient()
			it.GradientAt(&then, it.Before())
			if it.Transport(then.Tangent); !g.Finite() || !then.Finite() {
				return it.Diverge()
			}
			floats.Add(v, floats.SubTo(step, g.Tangent, then.Tangent))
		}
		inner++
		if inner == epoch || inner > 2 && o.Restart > 0 && it.Norm(v) < o.Restart*first {
			inner = 0
		}
		floats.ScaleTo(step, -rate.at(it), v)
		return rate.move(it, step, v)
	}, nil
}
