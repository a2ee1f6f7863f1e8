package model

import (
	"cmp"

	"gonum.org/v1/gonum/floats"
)

// RSRG is the Riemannian stochastic recursive gradient method (Kasai, Sato and Mishra, 2018). It steps like [RSGD],
// along an estimate v of the full gradient. That is exact when an epoch begins, and then follows
//
//	v ← v + g(X) − g(X₋),
//
// with the same mini-batch at the current point and the one before. Such a step counts as two mini-batches.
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

	o.Epoch = epochOf(it, o.Epoch)
	r := &rsrgRun{RSRG: o, it: it, rate: rate, estimate: it.NewTangent(), step: it.NewTangent()}
	return r.advance, nil
}

type rsrgRun struct {
	RSRG
	it   *Iterate
	rate schedule

	estimate  []float64 // v
	firstNorm float64   // of v, when the epoch began
	taken     int       // the steps of this epoch

	before Gradient // g(X₋)
	step   []float64
}

func (r *rsrgRun) advance() error {
	const shortestEpoch = 3 // that a restart may end; with less, the method would be descent on the full loss

	if err := r.updateEstimate(); err != nil {
		return err
	}

	r.taken++
	restart := r.taken >= shortestEpoch && r.Restart > 0 && r.it.Norm(r.estimate) < r.Restart*r.firstNorm
	if r.taken == r.Epoch || restart {
		r.taken = 0
	}

	floats.ScaleTo(r.step, -r.rate.at(r.it), r.estimate)
	return r.rate.move(r.it, r.step, r.estimate)
}

func (r *rsrgRun) updateEstimate() error {
	it := r.it
	if r.taken == 0 {
		err := it.copyFullGradient(r.estimate)
		r.firstNorm = it.Norm(r.estimate)
		return err
	}

	g := it.Gradient()
	it.GradientAt(&r.before, it.Before())
	it.Transport(r.before.Tangent)
	if !g.Finite() || !r.before.Finite() {
		return it.Diverge()
	}

	floats.SubTo(r.step, g.Tangent, r.before.Tangent)
	floats.Add(r.estimate, r.step)
	return nil
}
