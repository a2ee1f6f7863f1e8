package model

import (
	"cmp"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
)

const defaultMemory = 20

// RLBFGS is the Riemannian limited-memory BFGS method on the full loss, with a Wolfe line search along S = −Hg. The
// inverse Hessian H begins as [RGD]'s step size, and learns from each of the last few steps s and changes y of the
// gradient, carried to the current point:
//
//	H ← (I − sy'/s·y) H (I − ys'/s·y) + ss'/s·y
//
// (Nocedal, 1980; on manifolds Huang, Gallivan and Absil, 2015).
type RLBFGS struct {
	Memory int // the number of steps that it remembers; zero means 20
}

// Name returns "rlbfgs".
func (RLBFGS) Name() string { return "rlbfgs" }

// Start implements [Optimizer].
func (o RLBFGS) Start(it *Iterate) (Step, error) {
	if o.Memory < 0 {
		return nil, fault.Inputf("rlbfgs: the memory is %d, but must be a positive number of steps", o.Memory)
	}
	h := &history{memory: cmp.Or(o.Memory, defaultMemory)}
	return newDescent(it, h, looseSearch).advance, it.needsFull(o)
}

// history is H, as the pairs that it has learned from, oldest first.
type history struct {
	memory int
	pairs  []pair
	first  float64 // H before them, which holds in the directions that no pair has seen
}

type pair struct {
	step, change []float64 // s and y
	curvature    float64   // s·y
	alpha        float64   // from the first loop of propose, for the second
}

// propose is the two-loop recursion, which finds −Hg without forming H.
func (h *history) propose(d *descent, dst []float64) bool {
	it := d.it
	for _, p := range h.pairs {
		it.Transport(p.step, p.change)
	}
	h.remember(d)

	floats.ScaleTo(dst, -1, d.gradient)
	for i, p := range slices.Backward(h.pairs) {
		h.pairs[i].alpha = it.Inner(p.step, dst) / p.curvature
		floats.AddScaled(dst, -h.pairs[i].alpha, p.change)
	}

	floats.Scale(h.first, dst)
	for _, p := range h.pairs {
		beta := it.Inner(p.change, dst) / p.curvature
		floats.AddScaled(dst, p.alpha-beta, p.step)
	}
	return len(h.pairs) > 0
}

func (h *history) forget() { h.pairs = h.pairs[:0] }

// remember adds the last step, unless that would make H indefinite.
func (h *history) remember(d *descent) {
	curvature := d.it.Inner(d.step, d.change)
	if curvature <= 0 {
		return
	}

	var p pair
	if len(h.pairs) == h.memory { // the oldest gives up its memory
		p = h.pairs[0]
		h.pairs = slices.Delete(h.pairs, 0, 1)
	} else {
		p.step, p.change = d.it.NewTangent(), d.it.NewTangent()
	}

	copy(p.step, d.step)
	copy(p.change, d.change)
	p.curvature = curvature
	h.pairs = append(h.pairs, p)
	h.first = d.inverseCurvature()
}
