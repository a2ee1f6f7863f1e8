package local

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/spdopt/spdopt/model/internal/spaces"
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

// placed is a patch with its place in a point, and among the coordinates.
type placed struct {
	patch
	values, coordinates span
}

type span struct{ from, to int }

func (s span) of(x []float64) []float64 { return x[s.from:s.to:s.to] }

// newNeighbourhood splits x into patches. The reference has the usual size of each entry of a definite matrix.
func newNeighbourhood(g geometry.Geometry, x geometry.Point, reference []float64) *neighbourhood {
	c := &neighbourhood{origin: x.Clone()}
	add := func(p patch, values span) { c.patches = append(c.patches, placed{patch: p, values: values}) }
	used := 0
	next := func(n int) span {
		used += n
		return span{used - n, used}
	}

	for _, f := range geometry.Factors(g) {
		if spaces.IsConstrained(f) {
			at := f.Point(x)
			add(newSurface(f, at), next(len(at.Value)))
			c.curved = true
			continue
		}

		for _, part := range f.Parts() {
			if part.Kind == geometry.Free {
				values := next(part.Size())
				add(newPlain(f.Geometry, values.of(x.Value)), values)
				continue
			}
			for range part.N {
				m := newCone(next(part.Rows*part.Rows), c.origin.Value, reference, part.Rows)
				add(m, m.values)
				c.cones = append(c.cones, m)
			}
		}
	}
	return c
}

// layOut numbers the coordinates, once the cones know which of their directions have collapsed.
func (c *neighbourhood) layOut() {
	for i, p := range c.patches {
		_, free := p.patch.(*plain)
		c.patches[i].coordinates = span{len(c.free), len(c.free) + p.size()}
		c.free = append(c.free, slices.Repeat([]bool{free}, p.size())...)
	}
}

// zero returns a new vector of coordinates.
func (c *neighbourhood) zero() []float64 { return make([]float64, len(c.free)) }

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
func (c *neighbourhood) length(v []float64) float64 { return largest(c.along(v)) }

// randomSigns returns entries of about ±1. None is near zero, so no coordinate is left out, and their sizes differ, so
// that no symmetry of the loss cancels them.
func randomSigns(n int, random *rand.Rand) []float64 {
	v := make([]float64, n)
	for i := range v {
		v[i] = math.Copysign(0.75+random.Float64()/2, random.Float64()-0.5)
	}
	return v
}
