package model

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/tasks/geometry"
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
func (RAdam) With(s Settings) Tunable { return RAdam{s["rate"], s["decay"], s["bound"], momentumOf(s)} }

// Start implements [Optimizer].
func (o RAdam) Start(it *Iterate) (Step, error) {
	rate, err := newSchedule(o)
	if err != nil {
		return nil, err
	}
	const beta2 = 0.999
	mean, step := it.NewTangent(), it.NewTangent()
	blocks := adamBlocks(it.Geometry())
	root := make([]float64, len(blocks)) // √v, which cannot overflow as v can
	it.keep(&mean, &root)
	return func() error {
		g := it.Gradient()
		if !g.Finite() {
			return it.Diverge()
		}
		beta1 := momentumIn(cmp.Or(it.scheduled.momentum, o.Momentum))
		floats.Scale(beta1, mean)
		floats.AddScaled(mean, 1-beta1, g.Tangent)
		t := float64(it.Steps() + 1)
		size := rate.at(it) * math.Sqrt(1-math.Pow(beta2, t)) / (1 - math.Pow(beta1, t))
		from := 0
		for k, length := range blocks {
			to := from + length
			root[k] = math.Hypot(math.Sqrt(beta2)*root[k], math.Sqrt(1-beta2)*floats.Norm(g.Tangent[from:to], 2))
			if root[k] > 0 {
				floats.ScaleTo(step[from:to], -size/root[k], mean[from:to])
			}
			from = to
		}
		return rate.move(it, step, mean)
	}, nil
}

// adamBlocks returns the lengths of the pieces of a tangent vector that share a second moment.
func adamBlocks(g geometry.Geometry) (blocks []int) {
	for _, p := range g.Parts() {
		n := p.N
		if p.Kind == geometry.Free || p.Tangent%p.N != 0 {
			n = p.Tangent
		}
		blocks = append(blocks, slices.Repeat([]int{p.Tangent / n}, n)...)
	}
	return blocks
}
