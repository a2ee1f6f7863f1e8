package model

import (
	"cmp"

	"gonum.org/v1/gonum/floats"
)

// RSGD is Riemannian stochastic gradient descent (Bonnabel, 2013). With the mini-batch's gradient g, its step is
//
//	S = bound(−a·g).
type RSGD struct {
	// Rate is the first step size. Where it is zero, package train finds one by a short probe.
	Rate float64
	// Decay makes the step size a = Rate/(1 + Decay·t) after t steps.
	Decay float64
	// Bound is the radius ρ of the step bound S/√(1 + ‖S²‖/ρ²), which keeps a large gradient from
	// overflowing the exponential. Zero means 2, and +Inf turns the bound off.
	Bound float64
}

// Name returns "rsgd".
func (RSGD) Name() string { return "rsgd" }

// Settings implements [Tunable].
func (o RSGD) Settings() Settings { return scheduleSettings(o.Rate, o.Decay, o.Bound, nil) }

// With implements [Tunable].
func (RSGD) With(s Settings) Tunable { return RSGD{s["rate"], s["decay"], s["bound"]} }

// Start implements [Optimizer].
func (o RSGD) Start(it *Iterate) (Step, error) { return heavyBall(it, o, func() float64 { return 0 }) }

// RSGDM is [RSGD] with the momentum of Polyak (1964). With the step before, S₋, carried to the current point,
//
//	S = bound(Momentum·S₋ − a·g).
type RSGDM struct {
	Rate, Decay, Bound float64 // as in [RSGD]
	Momentum           float64 // zero means 0.9; see NoMomentum
}

// Name returns "rsgdm".
func (RSGDM) Name() string { return "rsgdm" }

// Settings implements [Tunable].
func (o RSGDM) Settings() Settings {
	return scheduleSettings(o.Rate, o.Decay, o.Bound, Settings{"momentum": momentumIn(o.Momentum)})
}

// With implements [Tunable].
func (RSGDM) With(s Settings) Tunable { return RSGDM{s["rate"], s["decay"], s["bound"], momentumOf(s)} }

// Start implements [Optimizer].
func (o RSGDM) Start(it *Iterate) (Step, error) {
	return heavyBall(it, o, func() float64 { return momentumIn(cmp.Or(it.scheduled.momentum, o.Momentum)) })
}

func heavyBall(it *Iterate, o Tunable, momentum func() float64) (Step, error) {
	rate, err := newSchedule(o)
	if err != nil {
		return nil, err
	}

	step := it.NewTangent()
	it.keep(&step)
	return func() error {
		g := it.Gradient()
		if !g.Finite() {
			return it.Diverge()
		}

		floats.Scale(momentum(), step)
		floats.AddScaled(step, -rate.at(it), g.Tangent)
		return rate.move(it, step, step)
	}, nil
}
