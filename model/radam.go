package model

import (
	"cmp"
	"math"

	"gonum.org/v1/gonum/floats"
)

// RAdam is Riemannian Adam: S = bound(−a·m/√v), where m and v are bias-corrected running means of the
// gradient and of its squared norm. Each matrix has one v, as has each entry of the vector part; v decays
// at 0.999. Nothing is added to √v, so the steps do not depend on the scale of the loss.
type RAdam struct {
	Rate, Decay, Bound float64 // as in [RSGD]
	Momentum           float64 // the decay of m; zero means 0.9
}

// Name returns "radam".
func (RAdam) Name() string { return "radam" }

// Settings implements [Tunable].
func (o RAdam) Settings() Settings { return RSGDM(o).Settings() }

// With implements [Tunable].
func (RAdam) With(s Settings) Tunable { return RAdam{s["rate"], s["decay"], s["bound"], s["momentum"]} }

// Start implements [Optimizer].
func (o RAdam) Start(it *Iterate) (Step, error) {
	rate, err := newSchedule(o)
	if err != nil {
		return nil, err
	}
	const beta2 = 0.999
	beta1 := cmp.Or(o.Momentum, defaultMomentum)
	mean, step := it.newTangent(), it.newTangent()
	root := make([]float64, it.problem.Matrices+it.problem.Vector) // √v, which cannot overflow as v can
	return func() error {
		g := it.Gradient()
		if !g.Finite() {
			return it.diverge()
		}
		floats.Scale(beta1, mean.data)
		floats.AddScaled(mean.data, 1-beta1, g.frame.data)
		t := float64(it.steps + 1)
		size := rate.at(it.steps) * math.Sqrt(1-math.Pow(beta2, t)) / (1 - math.Pow(beta1, t))
		from := 0
		for k := range root {
			to := from + 1
			if k < it.problem.Matrices {
				to = from + it.problem.Dim*it.problem.Dim
			}
			root[k] = math.Hypot(math.Sqrt(beta2)*root[k], math.Sqrt(1-beta2)*floats.Norm(g.frame.data[from:to], 2))
			if root[k] > 0 {
				floats.ScaleTo(step.data[from:to], -size/root[k], mean.data[from:to])
			}
			from = to
		}
		return rate.move(it, step)
	}, nil
}
