package local

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// Curvatures, as shares of the usual one, which is ‖He‖/‖e‖ for the probe's displacement e.
const (
	// flatness is the curvature below which forward differences see only their own error. A direction below it counts
	// as flat. Without it, the probe would spend its calls on a direction that the loss ignores, as Tyler's does the
	// scale.
	flatness = 1e-5

	// gentlest is the curvature that a direction which seems flat is taken to have, so its slope must be small enough
	// for that. Without it, any slope would pass along a valley whose walls are stiff.
	gentlest = 1e-7
)

// sizeable is a step that is long enough for the loss to show more than rounding, and yet is near the point.
const sizeable = 0.1

// stationary reports whether Newton's step is short in all the coordinates, and no direction curves down.
func (s *Survey) stationary() bool {
	if len(s.free) == 0 || s.quickLook() {
		return true
	}
	return s.better == nil && s.closeLook()
}

// quickLook accepts a minimum whose curvatures are alike, at one call for each product with H. It reports false if it
// cannot tell, or has found a better point.
func (s *Survey) quickLook() bool {
	// forwardNudge is about √epsilon. Over a longer step the curvature changes, and over a shorter one rounding wins.
	const forwardNudge = 1e-7

	n := len(s.free)
	s.noise = s.zero()
	s.scale = slices.Repeat([]float64{1}, n)
	s.nudge = forwardNudge / math.Sqrt(math.Sqrt(float64(n)))

	e := s.along(randomSigns(n, s.random))
	change := s.hessian(e).value
	if change == nil || largest(s.gradient) >= s.Near*largest(change) { // too far even at the usual curvature
		return false
	}

	usual := norm(change) / norm(e)
	level := func(w []float64) bool { return s.isLevel(w, usual) }
	p, ok := s.probe(e, change, level)
	if !ok {
		return false
	}

	// What the probe has not found must be flat: with no slope, and with no lower loss further along.
	if w := p.unfound; w != nil && (!level(w) || s.fallsAlong(w, sizeable) || hasFlatCoordinate(e, change, usual)) {
		return false
	}
	return s.stepIsSurelyShort(p.least)
}

// isLevel reports whether the slope along w is so small that the minimum there is Near even at the gentlest curvature.
// It must be negligible beside the loss too, since one stiff direction can make the usual curvature vast.
func (s *Survey) isLevel(w []float64, usual float64) bool {
	curvature := min(gentlest*usual, flatness*math.Abs(s.loss))
	return math.Abs(floats.Dot(s.gradient, w)) <= s.Near*curvature*norm(w)
}

// hasFlatCoordinate reports whether an entry of the gradient hardly changes over e. That coordinate may just have
// another unit, and hide its slope under the others' rounding, so only a close look can tell.
func hasFlatCoordinate(e, change []float64, usual float64) bool {
	for i := range e {
		if math.Abs(change[i]) < flatness*usual*math.Abs(e[i]) {
			return true
		}
	}
	return false
}

// closeLook decides where the curvatures differ by many orders, or the gradient is noisy. It takes central
// differences, scales the coordinates by their curvatures, and tells the gradient from its noise.
func (s *Survey) closeLook() bool {
	s.nudge = widestNudge
	if !s.measure() {
		s.typical = 0
		return false
	}

	// A rough step is as good as any while it is long. Only a short one needs making sure of.
	if !s.roughStepIsShort() || s.Kinked {
		return false
	}

	e := randomSigns(len(s.free), s.random)
	change := s.hessian(entrywise(e, s.scale)).value
	if change == nil {
		return false
	}
	p, ok := s.probe(e, entrywise(change, s.scale), nil)
	if !ok {
		return false
	}

	if p.unfound == nil {
		return s.stepIsSurelyShort(p.least)
	}
	// The probe has given up, so the least curvature is not known, and is taken to be an order below the gentlest.
	return s.stepIsSurelyShort(gentlest*p.usual/10) && s.restsAlong(p.unfound)
}

// roughStepIsShort finds Newton's step well enough to take it, and reports whether it is within Near.
func (s *Survey) roughStepIsShort() bool {
	// Without these limits, a point that is far from the minimum would cost hundreds of calls for digits of no use.
	const (
		mostProducts = 50
		residualLeft = 0.01 // of the gradient
	)

	products, signal := 0, norm(s.signal())
	return s.stepIsShort(func(_, residual []float64) bool {
		products++
		return products > mostProducts || norm(residual) <= residualLeft*signal
	})
}

// stepIsSurelyShort reports whether Newton's step is within Near, if no scaled curvature is below the least. It solves
// until each entry of the residual is noise, or could add no more than half of Near at that curvature.
func (s *Survey) stepIsSurelyShort(least float64) bool {
	enough := func(_, residual []float64) bool {
		for i, entry := range residual {
			left := math.Abs(entry)
			if left > s.noise[i]*s.scale[i] && left*s.scale[i] > least*s.Near/2 {
				return false
			}
		}
		return true
	}
	return enough(nil, s.signal()) || s.stepIsShort(enough)
}

// stepIsShort solves for Newton's step until enough says so, keeps it, and reports whether it is within Near.
func (s *Survey) stepIsShort(enough stoppingRule) bool {
	s.newton = s.explore(s.signal(), enough)
	if s.newton == nil {
		return false
	}

	step, gain := s.newton.step(0)
	s.Gain = gain
	return s.length(step) <= s.Near
}

// restsAlong reports whether the slope along the flat direction w is noise. It is taken after Newton's step, since w is
// not exact, and so until then has a share of the slopes in the other directions.
func (s *Survey) restsAlong(w []float64) bool {
	step, _ := s.newton.step(0)
	_, gradient := s.at(step)
	slope := math.Abs(floats.Dot(gradient, w))

	noise := LossNoise * slices.Max(s.noise) * s.length(w) // for where the samples happen to have none along w
	for _, jitter := range s.jitters {
		noise = max(noise, math.Abs(floats.Dot(jitter, w)))
	}
	return slope <= margin*margin*noise+margin*math.Abs(floats.Dot(s.residue, w))
}
