// Package local studies a loss near one point, from differences of its gradient. It tells whether the point is
// a minimum in every direction, and finds a better one if it is not.
//
// The test is Newton's step, which is the distance left to go however the curvatures differ. A gradient that
// rounding can explain counts as zero, which is what tells a flat direction from a gentle one.
package local

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/geometry"
)

const (
	epsilon   = 0x1p-52
	near      = 1e-6  // the longest Newton step of a point that counts as a minimum
	nudge     = 1e-4  // over which curvature is measured
	lossNoise = 1e-10 // relative changes of the loss that may be rounding
	margin    = 3     // a gradient must be this many times its noise to count
)

// A Loss returns the loss at a point's value and sets its Euclidean gradient. It returns NaN where the loss is
// undefined, and may do so to cut a survey short.
type Loss func(value, gradient []float64) float64

// A Survey is what is known of a loss near a point.
type Survey struct {
	// Optimal says that the point is a minimum, and Singular that a matrix there is singular but for a
	// negligible part.
	Optimal, Singular bool

	// Gain is the decrease of the loss that a step is expected to bring.
	Gain float64

	*neighbourhood
	f      Loss
	random *rand.Rand

	loss      float64
	euclidean []float64
	gradient  []float64 // in the neighbourhood
	noise     []float64 // of each entry of that
	scale     []float64 // the change of each coordinate over which the curvature is about 1
	reach     []float64 // and the change that counts as large
	typical   float64   // among the scales; zero until they are known
	newton    *subspace
	better    []float64 // the value of a point with a lower loss, if the survey came across one
}

// NewSurvey studies f near x. The reference is the value of a point of the usual size, such as the start.
func NewSurvey(f Loss, g geometry.Geometry, x geometry.Point, reference []float64) *Survey {
	s := &Survey{neighbourhood: newNeighbourhood(g, x, reference), f: f, random: rand.New(rand.NewPCG(1, 2))}
	s.euclidean = make([]float64, len(x.Value))
	if s.loss = f(s.origin, s.euclidean); !finite(s.loss + floats.Sum(s.euclidean)) {
		return s
	}
	s.findCollapsed()
	if s.number(); s.release() {
		return s
	}
	smooth, ok := s.measure()
	if ok && s.turnPlain() {
		_, ok = s.measure()
	}
	if !ok {
		s.typical = 0
		return s
	}
	// A rough step is as good as any while it is long. Only a short one needs making sure of.
	for _, rough := range []bool{true, false} {
		if s.newton = s.explore(s.signal(), s.longest(), rough); s.newton == nil {
			return s
		}
		var step []float64
		if step, s.Gain = s.newton.step(0); !s.short(step) {
			return s
		}
	}
	s.Optimal = smooth && !s.saddle()
	s.Singular = s.Optimal && slices.ContainsFunc(s.cones, func(c *cone) bool { return c.rank < c.vectors.Rows })
	return s
}

// at returns the loss and its gradient at the coordinates v. The loss is NaN unless both are finite.
func (s *Survey) at(v []float64) (loss float64, gradient []float64) {
	value, euclidean := make([]float64, len(s.origin)), make([]float64, len(s.origin))
	gradient = make([]float64, len(v))
	if !s.move(value, v) {
		return math.NaN(), gradient
	}
	loss = s.f(value, euclidean)
	s.pull(gradient, euclidean)
	if !finite(loss + floats.Sum(gradient)) {
		loss = math.NaN()
	}
	return loss, gradient
}

// findCollapsed tells each cone which of its directions have collapsed. A small direction may just as well
// belong at a small size. It shows that by pushing back when it is made smaller still.
func (s *Survey) findCollapsed() {
	marks, slopes := make([][]bool, len(s.cones)), make([][]float64, len(s.cones))
	for k, c := range s.cones {
		slopes[k] = c.slopes(s.euclidean)
		marks[k] = c.negligible(slopes[k], s.loss)
	}
	for again := true; again && slices.Contains(slices.Concat(marks...), true); {
		value, euclidean := slices.Clone(s.origin), make([]float64, len(s.origin))
		for k, c := range s.cones {
			c.without(value, marks[k])
		}
		defined := finite(s.f(value, euclidean) + floats.Sum(euclidean))
		again = false
		for k, c := range s.cones {
			push := c.slopes(euclidean)
			for i := range push {
				if marks[k][i] = marks[k][i] && defined; !marks[k][i] || push[i] >= min(0, 2*slopes[k][i]) {
					push[i] = 0
				}
			}
			// Taking out a direction that belongs upsets the others, so only the hardest pushes count.
			for i, hardest := 0, slices.Min(push); i < len(push); i++ {
				if push[i] < 1e-3*hardest {
					marks[k][i], again = false, true
				}
			}
		}
	}
	for k, c := range s.cones {
		c.collapse(marks[k], slopes[k], s.loss)
	}
}

// short reports whether a step is too short to matter. A plain number is also held to the accuracy that its
// curvature calls for, beside that of the matrices.
func (s *Survey) short(step []float64) bool {
	for i, free := range s.free {
		if free && math.Abs(step[i]) > near*s.reach[i] {
			return false
		}
	}
	return s.length(step) <= near
}

// lower reports whether a loss is surely below that at the point.
func (s *Survey) lower(loss float64) bool { return loss < s.loss-lossNoise*math.Abs(s.loss) }

// keep makes value the better point, mending what rounding did to a nearly singular matrix.
func (s *Survey) keep(value []float64) {
	for _, c := range s.cones {
		if m := c.matrix(value); spd.Validate(m) != nil {
			geometry.Lift(m)
		}
	}
	s.better = value
}

func finite(x float64) bool { return x-x == 0 }
