package model

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/tasks/geometry"
)

// RAdam is Riemannian Adam (Bécigneul and Ganea, 2019). With the mini-batch's gradient g, its step number t is
//
//	m ← β₁m + (1 − β₁)g
//	v ← β₂v + (1 − β₂)‖g‖²
//	S = bound(−a · m/(1 − β₁ᵗ) / √(v/(1 − β₂ᵗ))),
//
// where β₂ is 0.999. Each matrix has one v, as has each entry of the vector part. Nothing is added to √v, so the steps
// do not depend on the scale of the loss.
type RAdam struct {
	Rate, Decay, Bound float64 // as in [RSGD]
	Momentum           float64 // β₁; zero means 0.9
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

	blocks := adamBlocks(it.Geometry())
	r := &adamRun{
		it:       it,
		rate:     rate,
		momentum: o.Momentum,
		blocks:   blocks,
		mean:     it.NewTangent(),
		roots:    make([]float64, len(blocks)),
		step:     it.NewTangent(),
	}
	it.keep(&r.mean, &r.roots)
	return r.advance, nil
}

type adamRun struct {
	it       *Iterate
	rate     schedule
	momentum float64
	blocks   []int

	mean  []float64 // m
	roots []float64 // √v of each block, which cannot overflow as v can
	step  []float64
}

func (r *adamRun) advance() error {
	const beta2 = 0.999

	it, g := r.it, r.it.Gradient()
	if !g.Finite() {
		return it.Diverge()
	}

	beta1 := momentumIn(cmp.Or(it.scheduled.momentum, r.momentum))
	floats.Scale(beta1, r.mean)
	floats.AddScaled(r.mean, 1-beta1, g.Tangent)

	t := float64(it.Steps() + 1)
	size := r.rate.at(it) * math.Sqrt(1-math.Pow(beta2, t)) / (1 - math.Pow(beta1, t))

	from := 0
	for k, length := range r.blocks {
		to := from + length
		r.roots[k] = math.Hypot(math.Sqrt(beta2)*r.roots[k], math.Sqrt(1-beta2)*floats.Norm(g.Tangent[from:to], 2))
		if r.roots[k] > 0 {
			floats.ScaleTo(r.step[from:to], -size/r.roots[k], r.mean[from:to])
		}
		from = to
	}
	return r.rate.move(it, r.step, r.mean)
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
