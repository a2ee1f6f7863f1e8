package model

import (
	"cmp"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/tasks/geometry"
)

// RSVRG is Riemannian stochastic variance-reduced gradient descent (Zhang, Reddi and Sra, 2016). Each epoch begins with
// a snapshot Y, and a step like [RSGD]'s along its full gradient G. The other steps are along
//
//	v = g(X) − T(g(Y) − G),
//
// with the same mini-batch at both points, and the parallel transport T from Y to X. They count as two mini-batches.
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

	r := &rsvrgRun{it: it, rate: rate, epoch: epochOf(it, o.Epoch), full: it.NewTangent(), step: it.NewTangent()}
	return r.advance, nil
}

type rsvrgRun struct {
	it    *Iterate
	rate  schedule
	epoch int

	snapshot   geometry.Point    // Y
	full       []float64         // G
	atSnapshot Gradient          // g(Y)
	carrier    *geometry.Carrier // T
	step       []float64
}

func (r *rsvrgRun) advance() error {
	direct := r.correctGradient
	if r.it.Steps()%r.epoch == 0 {
		direct = r.takeSnapshot
	}
	if err := direct(); err != nil {
		return err
	}

	floats.Scale(-r.rate.at(r.it), r.step)
	if err := r.rate.move(r.it, r.step); err != nil {
		return err
	}
	r.carrier.Follow(r.it.Here())
	return nil
}

// takeSnapshot begins an epoch, and sets the step to G.
func (r *rsvrgRun) takeSnapshot() error {
	if err := r.it.copyFullGradient(r.full); err != nil {
		return err
	}

	r.snapshot = r.it.Here().Clone()
	r.carrier = geometry.NewCarrier(r.it.Geometry(), r.snapshot)
	copy(r.step, r.full)
	return nil
}

// correctGradient sets the step to v.
func (r *rsvrgRun) correctGradient() error {
	g := r.it.Gradient()
	r.it.GradientAt(&r.atSnapshot, r.snapshot)

	correction := r.atSnapshot.Tangent
	floats.Sub(correction, r.full)
	r.carrier.Carry(correction)
	if !g.Finite() || !r.atSnapshot.Finite() {
		return r.it.Diverge()
	}

	floats.SubTo(r.step, g.Tangent, correction)
	return nil
}

// epochOf returns the steps between full gradients, given a solver's setting.
func epochOf(it *Iterate, setting int) int {
	p := it.Problem()
	return cmp.Or(setting, (p.Samples+p.Batch-1)/p.Batch)
}
