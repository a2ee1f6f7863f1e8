// Package local studies a loss near one point, from its gradients there. It tells whether the point is a minimum in
// every direction, and finds a better one if it is not.
//
// The test is Newton's step, which is the distance left to go however the curvatures differ. That step is believed
// only as far as the same solver finds a random displacement again from its change of the gradient. What it cannot
// find is flat, falling or mismeasured, and is then looked at directly.
package local

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/tasks/geometry"
)

const (
	epsilon      = 0x1p-52
	lossNoise    = 1e-10  // relative changes of the loss that may be rounding
	underflowing = 1e-250 // a gradient that no problem has but on its way out of float64's range
	margin       = 3      // a gradient must be this many times its noise to count
)

// A Target is a loss to survey.
type Target struct {
	// Loss returns the loss at a point's value and sets its Euclidean gradient. It returns NaN where the loss is
	// undefined, and may do so to cut a survey short.
	Loss      func(value, gradient []float64) float64
	Hessian   func(value, direction, product []float64) // or nil
	Geometry  geometry.Geometry
	Reference []float64 // the value of a point of the usual size, such as the start
	Near      float64   // the longest Newton step of a point that counts as a minimum
}

// A Survey is what is known of a loss near a point.
type Survey struct {
	// Optimal says that the point is a minimum, and Singular that a matrix there is singular but for a
	// negligible part.
	Optimal, Singular bool
	// Kinked says that the gradient jumps however short the step.
	Kinked bool
	// Gain is the decrease of the loss that a step is expected to bring.
	Gain float64

	Target
	*neighbourhood
	random *rand.Rand

	loss      float64
	euclidean []float64
	gradient  []float64   // in the coordinates
	residue   []float64   // what collapsed directions add to that
	jitters   [][]float64 // changes of that by rounding; there are none in a quick look
	noise     []float64   // of each entry
	scale     []float64   // the change of each coordinate over which the curvature is about 1
	typical   float64     // among the scales; zero until they are known
	nudge     float64     // over which curvature is measured
	newton    *subspace
	better    *geometry.Point // of a lower loss, if the survey came across one
}

// Survey studies the loss near x.
func (t Target) Survey(x geometry.Point) *Survey {
	s := &Survey{Target: t, neighbourhood: newNeighbourhood(t.Geometry, x, t.Reference), random: rand.New(rand.NewPCG(1, 2))}
	s.euclidean = make([]float64, len(x.Value))
	s.loss = t.Loss(s.origin.Value, s.euclidean)
	if !finite(s.loss + floats.Sum(s.euclidean)) {
		return s
	}
	s.findCollapsed()
	s.number()
	if s.release() {
		return s
	}
	s.gradient, s.residue = make([]float64, len(s.free)), make([]float64, len(s.free))
	s.move(slices.Clone(s.origin.Value), s.gradient)
	s.pull(s.gradient, s.euclidean)
	singular := slices.ContainsFunc(s.cones, func(c *cone) bool { return c.rank < c.vectors.Rows })
	holds := !singular || s.edgesHold()
	s.Optimal = (len(s.free) == 0 || s.quickLook() || s.better == nil && s.closeLook()) && holds && !slices.ContainsFunc(s.patches, s.underflowed)
	s.Singular = s.Optimal && singular
	return s
}

// Misleads reports whether a small gradient hides a lower loss: past a saddle, or where a matrix is much larger.
func (s *Survey) Misleads() bool {
	if s.Optimal || s.better != nil || s.newton == nil {
		return s.better != nil
	}
	step, _ := s.newton.step(0)
	return slices.ContainsFunc(s.patches, func(p placed) bool {
		c, ok := p.patch.(*cone)
		return ok && c.growth(p.coordinates.of(step)) > s.Near
	})
}

// at returns the loss and its gradient at the coordinates v. The loss is NaN unless both are finite.
func (s *Survey) at(v []float64) (loss float64, gradient []float64) {
	value, euclidean := make([]float64, len(s.euclidean)), make([]float64, len(s.euclidean))
	gradient = make([]float64, len(v))
	if !s.move(value, v) {
		return math.NaN(), gradient
	}
	loss = s.Loss(value, euclidean)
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
		value, euclidean := slices.Clone(s.origin.Value), make([]float64, len(s.euclidean))
		for k, c := range s.cones {
			c.resize(value, func(i int) bool { return marks[k][i] }, math.Sqrt(vanished))
		}
		defined := finite(s.Loss(value, euclidean) + floats.Sum(euclidean))
		again = false
		for k, c := range s.cones {
			for i, push := range c.slopes(euclidean) {
				if marks[k][i] && (!defined || push < min(0, 2*slopes[k][i])) {
					marks[k][i], again = false, true
				}
			}
		}
	}
	for k, c := range s.cones {
		c.collapse(marks[k], slopes[k], s.loss)
	}
}

// lower reports whether a loss is surely below that at the point.
func (s *Survey) lower(loss float64) bool { return loss < s.loss-lossNoise*math.Abs(s.loss) }

func finite(x float64) bool { return x-x == 0 }

// edgesHold reports whether the loss is as steep a little way from each singular matrix as at it. One that falls without
// end, like a logarithm, is not. What the collapsed directions add to the gradient is kept, as a kind of noise.
func (s *Survey) edgesHold() bool {
	const away = 1e3 // times the size of the collapsed directions, which is well clear of rounding
	value, euclidean := slices.Clone(s.origin.Value), slices.Clone(s.euclidean)
	for _, c := range s.cones {
		c.resize(value, func(i int) bool { return i >= c.rank }, away)
	}
	s.Loss(value, euclidean)
	s.pull(s.residue, euclidean)
	floats.Scale(1/away, floats.SubTo(s.residue, s.residue, s.gradient))
	return finite(floats.Sum(s.residue)) && !slices.ContainsFunc(s.cones, func(c *cone) bool {
		slope := floats.Sum(c.slopes(s.euclidean)[c.rank:])
		return slope > s.Near*math.Abs(s.loss) && floats.Sum(c.slopes(euclidean)[c.rank:]) < slope/10
	})
}

// underflowed reports whether a patch's gradient is out of float64's range, as it is far along a slope that never ends. A
// gradient of zero is told from that by its size at the edge of the plateau, on the way back to the reference.
func (s *Survey) underflowed(p placed) bool {
	size, value, gradient := floats.Norm(p.values.of(s.euclidean), 1), slices.Clone(s.euclidean), slices.Clone(s.euclidean)
	plateau := size == 0 && !s.curved
	edge := math.Float64bits(0.999) // bits are halved, so that a share of any size is within reach
	for low, middle, high := uint64(0), edge, edge; plateau && low+1 < high; middle = low + (high-low)/2 {
		share := math.Float64frombits(middle)
		s.Loss(floats.AddScaledTo(value, floats.ScaleTo(value, share, s.origin.Value), 1-share, s.Reference), gradient)
		if found := floats.Norm(p.values.of(gradient), 1); found == 0 {
			high = middle
		} else {
			low, size = middle, found
		}
	}
	return size > 0 && size < underflowing
}
