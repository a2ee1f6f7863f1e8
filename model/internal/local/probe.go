package local

import (
	"cmp"
	"math"

	"gonum.org/v1/gonum/floats"
)

// hiding·√Near is the share of the displacement that may stay unfound. A random vector has less than that in a given
// direction only rarely, so this sets the chance that a small curvature is missed. With zero, every probe would go
// on to the limit of rounding, and a run of Auto would take many more calls.
const hiding = 0.03

// A finding is what the Lanczos iteration has made of a random displacement e, given only He.
type finding struct {
	unfound []float64 // the part of e that it did not find, in coordinates; nil if that is next to nothing
	usual   float64   // the scaled curvature ‖He‖/‖e‖
	least   float64   // of the scaled curvatures by which it found the rest
}

// probe solves Hx = change, which is He, all in scaled coordinates. It reports false if the loss is undefined nearby,
// or falls along a direction that curves down.
//
// Once the part that is left seems flat, the iteration still goes on to the limit of rounding, unless level, which may
// be nil, accepts that part.
func (s *Survey) probe(e, change []float64, level func(w []float64) bool) (f finding, ok bool) {
	f.usual = norm(change) / norm(e)
	units := s.units()

	flat := false
	m := s.explore(change, func(x, residual []float64) bool {
		left := norm(residual)
		flat = flat || left <= flatness*f.usual

		rest := s.unfound(e, x, units)
		return rest == nil || flat && (left <= gentlest*flatness*f.usual || level != nil && level(rest))
	})
	if m == nil || s.fallsOffSaddle(m) {
		return f, false
	}

	// The solution again, from only those curvatures that stand clear of the differences' error.
	x := make([]float64, len(e))
	f.least = f.usual
	for i, curvature := range m.Values {
		if curvature > margin*m.curvatureNoise[i] && (s.isCloseLook() || curvature > gentlest*f.usual) {
			f.least = min(f.least, curvature)
			floats.AddScaled(x, m.Shares[i]/curvature, row(m.Directions, i))
		}
	}
	floats.Div(x, units)

	f.unfound = s.unfound(e, x, units)
	return f, true
}

// units returns the coordinates' scales, with the typical one for a coordinate that the loss ignores.
func (s *Survey) units() []float64 {
	units := make([]float64, len(s.scale))
	for i, scale := range s.scale {
		units[i] = cmp.Or(scale, s.typical, 1)
	}
	return units
}

// unfound returns e − x in coordinates, without what leads off the space, or nil if that is next to nothing.
func (s *Survey) unfound(e, x, units []float64) []float64 {
	rest := floats.SubTo(make([]float64, len(e)), e, x)
	w := s.along(entrywise(rest, units))

	floats.DivTo(rest, w, units)
	if norm(rest) <= hiding*math.Sqrt(s.Near)*norm(e) {
		return nil
	}
	return w
}

// fallsOffSaddle reports whether the least curvature is surely negative, and the loss bears that out. It tries several
// lengths, since a shallow saddle turns up again soon, and a wide one falls too little over a short step.
func (s *Survey) fallsOffSaddle(m *subspace) bool {
	curvesDown := len(m.Values) > 0 && m.Values[0] < -margin*m.curvatureNoise[0]
	return curvesDown && s.fallsAlong(row(m.Directions, 0), 1, 0.1, 0.01, 0.001)
}
