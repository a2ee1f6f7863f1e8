package model

import "gonum.org/v1/gonum/floats"

// RCG is Riemannian conjugate gradients on the full loss, with a strong Wolfe line search along
//
//	S = −a·g + β·s,  β = max(0, a·g·y / s·y),
//
// where a, g, s and y are as in [RGD]. This is the rule of Hestenes and Stiefel (1952), which makes S conjugate to s.
// Where β would be negative, the method restarts.
type RCG struct{}

// Name returns "rcg".
func (RCG) Name() string { return "rcg" }

// Start implements [Optimizer].
func (o RCG) Start(it *Iterate) (Step, error) {
	return newDescent(it, o, tightSearch).advance, it.needsFull(o)
}

func (RCG) propose(d *descent, dst []float64) bool {
	curvature := d.it.Inner(d.step, d.change)
	floats.ScaleTo(dst, -d.inverseCurvature(), d.gradient)

	beta := max(0, -d.it.Inner(dst, d.change)/curvature)
	floats.AddScaled(dst, beta, d.step)
	return curvature > 0
}

func (RCG) forget() {}
