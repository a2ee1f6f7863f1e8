package local

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// The damping of Newton's step, beside scaled curvatures of about 1, ranges from no effect to no step.
const leastDamping, mostDamping = 1e-6, 1e7

// Better returns a point that is nearer to a minimum, or nil if it finds none.
func (s *Survey) Better() *geometry.Point {
	if s.better != nil || s.newton == nil || s.Gain == 0 {
		return s.better
	}
	for damping := 0.0; damping < mostDamping; damping = max(leastDamping, 10*damping) {
		step, gain := s.newton.step(damping)
		loss, gradient := s.at(step)
		// Where the loss's change may be rounding, the gradient, which stays accurate much longer, judges.
		blurred := math.Abs(loss-s.loss) <= lossNoise*math.Abs(s.loss) || s.length(step) <= s.Near && finite(loss)
		if blurred && floats.Norm(floats.MulTo(gradient, gradient, s.scale), 2) < floats.Norm(s.signal(), 2)/2 ||
			s.lower(loss) && s.loss-loss > slight*gain {
			s.keepAt(s.lengthen(step, loss, gain))
			break
		}
		// A matrix that is tiny in some direction must grow a good deal before the loss shows it.
		if blurred && (damping > slight || damping == 0 && s.length(step) > sizeable && s.fallsAlong(step, 1e2, 1e4, 1e8)) {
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
	value := make([]float64, len(s.euclidean))
	s.move(value, v)
	s.better = new(s.point(value))
}

// release looks for a lower loss where collapsed directions grow again. No step in the neighbourhood can find that,
// since their gradient there has vanished with them.
func (s *Survey) release() bool {
	direction, falling := make([]float64, len(s.euclidean)), make([]batch.Matrices, len(s.cones))
	for k, c := range s.cones {
		if falling[k] = c.falling(s.euclidean); falling[k].Rows > 0 {
			batch.MulSym(c.matrix(direction), falling[k].T(), falling[k])
		}
	}
	found := s.grow(direction)
	for k, c := range s.cones {
		for i := 0; i < falling[k].Rows && !found; i++ { // one that has little to gain can hold back the rest
			clear(direction)
			w := rows(falling[k], i, i+1)
			batch.MulSym(c.matrix(direction), w.T(), w)
			found = s.grow(direction)
		}
	}
	return found
}

// grow searches along a semidefinite direction, and reports whether it found a lower loss.
func (s *Survey) grow(direction []float64) bool {
	slope := floats.Dot(direction, s.euclidean)
	if slope >= 0 {
		return false
	}
	value, euclidean, least := slices.Clone(s.origin.Value), slices.Clone(s.origin.Value), s.loss
	var best []float64
	// A length is the decrease that the slope predicts. It grows by ever smaller factors while the loss falls.
	length := max(50*epsilon*math.Abs(s.loss), underflowing)
	for factor := 1e3; factor > 1.5 && finite(length); {
		loss := s.Loss(floats.AddScaledTo(value, s.origin.Value, -factor*length/slope, direction), euclidean)
		if !finite(loss) || floats.Dot(direction, euclidean) >= 0 {
			factor = math.Sqrt(factor)
		} else if length *= factor; loss > s.loss+lossNoise*math.Abs(s.loss) {
			break // the slope is noise
		}
		if loss < least {
			least, best = loss, slices.Clone(value)
		}
	}
	if s.lower(least) {
		s.better = new(s.point(best))
	}
	return s.better != nil
}

// fallsAlong looks both ways along a direction, at some lengths, for a lower loss that the gradient does not show.
func (s *Survey) fallsAlong(direction []float64, lengths ...float64) bool {
	for _, length := range lengths {
		for _, sign := range []float64{1, -1} {
			step := floats.ScaleTo(slices.Clone(direction), sign*length/s.length(direction), direction)
			if loss, _ := s.at(step); s.lower(loss) {
				s.keepAt(step)
				return true
			}
		}
	}
	return false
}
