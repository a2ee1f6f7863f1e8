package model

import (
	"cmp"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/tasks/geometry"
)

// RSVRG is Riemannian stochastic variance-reduced gradient descent. Each epoch begins with a snapshot Y
// and a step along its full gradient G. The other steps follow g(X) − T(g(Y) − G), with the same
// mini-batch at both points and T the parallel transport from Y to X, and count as two mini-batches.
type RSVRG struct {
	Rate, Decay, Bound float64 // as in [RSGD]
	Epoch              int     // steps between full gradients; zero means one pass over the samples
}

// Name returns "rsvrg".
func (RSVRG) Name() string { return "rsvrg" }

// Settings implements [Tunable].
func (o RSVRG) Settings() Settings {
	return scheduleSettings(o.Rate, o.Decay, o.Bound, Settings{"epoch": float64(o.Epoch)})
}

// With implements [Tunable].
func (RSVRG) With(s Settings) Tunable {
	return RSVRG{s["rate"], s["decay"], s["bound"], int(s["epoch"])}
}

// Start implements [Optimizer].
func (o RSVRG) Start(it *Iterate) (Step, error) {
	rate, err := newSchedule(o)
	if err = cmp.Or(it.needsFull(o), err); err != nil {
		return nil, err
	}
	epoch, full, step := epochOf(it, o.Epoch), it.NewTangent(), it.NewTangent()
	var (
		snapshot geometry.Point
		carrier  *geometry.Carrier
		then     Gradient
	)
	return func() error {
		if it.Steps()%epoch == 0 {
			if err := beginEpoch(it, full); err != nil {
				return err
			}
			snapshot = it.Here().Clone()
			carrier = geometry.NewCarrier(it.Geometry(), snapshot)
			copy(step, full)
		} else {
			g := it.Gradient()
			it.GradientAt(&then, snapshot)
			floats.Sub(then.Tangent, full)
			if carrier.Carry(then.Tangent); !g.Finite() || !then.Finite() {
				return it.Diverge()
			}
			floats.SubTo(step, g.Tangent, then.Tangent)
		}
		floats.Scale(-rate.at(it), step)
		if err := rate.move(it, step); err != nil {
			return err
		}
		carrier.Follow(it.Here())
		return nil
	}, nil
}

// epochOf returns the steps between full gradients, given a solver's setting.
func epochOf(it *Iterate, setting int) int {
	p := it.Problem()
	return cmp.Or(setting, (p.Samples+p.Batch-1)/p.Batch)
}

// beginEpoch copies the full gradient into dst, unless the run ends here.
func beginEpoch(it *Iterate, dst []float64) error {
	g := it.FullGradient()
	switch {
	case !g.Finite():
		return it.Diverge()
	case it.Tolerance > 0 && it.Converged():
		return Converged
	}
	copy(dst, g.Tangent)
	return nil
}
