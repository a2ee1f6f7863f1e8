package local

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
)

// Better returns the value of a point that is nearer to a minimum, or nil if it finds none.
func (s *Survey) Better() []float64 {
	if s.better != nil || s.newton == nil || s.Gain == 0 {
		return s.better
	}
	for damping := 0.0; damping < 1e7; damping = max(1e-6, 10*damping) {
		step, gain := s.newton.step(damping)
		loss, gradient := s.at(step)
		// Where the loss's change may be rounding, the gradient, which stays accurate much longer, judges.
		blurred := math.Abs(loss-s.loss) <= lossNoise*math.Abs(s.loss) || s.length(step) <= near && finite(loss)
		if blurred && floats.Norm(floats.MulTo(gradient, gradient, s.scale), 2) < floats.Norm(s.signal(), 2)/2 ||
			s.lower(loss) && s.loss-loss > 0.01*gain {
			s.keepAt(s.lengthen(step, loss, gain))
			break
		}
		if blurred && damping > 1e-2 {
			break
		}
	}
	return s.better
}

// lengthen doubles a step that gained more than it promised, as happens far from the optimum, while that pays.
func (s *Survey) lengthen(step []float64, loss, gain float64) []float64 {
	for again := s.lower(loss) && s.loss-loss > 1.1*gain; again; {
		longer := floats.ScaleTo(make([]float64, len(step)), 2, step)
		further, _ := s.at(longer)
		if again = further < loss-lossNoise*math.Abs(loss); again {
			step, loss = longer, further
		}
	}
	return step
}

func (s *Survey) keepAt(v []float64) {
	value := make([]float64, len(s.origin))
	s.move(value, v)
	s.keep(value)
}

// release looks for a lower loss where collapsed directions grow again. No step in the neighbourhood can find that,
// since their gradient there has vanished with them.
func (s *Survey) release() bool {
	direction, falling := make([]float64, len(s.origin)), make([]batch.Matrices, len(s.cones))
	for k, c := range s.cones {
		if falling[k] = c.falling(s.euclidean); falling[k].Rows > 0 {
			batch.MulSym(c.matrix(direction), falling[k].T(), falling[k])
		}
	}
	if s.grow(direction) {
		return true
	}
	// One that has little to gain can hold back the rest, so try each alone.
	for k, c := range s.cones {
		for i := range falling[k].Rows {
			clear(direction)
			w := rows(falling[k], i, i+1)
			if batch.MulSym(c.matrix(direction), w.T(), w); s.grow(direction) {
				return true
			}
		}
	}
	return false
}

// grow searches along a semidefinite direction, and reports whether it found a lower loss.
func (s *Survey) grow(direction []float64) bool {
	slope := floats.Dot(direction, s.euclidean)
	if slope >= 0 {
		return false
	}
	value, euclidean, least := slices.Clone(s.origin), slices.Clone(s.origin), s.loss
	var best []float64
	// A length is the decrease that the slope predicts. It grows by ever smaller factors while the loss falls.
	length := max(1e-14*math.Abs(s.loss), 1e-200)
	for factor := 1e3; factor > 1.5 && finite(length); {
		loss := s.f(floats.AddScaledTo(value, s.origin, -factor*length/slope, direction), euclidean)
		if !finite(loss) || floats.Dot(direction, euclidean) >= 0 {
			factor = math.Sqrt(factor)
		} else if length *= factor; loss > s.loss+lossNoise*math.Abs(s.loss) {
			break // the slope is noise
		}
		if loss < least {
			least, best = loss, slices.Clone(value)
		}
	}
	if !s.lower(least) {
		return false
	}
	s.keep(best)
	s.Gain = s.loss - least
	return true
}

// saddle looks for a lower loss along a direction of negative curvature, which the gradient does not show.
func (s *Survey) saddle() bool {
	limit := 6
	if slices.ContainsFunc(s.patches, func(p placed) bool { _, ok := p.patch.(*surface); return ok }) {
		limit = 30 // a closed surface always has saddles
	}
	start := signs(len(s.scale), s.random)
	for i, scale := range s.scale {
		if scale == 0 {
			start[i] = 0
		}
	}
	m := s.explore(start, limit, false)
	if m == nil {
		return true
	}
	if len(m.curvature) == 0 || m.curvature[0] > -max(1e-6, margin*m.least[0]) {
		return false
	}
	direction := row(m.directions, 0)
	for length := 1.0; math.Abs(length) > nudge; length /= -2 {
		t := length / s.length(direction)
		step := floats.ScaleTo(start, t, direction)
		if loss, _ := s.at(step); s.lower(loss) && loss-s.loss < m.curvature[0]*t*t/8 {
			s.keepAt(step)
			s.Gain = s.loss - loss
			return true
		}
	}
	return false
}
