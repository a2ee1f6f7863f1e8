package local

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/num"
)

const (
	// widestNudge is the step at which a central difference's two errors, of rounding and of bending, are least in all.
	widestNudge = 1e-4
	// narrowestNudge is the step below which a difference has too few digits. A bend that is left there is a kink.
	narrowestNudge = 1e-11
	// mostBend is the share of its change by which the gradient may depart from a line over the nudge. With more, the
	// curvature is not that at the point, as for a loss that is smoothed over a very short distance.
	mostBend = 0.1

	// samples are taken of the noise, and of the Hessian's rows. Only their sizes matter, but one may be zero by
	// chance.
	samples = 3
)

// A product is the Hessian times a vector v.
type product struct {
	value []float64 // nil if the loss is undefined at the ends of the difference
	step  float64   // the multiple t of v that the difference stepped
	bend  float64   // how far the gradient was from changing linearly: ‖g(tv) − 2g(0) + g(−tv)‖
}

// isCloseLook reports whether the gradient's noise has been measured.
func (s *Survey) isCloseLook() bool { return s.jitters != nil }

// hessian returns Hv. That is (g(tv) − g(0))/t in a quick look, and (g(tv) − g(−tv))/2t in a close one.
func (s *Survey) hessian(v []float64) product {
	longest := largest(v)
	if longest == 0 {
		return product{value: slices.Clone(v), step: 1}
	}
	if s.Hessian != nil {
		return product{value: s.exactHessian(v, longest), step: 1 / longest}
	}

	t := s.nudge / longest
	lossAhead, ahead := s.at(scaled(t, v))
	lossBehind, behind := 0.0, s.gradient
	width := t
	if s.isCloseLook() {
		lossBehind, behind = s.at(scaled(-t, v))
		width = 2 * t
	}
	if !num.Finite(lossAhead + lossBehind) {
		return product{}
	}

	value := floats.SubTo(s.zero(), ahead, behind)
	floats.Scale(1/width, value)

	floats.Add(ahead, behind)
	floats.AddScaled(ahead, -2, s.gradient)
	return product{value: value, step: t, bend: norm(ahead)}
}

// exactHessian uses the target's Euclidean Hessian ∇²f. With J the derivative of the point by the coordinates, and G
// the Euclidean gradient, Hv = J'∇²f·Jv + (the change of J' along v)·G. Both Jv and the second term come from
// differences of the coordinates alone, which cost no call of the loss.
func (s *Survey) exactHessian(v []float64, longest float64) []float64 {
	value, direction := slices.Clone(s.euclidean), make([]float64, len(s.euclidean))
	sum, term := s.zero(), s.zero()
	for _, t := range []float64{widestNudge / longest, -widestNudge / longest} {
		s.move(value, scaled(t, v))
		s.pull(term, s.euclidean)
		floats.AddScaled(direction, 0.5/t, value)
		floats.AddScaled(sum, 0.5/t, term)
	}

	s.move(value, s.zero())
	s.Hessian(s.origin.Value, direction, value)
	s.pull(term, value)
	floats.Add(sum, term)
	return sum
}

// bent reports whether a bend is more than that share of the gradient's change, and more than rounding.
func (s *Survey) bent(p product, bend, share float64) bool {
	return bend > max(share*p.step*norm(p.value), s.rounding())
}

// measure finds the gradient's noise, a nudge over which it changes linearly, and the coordinates' scales. It reports
// false if the loss is undefined however near.
func (s *Survey) measure() bool {
	const mostRescalings = 6 // each takes the root of the unevenness, so this is enough for 1e128

	if !s.measureNoise() {
		return false
	}

	rows := s.narrowNudge()
	for round := 1; rows.value != nil; round++ {
		even := s.rescale(rows, round == 1)
		if even || round == mostRescalings {
			return true
		}
		rows = s.rowSizes()
	}

	s.Kinked = false
	return false
}

// measureNoise changes the point in its last bits, where all that the gradient can change by is rounding.
func (s *Survey) measureNoise() bool {
	const lastBits = 1e-15

	for range samples {
		loss, jitter := s.at(scaled(lastBits, randomSigns(len(s.free), s.random)))
		if math.IsNaN(loss) {
			return false
		}
		floats.Sub(jitter, s.gradient)
		s.jitters = append(s.jitters, jitter)

		// A surface's projection mixes its entries, so none is more exact than another.
		for _, p := range s.patches {
			if _, mixed := p.patch.(*surface); mixed {
				own := p.coordinates.of(jitter)
				floats.ScaleTo(own, largest(own), randomSigns(len(own), s.random))
			}
		}
		for i, change := range jitter {
			s.noise[i] = max(s.noise[i], math.Abs(change))
		}
	}
	return true
}

// narrowNudge shortens the nudge until the gradient changes linearly over it, and returns the rowSizes there.
func (s *Survey) narrowNudge() product {
	for {
		rows := s.rowSizes()
		if rows.value != nil && !s.bent(rows, max(rows.bend, norm(s.noise)), mostBend) {
			return rows
		}
		if s.nudge < narrowestNudge {
			s.Kinked = true
			return rows
		}
		s.nudge /= 100
	}
}

// rowSizes estimates the length of each row of HD, as the root mean square of its products with random signs. Its bend
// is the least that they have.
func (s *Survey) rowSizes() product {
	rows := product{value: s.zero(), bend: math.Inf(1)}
	for range samples {
		p := s.hessian(entrywise(randomSigns(len(s.scale), s.random), s.scale))
		if p.value == nil {
			return product{}
		}

		for i, entry := range p.value {
			rows.value[i] = math.Hypot(rows.value[i], entry/math.Sqrt(samples))
		}
		rows.step = p.step
		rows.bend = min(rows.bend, p.bend)
	}
	return rows
}

// rescale divides each scale by the root of the length of its row of DHD, which is a round of the equilibration of
// Ruiz (2001). It reports whether those lengths were even already.
func (s *Survey) rescale(rows product, first bool) (even bool) {
	const (
		farthest = 1e3  // the longest step along a slope with no curvature, whose scale would else be infinite
		alike    = 0.01 // a ratio of lengths that the Lanczos iteration overcomes in fewer calls than a round takes
	)

	var measured []float64 // the lengths that stand clear of noise
	for i, size := range rows.value {
		noise := margin * margin * s.noise[i] / rows.step
		length := s.scale[i] * max(size, noise, s.scale[i]*math.Abs(s.gradient[i])/farthest)
		if size > noise {
			measured = append(measured, length)
		}

		if length > 0 {
			s.scale[i] /= math.Sqrt(length)
		} else if first {
			s.scale[i] = 0 // the loss ignores this coordinate
		}
	}

	s.typical = s.typicalScale()
	return len(measured) == 0 || alike*slices.Max(measured) < slices.Min(measured)
}

// typicalScale is the median among the coordinates that have a natural unit or, if none has, the largest.
func (s *Survey) typicalScale() float64 {
	var natural []float64
	for i, scale := range s.scale {
		if !s.free[i] && scale > 0 {
			natural = append(natural, scale)
		}
	}
	if len(natural) == 0 {
		return slices.Max(s.scale)
	}

	slices.Sort(natural)
	return natural[len(natural)/2]
}
