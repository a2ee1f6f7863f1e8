package local

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/tasks/geometry"
)

// A neighbourhood gives coordinates to the points near one point, which has the coordinates zero. A change of 1 in
// a coordinate is about as large as the thing that it changes.
type neighbourhood struct {
	origin  geometry.Point
	curved  bool // whether there is a surface
	patches []placed
	cones   []*cone
	free    []bool // whether each coordinate is a plain number, whose proper unit only the loss knows
}

// A patch is the neighbourhood of one matrix, or of one factor of a product.
type patch interface {
	// size counts the coordinates.
	size() int
	// move changes value, which arrives as the origin's, to the point with the coordinates v.
	move(value, v []float64) bool
	// pull turns the Euclidean gradient at the point last moved to into the gradient in coordinates.
	pull(gradient, euclidean []float64)
}

type placed struct {
	patch
	values, coordinates span
}

type span struct{ from, to int }

func (s span) of(x []float64) []float64 { return x[s.from:s.to:s.to] }

// newNeighbourhood splits x into patches. The reference has the usual size of each entry of a definite matrix.
func newNeighbourhood(g geometry.Geometry, x geometry.Point, reference []float64) *neighbourhood {
	c, from := &neighbourhood{origin: x.Clone()}, 0
	next := func(n int) span {
		from += n
		return span{from - n, from}
	}
	for _, f := range geometry.Factors(g) {
		at := f.Point(x)
		if slices.ContainsFunc(f.Parts(), func(p geometry.Part) bool { return p.Kind == geometry.Constrained }) {
			c.curved, c.patches = true, append(c.patches, placed{patch: newSurface(f, at), values: next(len(at.Value))})
			continue
		}
		for _, part := range f.Parts() {
			if part.Kind == geometry.Free {
				values := next(part.Size())
				c.patches = append(c.patches, placed{patch: newPlain(f.Geometry, values.of(x.Value)), values: values})
			}
			for k := 0; k < part.N && part.Kind == geometry.Definite; k++ {
				m := newCone(next(part.Rows*part.Rows), c.origin.Value, reference, part.Rows)
				c.cones, c.patches = append(c.cones, m), append(c.patches, placed{patch: m, values: m.values})
			}
		}
	}
	return c
}

// number lays out the coordinates, once the cones know which of their directions have collapsed.
func (c *neighbourhood) number() {
	for i, p := range c.patches {
		_, free := p.patch.(*plain)
		c.patches[i].coordinates = span{len(c.free), len(c.free) + p.size()}
		c.free = append(c.free, slices.Repeat([]bool{free}, p.size())...)
	}
}

func (c *neighbourhood) move(value, v []float64) bool {
	copy(value, c.origin.Value)
	for _, p := range c.patches {
		if !p.move(p.values.of(value), p.coordinates.of(v)) {
			return false
		}
	}
	return true
}

func (c *neighbourhood) pull(gradient, euclidean []float64) {
	for _, p := range c.patches {
		p.pull(p.coordinates.of(gradient), p.values.of(euclidean))
	}
}

// point returns a value that was last moved to, with what the surfaces keep about it.
func (c *neighbourhood) point(value []float64) geometry.Point {
	x := geometry.Point{Value: value, Own: slices.Clone(c.origin.Own)}
	for _, p := range c.patches {
		if s, ok := p.patch.(*surface); ok {
			copy(s.Point(x).Own, s.there.Own)
		}
	}
	return x
}

// along returns v without what leads off the space.
func (c *neighbourhood) along(v []float64) []float64 {
	v = slices.Clone(v)
	for _, p := range c.patches {
		if s, ok := p.patch.(*surface); ok {
			s.Project(p.coordinates.of(v), s.origin)
		}
	}
	return v
}

// length is the largest change that v makes to a coordinate.
func (c *neighbourhood) length(v []float64) float64 { return floats.Norm(c.along(v), math.Inf(1)) }

func signs(n int, random *rand.Rand) []float64 {
	v := make([]float64, n)
	for i := range v {
		v[i] = math.Copysign(0.75+random.Float64()/2, random.Float64()-0.5)
	}
	return v
}

// surface is the patch of any other geometry, whose own steps are the coordinates.
type surface struct {
	geometry.Factor
	origin, there geometry.Point
	step          []float64
	flat          bool // the metric is the dot product
}

func newSurface(g geometry.Factor, x geometry.Point) *surface {
	_, _, n := geometry.Sizes(g)
	s := &surface{Factor: g, origin: x.Clone(), there: x.Clone(), step: signs(n, rand.New(rand.NewPCG(1, 1)))}
	g.Project(s.step, x)
	s.flat = math.Abs(g.Inner(x, s.step, s.step)/floats.Dot(s.step, s.step)-1) < 1e-12
	return s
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
	if s.Transport(gradient, s.there, s.origin); s.flat {
		return
	}
	riemannian := slices.Clone(gradient)
	for i := range gradient {
		clear(s.step)
		s.step[i] = 1
		s.Project(s.step, s.origin)
		gradient[i] = s.Inner(s.origin, riemannian, s.step)
	}
}
