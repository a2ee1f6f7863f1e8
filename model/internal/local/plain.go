package local

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// plain is the patch of plain numbers. Each one's unit is its own size, or the geometry's scale if that is more.
type plain struct{ units []float64 }

func newPlain(g geometry.Geometry, value []float64) *plain {
	euclidean, _ := g.(geometry.Euclidean)
	p := &plain{}
	for _, x := range value {
		p.units = append(p.units, max(math.Abs(x), cmp.Or(euclidean.Scale, 1)))
	}
	return p
}

func (p *plain) size() int { return len(p.units) }

func (p *plain) move(value, v []float64) bool {
	floats.Add(value, entrywise(v, p.units))
	return true
}

func (p *plain) pull(gradient, euclidean []float64) { floats.MulTo(gradient, p.units, euclidean) }

// Even returns g, a geometry of the survey's space, with its Euclidean parts in coordinates whose curvatures are
// alike, and like those of the other parts.
func (s *Survey) Even(g geometry.Geometry) geometry.Geometry {
	plains := slices.DeleteFunc(slices.Clone(s.patches), func(p placed) bool {
		_, ok := p.patch.(*plain)
		return !ok
	})

	var factors []geometry.Geometry
	for _, f := range geometry.Factors(g) {
		if f.Parts()[0].Kind == geometry.Free && len(plains) > 0 {
			if len(f.Parts()) == 1 && s.typical > 0 { // a Gaussian's mean has its covariance for a unit
				f.Geometry = evened{f.Geometry, plains[0].patch, s.relativeScales(plains[0])}
			}
			plains = plains[1:]
		}
		factors = append(factors, f.Geometry)
	}
	return geometry.Product(factors...)
}

// relativeScales returns those of a patch's coordinates over the typical one.
func (s *Survey) relativeScales(p placed) []float64 {
	scales := slices.Clone(p.coordinates.of(s.scale))
	for i, scale := range scales {
		scales[i] = cmp.Or(scale/s.typical, 1)
	}
	return scales
}

// evened is a Euclidean geometry whose steps are a patch's coordinates, each with a length of its own.
type evened struct {
	geometry.Geometry
	patch   patch
	lengths []float64
}

func (evened) Inner(_ geometry.Point, u, v []float64) float64 { return floats.Dot(u, v) }

func (g evened) Gradient(dst []float64, _ geometry.Point, euclidean []float64) {
	g.patch.pull(dst, euclidean)
	floats.Mul(dst, g.lengths)
}

func (g evened) Retract(dst, x geometry.Point, v []float64) bool {
	copy(dst.Value, x.Value)
	g.patch.move(dst.Value, entrywise(v, g.lengths))
	return num.AllFinite(dst.Value)
}
