package local

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

const (
	// Central differences begin at the widest nudge, where their two errors are least in all. They narrow, as far as
	// rounding allows, while the gradient departs from a line by more than mostBend of its change.
	widestNudge, narrowestNudge = 1e-4, 1e-11
	mostBend                    = 0.1
	wallsBend                   = 1.5   // a gradient that changes on one side alone bends by 2
	farthest                    = 1e3   // the longest step along a slope with no curvature
	lastBits                    = 1e-15 // a change of the point that brings out the noise alone
	samples                     = 3     // of the noise and of the Hessian, of which only the size matters
	mostRescalings              = 6     // each takes the root of the unevenness, so this is enough for 1e128
)

// hessian returns the Hessian times v, with the multiple of v that it stepped, and how far the gradient was from changing
// linearly. A quick look takes a forward difference, and any other a central one. The product is nil if the loss is
// undefined there.
func (s *Survey) hessian(v []float64) (product []float64, t, bend float64) {
	longest := floats.Norm(v, math.Inf(1))
	if longest == 0 {
		return slices.Clone(v), 1, 0
	}
	if s.Hessian != nil {
		return s.exactHessian(v, longest), 1 / longest, 0
	}
	t = s.nudge / longest
	up, above := s.at(floats.ScaleTo(slices.Clone(v), t, v))
	down, below, width := 0.0, s.gradient, t
	if s.jitters != nil {
		down, below = s.at(floats.ScaleTo(slices.Clone(v), -t, v))
		width = 2 * t
	}
	if !finite(up + down) {
		return nil, t, math.Inf(1)
	}
	product = floats.SubTo(slices.Clone(v), above, below)
	floats.Add(above, below)
	floats.AddScaled(above, -2, s.gradient)
	bend = floats.Norm(above, 2)
	return floats.ScaleTo(product, 1/width, product), t, bend
}

// exactHessian takes differences of the coordinates alone, which cost no call of the loss.
func (s *Survey) exactHessian(v []float64, longest float64) []float64 {
	value, direction := slices.Clone(s.euclidean), make([]float64, len(s.euclidean))
	product, part := make([]float64, len(v)), make([]float64, len(v))
	for _, t := range []float64{widestNudge / longest, -widestNudge / longest} {
		s.move(value, floats.ScaleTo(part, t, v))
		s.pull(part, s.euclidean)
		floats.AddScaled(direction, 0.5/t, value)
		floats.AddScaled(product, 0.5/t, part)
	}
	clear(part)
	s.move(value, part)
	s.Hessian(s.origin.Value, direction, value)
	s.pull(part, value)
	floats.Add(product, part)
	return product
}

// measure finds the gradient's noise, a nudge over which it changes linearly, and the coordinates' scales. It reports
// false if the loss is undefined however near.
func (s *Survey) measure() bool {
	for range samples {
		loss, change := s.at(floats.ScaleTo(slices.Clone(s.noise), lastBits, signs(len(s.free), s.random)))
		if math.IsNaN(loss) {
			return false
		}
		s.jitters = append(s.jitters, floats.SubTo(change, change, s.gradient))
		for _, p := range s.patches {
			if _, mixed := p.patch.(*surface); mixed { // by its projection, so that no entry is more exact than another
				part := p.coordinates.of(change)
				floats.ScaleTo(part, floats.Norm(part, math.Inf(1)), signs(len(part), s.random))
			}
		}
		for i, x := range change {
			s.noise[i] = max(s.noise[i], math.Abs(x))
		}
	}
	for round, even := 0, false; round < mostRescalings && !even; round++ {
		response, t, bend := s.responses()
		// The nudge shortens until the gradient changes linearly over it. A bend that never fades is a kink.
		for round == 0 && (response == nil || s.bent(response, t, max(bend, floats.Norm(s.noise, 2)), mostBend)) {
			if s.Kinked = s.nudge < narrowestNudge; s.Kinked {
				break
			}
			s.nudge /= 100
			response, t, bend = s.responses()
		}
		if s.Kinked = s.Kinked && response != nil; response == nil {
			return false
		}
		even = s.rescale(response, t, round == 0)
	}
	return true
}

// bent reports whether the gradient departed from a line by more than that share of its change, and more than rounding.
func (s *Survey) bent(product []float64, t, bend, share float64) bool {
	return bend > max(share*t*floats.Norm(product, 2), lossNoise*math.Abs(s.loss))
}

// responses returns the size of the Hessian times random vectors of the present scales, how far it stepped, and the
// least bend that it met.
func (s *Survey) responses() (response []float64, t, bend float64) {
	response, bend = make([]float64, len(s.scale)), math.Inf(1)
	for range samples {
		v := signs(len(s.scale), s.random)
		product, step, own := s.hessian(floats.MulTo(v, v, s.scale))
		if product == nil {
			return nil, 0, own
		}
		for i, x := range product {
			response[i] = math.Hypot(response[i], x/math.Sqrt(samples))
		}
		t, bend = step, min(bend, own)
	}
	return response, t, bend
}

// rescale brings the rows of the scaled Hessian nearer to length 1, as in Ruiz's equilibration, and reports
// whether they were even already.
func (s *Survey) rescale(response []float64, t float64, first bool) (even bool) {
	var sizes, bounded []float64
	for i, r := range response {
		blur := margin * margin * s.noise[i] / t // no curvature is taken to be below that
		size := s.scale[i] * max(r, blur, s.scale[i]*math.Abs(s.gradient[i])/farthest)
		if r > blur {
			sizes = append(sizes, size)
		}
		if size > 0 {
			s.scale[i] /= math.Sqrt(size)
		} else if first {
			s.scale[i] = 0
		}
		if !s.free[i] && s.scale[i] > 0 {
			bounded = append(bounded, s.scale[i])
		}
	}
	if s.typical = slices.Max(s.scale); len(bounded) > 0 {
		s.typical = slices.Sorted(slices.Values(bounded))[len(bounded)/2]
	}
	return len(sizes) == 0 || slight*slices.Max(sizes) < slices.Min(sizes)
}
