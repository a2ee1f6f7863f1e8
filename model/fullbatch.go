package model

import (
	"cmp"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
)

// RGD is Riemannian gradient descent on the full loss. Its Wolfe line search first tries the
// Barzilai–Borwein step size, which the last step's curvature gives.
type RGD struct{}

// Name returns "rgd".
func (RGD) Name() string { return "rgd" }

// Start implements [Optimizer].
func (o RGD) Start(it *Iterate) (Step, error) {
	return newDescent(it, 0.9, func(d *descent, dst []float64, _ bool) bool {
		size := d.inverseCurvature()
		floats.ScaleTo(dst, -size, d.gradient)
		return size > 0
	}), it.needsFull(o)
}

// inverseCurvature is s·y/y·y for the last step s and the change y of the gradient.
func (d *descent) inverseCurvature() float64 {
	norm := d.it.Norm(d.change)
	return d.it.Inner(d.step, d.change) / norm / norm
}

// RCG is Riemannian conjugate gradients on the full loss, by the Hestenes–Stiefel rule with restarts and
// a strong Wolfe line search.
type RCG struct{}

// Name returns "rcg".
func (RCG) Name() string { return "rcg" }

// Start implements [Optimizer].
func (o RCG) Start(it *Iterate) (Step, error) {
	return newDescent(it, 0.1, func(d *descent, dst []float64, _ bool) bool {
		// With the step size a, the direction is −a·g + βs, and β makes it conjugate to s.
		curvature := it.Inner(d.step, d.change)
		floats.ScaleTo(dst, -d.inverseCurvature(), d.gradient)
		floats.AddScaled(dst, max(0, -it.Inner(dst, d.change)/curvature), d.step)
		return curvature > 0
	}), it.needsFull(o)
}

// RLBFGS is the Riemannian limited-memory BFGS method on the full loss, with a Wolfe line search.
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
	h := &history{memory: cmp.Or(o.Memory, 20)}
	return newDescent(it, 0.9, h.propose), it.needsFull(o)
}

// history is the inverse Hessian that RLBFGS has learned, as pairs of a step and the change of the
// gradient over it, oldest first.
type history struct {
	memory int
	pairs  []pair
	size   float64 // the inverse curvature in the directions that no pair has seen
}

type pair struct {
	step, change     []float64
	curvature, share float64
}

func (h *history) propose(d *descent, dst []float64, fresh bool) bool {
	if fresh {
		h.pairs = h.pairs[:0]
		return false
	}
	for _, p := range h.pairs {
		d.it.Transport(p.step, p.change)
	}
	h.remember(d)
	floats.ScaleTo(dst, -1, d.gradient)
	for i, p := range slices.Backward(h.pairs) {
		h.pairs[i].share = d.it.Inner(p.step, dst) / p.curvature
		floats.AddScaled(dst, -h.pairs[i].share, p.change)
	}
	floats.Scale(h.size, dst)
	for _, p := range h.pairs {
		floats.AddScaled(dst, p.share-d.it.Inner(p.change, dst)/p.curvature, p.step)
	}
	return len(h.pairs) > 0
}

func (h *history) remember(d *descent) {
	curvature := d.it.Inner(d.step, d.change)
	if curvature <= 0 {
		return
	}
	var p pair
	if len(h.pairs) == h.memory {
		p = h.pairs[0]
		h.pairs = slices.Delete(h.pairs, 0, 1)
	} else {
		p.step, p.change = d.it.NewTangent(), d.it.NewTangent()
	}
	copy(p.step, d.step)
	copy(p.change, d.change)
	p.curvature, h.size = curvature, d.inverseCurvature()
	h.pairs = append(h.pairs, p)
}
