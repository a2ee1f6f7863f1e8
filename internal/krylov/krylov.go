// Package krylov solves for Newton's step from products with the Hessian.
package krylov

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// A System is a symmetric matrix H, and how far to solve with it.
type System struct {
	Times  func(dst, v []float64) error // sets dst to Hv
	Inner  func(u, v []float64) float64
	Limit  int     // of products
	Enough float64 // the norm of a residual at which to stop
	// Radius, unless it is zero, bounds the step. One that meets it, or a curvature that is not positive, ends on it.
	Radius float64
}

// Solve sets step, which arrives zero, by the conjugate gradients of Steihaug and Toint. The residual arrives as the
// right-hand side, and is left as that less H·step.
func (s System) Solve(step, residual []float64) (onEdge bool, err error) {
	direction, product := slices.Clone(residual), make([]float64, len(residual))
	square := s.Inner(residual, residual)
	for i := 0; i < s.Limit && square > s.Enough*s.Enough && !onEdge; i++ {
		if err := s.Times(product, direction); err != nil {
			return false, err
		}
		length := square / s.Inner(direction, product)
		if s.Radius > 0 {
			ss, sd, dd := s.Inner(step, step), s.Inner(step, direction), s.Inner(direction, direction)
			edge := (math.Sqrt(sd*sd+dd*(s.Radius*s.Radius-ss)) - sd) / dd
			onEdge = !(length > 0 && length < edge)
			if onEdge {
				length = edge
			}
		}
		floats.AddScaled(step, length, direction)
		floats.AddScaled(residual, -length, product)
		before := square
		square = s.Inner(residual, residual)
		floats.AddScaledTo(direction, residual, square/before, direction)
	}
	return onEdge, nil
}
