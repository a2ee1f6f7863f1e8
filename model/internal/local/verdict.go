package local

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// A probe is what the solver made of a random displacement.
type probe struct {
	unfound      []float64 // what it did not find; nil if that is next to nothing
	least, usual float64   // of the scaled curvatures that it met
}

const (
	hiding   = 0.03 // times √Near is the share of a displacement that may stay unfound, and so the chance to miss a direction
	flatness = 1e-5 // the share of the usual curvature below which forward differences see none
	gentlest = 1e-7 // the share down to which a direction that seems flat must still be within Near

	forwardNudge     = 1e-7      // about √epsilon, where a forward difference errs least
	roughProducts    = 50        // a step that takes more is better begun anew from where it leads
	sizeable, slight = 0.1, 0.01 // of a step, a gain or a residual: clear of rounding, and next to the whole nothing
)

// quickLook settles most points at one call for each product, as long as the curvatures are alike. It reports false
// if it cannot, or has found a better point.
func (s *Survey) quickLook() bool {
	s.noise, s.scale = make([]float64, len(s.free)), slices.Repeat([]float64{1}, len(s.free))
	s.nudge = forwardNudge / math.Sqrt(math.Sqrt(float64(len(s.free))))
	e := s.along(signs(len(s.free), s.random))
	b, _, _ := s.hessian(e)
	if b == nil || floats.Norm(s.gradient, math.Inf(1)) >= s.Near*floats.Norm(b, math.Inf(1)) {
		return false
	}
	usual := floats.Norm(b, 2) / floats.Norm(e, 2)
	level := func(w []float64) bool {
		return math.Abs(floats.Dot(s.gradient, w)) <= s.Near*min(gentlest*usual, flatness*math.Abs(s.loss))*floats.Norm(w, 2)
	}
	p, ok := s.probe(e, b, level)
	// A coordinate whose own curvature is tiny may hide a slope under the others' rounding.
	tiny := false
	for i, x := range b {
		tiny = tiny || math.Abs(x) < flatness*usual*math.Abs(e[i])
	}
	if !ok || p.unfound != nil && (!level(p.unfound) || s.fallsAlong(p.unfound, sizeable) || tiny) {
		return false
	}
	return s.solveWithin(p.least)
}

// closeLook scales the coordinates by their curvatures, and tells the gradient from its noise.
func (s *Survey) closeLook() bool {
	s.nudge = widestNudge
	if !s.measure() {
		s.typical = 0
		return false
	}
	// A rough step is as good as any while it is long. Only a short one needs making sure of.
	products, signal := 0, floats.Norm(s.signal(), 2)
	short := s.solve(func(_, residual []float64) bool {
		products++
		return products > roughProducts || floats.Norm(residual, 2) <= slight*signal
	})
	if !short || s.Kinked {
		return false
	}
	e := signs(len(s.free), s.random)
	b, _, _ := s.hessian(floats.MulTo(slices.Clone(e), e, s.scale))
	if b == nil {
		return false
	}
	p, ok := s.probe(e, floats.MulTo(b, b, s.scale), func([]float64) bool { return true })
	if ok && p.unfound == nil {
		return s.solveWithin(p.least)
	}
	return ok && s.solveWithin(gentlest*p.usual/10) && s.restsAlong(p.unfound)
}

// probe solves for the displacement e, given its change b of the gradient, both scaled. It may stop at a flat rest that
// is level. It reports false if the loss is undefined nearby, or falls where it curves down.
func (s *Survey) probe(e, b []float64, level func(w []float64) bool) (p probe, ok bool) {
	p.usual = floats.Norm(b, 2) / floats.Norm(e, 2)
	units := slices.Clone(s.scale)
	for i := range units {
		units[i] = cmp.Or(units[i], s.typical, 1)
	}
	found := func(solution []float64) bool {
		rest := floats.SubTo(make([]float64, len(e)), e, solution)
		p.unfound = s.along(floats.MulTo(rest, rest, units))
		return floats.Norm(floats.DivTo(rest, p.unfound, units), 2) <= hiding*math.Sqrt(s.Near)*floats.Norm(e, 2)
	}
	flat := false // the rest changes the gradient by next to nothing
	m := s.explore(b, func(solution, residual []float64) bool {
		left := floats.Norm(residual, 2)
		flat = flat || left <= flatness*p.usual
		return found(solution) || flat && (left <= gentlest*flatness*p.usual || s.jitters == nil && level(p.unfound))
	})
	if m == nil {
		return p, false
	}
	solution := make([]float64, len(e))
	p.least = p.usual
	for i, curvature := range m.Values {
		direction := row(m.Directions, i)
		if i == 0 && curvature < -margin*m.least[0] && s.fallsAlong(direction, 1, sizeable, slight, sizeable*slight) {
			return p, false
		}
		if curvature > margin*m.least[i] && (s.jitters != nil || curvature > gentlest*p.usual) {
			p.least = min(p.least, curvature)
			floats.AddScaled(solution, m.Shares[i]/curvature, direction)
		}
	}
	if found(floats.DivTo(solution, solution, units)) {
		p.unfound = nil
	}
	return p, true
}

// solve finds Newton's step, and reports whether it is short.
func (s *Survey) solve(enough func(solution, residual []float64) bool) bool {
	if s.newton = s.explore(s.signal(), enough); s.newton == nil {
		return false
	}
	step, gain := s.newton.step(0)
	s.Gain = gain
	return s.length(step) <= s.Near
}

// solveWithin is solve until the residual is noise, or cannot hide a long step at the least curvature.
func (s *Survey) solveWithin(least float64) bool {
	enough := func(_, residual []float64) bool {
		for i, x := range residual {
			if left := math.Abs(x); left > s.noise[i]*s.scale[i] && left*s.scale[i] > least*s.Near/2 {
				return false
			}
		}
		return true
	}
	return enough(nil, s.signal()) || s.solve(enough)
}

// restsAlong reports whether, after Newton's step, the slope along w is noise.
func (s *Survey) restsAlong(w []float64) bool {
	step, _ := s.newton.step(0)
	_, gradient := s.at(step)
	slope, noise := floats.Dot(gradient, w), lossNoise*slices.Max(s.noise)*s.length(w)
	for _, jitter := range s.jitters {
		noise = max(noise, math.Abs(floats.Dot(jitter, w)))
	}
	return math.Abs(slope) <= margin*margin*noise+margin*math.Abs(floats.Dot(s.residue, w))
}
