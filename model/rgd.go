package model

import "gonum.org/v1/gonum/floats"

// RGD is Riemannian gradient descent on the full loss, with a Wolfe line search. That first tries the step
//
//	S = −a·g,  a = s·y / y·y
//
// of Barzilai and Borwein (1988), where g is the gradient, s the last step, and y the change of g over that.
type RGD struct{}

// Name returns "rgd".
func (RGD) Name() string { return "rgd" }

// Start implements [Optimizer].
func (o RGD) Start(it *Iterate) (Step, error) {
	return newDescent(it, o, looseSearch).advance, it.needsFull(o)
}

func (RGD) propose(d *descent, dst []float64) bool {
	a := d.inverseCurvature()
	floats.ScaleTo(dst, -a, d.gradient)
	return a > 0
}

func (RGD) forget() {}
