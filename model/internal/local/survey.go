package local

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/tasks/geometry"
)

const (
	epsilon = 0x1p-52

	// LossNoise is the share of the loss by which rounding may change it. It is far above epsilon, since a loss is a
	// sum of terms that cancel. With less, rounding would pass for a lower loss, and a minimum would never be accepted.
	LossNoise = 1e-10

	// margin is how many times its noise a slope or a curvature must be to count. The noise is known from a few samples
	// only, and noise over a tiny curvature is a long Newton step.
	margin = 3

	// underflowing is a gradient that no problem has, but on its way out of float64's range. Without it, the far end of
	// a slope such as exp(−x) would pass for a flat minimum.
	underflowing = 1e-250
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

	// At the point.
	loss      float64
	euclidean []float64 // the gradient by the point's entries
	gradient  []float64 // g, by the coordinates
	residue   []float64 // what collapsed directions add to g

	// What a close look measures. In a quick one there is no noise, and every scale is 1.
	jitters [][]float64 // samples of the change of g by rounding
	noise   []float64   // of each entry of g
	scale   []float64   // the change of each coordinate over which the curvature is about 1
	typical float64     // among the scales; zero until they are known
	nudge   float64     // the step of a difference

	newton *subspace       // in which Newton's step was last found
	better *geometry.Point // of a lower loss, if the survey came across one
}

// Survey studies the loss near x.
func (t Target) Survey(x geometry.Point) *Survey {
	s := &Survey{
		Target:        t,
		neighbourhood: newNeighbourhood(t.Geometry, x, t.Reference),
		random:        rand.New(rand.NewPCG(1, 2)),
		euclidean:     make([]float64, len(x.Value)),
	}
	s.loss = t.Loss(s.origin.Value, s.euclidean)
	if !defined(s.loss, s.euclidean) {
		return s
	}

	// Collapsed directions get no coordinates. They are tested apart: the loss must not fall as they grow again.
	s.findCollapsed()
	s.layOut()
	if s.release() {
		return s
	}

	s.gradient = s.zero()
	s.residue = s.zero()
	s.move(slices.Clone(s.origin.Value), s.zero())
	s.pull(s.gradient, s.euclidean)

	singular := slices.ContainsFunc(s.cones, (*cone).hasCollapsed)
	bounded := !singular || s.edgesHold()
	s.Optimal = s.stationary() && bounded && !slices.ContainsFunc(s.patches, s.underflowed)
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
	if !defined(loss, gradient) {
		loss = math.NaN()
	}
	return loss, gradient
}

// rounding is the change of the loss that may be no more than that.
func (s *Survey) rounding() float64 { return LossNoise * math.Abs(s.loss) }

// lower reports whether a loss is surely below that at the point.
func (s *Survey) lower(loss float64) bool { return loss < s.loss-s.rounding() }

// underflowed reports whether a patch's gradient is out of float64's range, as it is far along a slope that never ends.
// A gradient of exactly zero may also be that of a true plateau, so that is judged at the plateau's edge.
func (s *Survey) underflowed(p placed) bool {
	size := floats.Norm(p.values.of(s.euclidean), 1)
	if size == 0 && !s.curved {
		size = s.gradientAtEdge(p)
	}
	return size > 0 && size < underflowing
}

// gradientAtEdge returns the size of the first gradient of a patch that is not zero, on the line from the point back
// to the reference. It bisects the bits of the point's share in that line, so that a share of any size is within reach.
func (s *Survey) gradientAtEdge(p placed) (size float64) {
	const nextToThePoint = 0.999

	value, gradient := slices.Clone(s.euclidean), slices.Clone(s.euclidean)
	sloped, flat := uint64(0), math.Float64bits(nextToThePoint)
	for tried := flat; sloped+1 < flat; tried = sloped + (flat-sloped)/2 {
		share := math.Float64frombits(tried)
		floats.ScaleTo(value, share, s.origin.Value)
		floats.AddScaled(value, 1-share, s.Reference)
		s.Loss(value, gradient)

		if found := floats.Norm(p.values.of(gradient), 1); found == 0 {
			flat = tried
		} else {
			sloped, size = tried, found
		}
	}
	return size
}

func defined(loss float64, gradient []float64) bool { return num.Finite(loss + floats.Sum(gradient)) }

func norm(v []float64) float64 { return floats.Norm(v, 2) }

func largest(v []float64) float64 { return floats.Norm(v, math.Inf(1)) }

// scaled returns a new vector, tv.
func scaled(t float64, v []float64) []float64 { return floats.ScaleTo(make([]float64, len(v)), t, v) }

// entrywise returns a new vector of the products uᵢvᵢ.
func entrywise(u, v []float64) []float64 { return floats.MulTo(make([]float64, len(u)), u, v) }
