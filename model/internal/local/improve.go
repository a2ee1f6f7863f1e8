package local

import (
	"math"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// The damping of Newton's step, beside scaled curvatures of about 1.
const (
	leastDamping = 1e-6 // has next to no effect
	mostDamping  = 1e7  // leaves next to no step

	// hopelessDamping ends the search if the loss no longer shows the step, as it will show no shorter one either.
	hopelessDamping = 0.01
)

// Better returns a point that is nearer to a minimum, or nil if it finds none. It tries Newton's step with ever more
// damping, −(H + μI)⁻¹g, which is the method of Levenberg (1944) and Marquardt (1963).
func (s *Survey) Better() *geometry.Point {
	const fairShare = 0.01 // of the predicted gain; a step that gains less is too long, and a shorter one gains more

	if s.better != nil || s.newton == nil || s.Gain == 0 {
		return s.better
	}

	for damping := 0.0; damping < mostDamping; damping = max(leastDamping, 10*damping) {
		step, gain := s.newton.step(damping)
		loss, gradient := s.at(step)

		// Where the loss's change may be rounding, the gradient, which stays accurate much longer, judges.
		blurred := math.Abs(loss-s.loss) <= s.rounding() || s.length(step) <= s.Near && num.Finite(loss)
		flatter := blurred && norm(entrywise(gradient, s.scale)) < norm(s.signal())/2
		if flatter || s.lower(loss) && s.loss-loss > fairShare*gain {
			s.keepAt(s.lengthen(step, loss, gain))
			break
		}

		if blurred && damping > hopelessDamping {
			break
		}
		// A matrix that is tiny in some direction must grow a good deal before the loss shows it.
		if blurred && damping == 0 && s.length(step) > sizeable && s.fallsAlong(step, 1e2, 1e4, 1e8) {
			break
		}
	}
	return s.better
}

// lengthen doubles a step that gained more than it promised, as happens far from the optimum, while that pays.
func (s *Survey) lengthen(step []float64, loss, gain float64) []float64 {
	const clearlyMore = 1.1 // near the optimum the promise is exact, and a longer step would waste a call

	for pays := s.lower(loss) && s.loss-loss > clearlyMore*gain; pays; {
		longer := scaled(2, step)
		further, _ := s.at(longer)

		pays = further < loss-LossNoise*math.Abs(loss)
		if pays {
			step, loss = longer, further
		}
	}
	return step
}

// fallsAlong looks both ways along a direction, at some lengths, for a lower loss that the gradient does not show. It
// keeps the first that it finds.
func (s *Survey) fallsAlong(direction []float64, lengths ...float64) bool {
	for _, length := range lengths {
		for _, sign := range []float64{1, -1} {
			step := scaled(sign*length/s.length(direction), direction)
			if loss, _ := s.at(step); s.lower(loss) {
				s.keepAt(step)
				return true
			}
		}
	}
	return false
}

// keepAt makes the point with the coordinates v the better one.
func (s *Survey) keepAt(v []float64) {
	value := make([]float64, len(s.euclidean))
	s.move(value, v)
	s.better = new(s.point(value))
}
