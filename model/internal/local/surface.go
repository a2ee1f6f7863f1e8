package local

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/tasks/geometry"
)

// A surface is the patch of a geometry with a constraint, such as a sphere. Its own steps are the coordinates.
type surface struct {
	geometry.Factor
	origin     geometry.Point
	there      geometry.Point // the point last moved to
	step       []float64      // scratch
	dotProduct bool           // that is its metric
}

func newSurface(g geometry.Factor, x geometry.Point) *surface {
	const rounding = 1e-12

	_, _, n := geometry.Sizes(g)
	v := randomSigns(n, rand.New(rand.NewPCG(1, 1)))
	g.Project(v, x)
	dotProduct := math.Abs(g.Inner(x, v, v)/floats.Dot(v, v)-1) < rounding

	return &surface{Factor: g, origin: x.Clone(), there: x.Clone(), step: v, dotProduct: dotProduct}
}

func (s *surface) size() int { return len(s.step) }

func (s *surface) move(value, v []float64) bool {
	copy(s.step, v)
	s.Project(s.step, s.origin)

	ok := s.Retract(s.there, s.origin, s.step)
	copy(value, s.there.Value)
	return ok
}

func (s *surface) pull(gradient, euclidean []float64) {
	s.Gradient(gradient, s.there, slices.Clone(euclidean))
	s.Transport(gradient, s.there, s.origin)
	if s.dotProduct {
		return
	}

	// Under another metric, the slope in a coordinate is the gradient's inner product with that coordinate's step.
	riemannian := slices.Clone(gradient)
	for i := range gradient {
		clear(s.step)
		s.step[i] = 1
		s.Project(s.step, s.origin)
		gradient[i] = s.Inner(s.origin, riemannian, s.step)
	}
}
