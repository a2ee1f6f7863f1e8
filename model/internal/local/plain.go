package local

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// maxTurned is the most plain numbers whose Hessian is taken whole, at two gradients for each.
const maxTurned = 200

// plain is the patch of plain numbers.
type plain struct {
	units []float64 // of each number

	// Coordinate i moves the numbers along row i of axes, in their units, and dual is the inverse transposed.
	// Both are empty while each coordinate moves one number.
	axes, dual batch.Matrices
}

func newPlain(g geometry.Geometry, value []float64) *plain {
	euclidean, _ := g.(geometry.Euclidean)
	p := &plain{}
	for _, x := range value {
		p.units = append(p.units, max(math.Abs(x), cmp.Or(euclidean.Scale, 1)))
	}
	return p
}

func (p *plain) size() int { return len(p.units) }

// times returns mv, where an empty m is the identity.
func times(m batch.Matrices, v []float64) []float64 {
	product := slices.Clone(v)
	if m.Data != nil {
		batch.Mul(batch.Of(product, 1, len(v), 1), m, batch.Of(v, 1, len(v), 1))
	}
	return product
}

func (p *plain) move(value, v []float64) bool {
	change := times(p.axes.T(), v)
	floats.Add(value, floats.MulTo(change, change, p.units))
	return true
}

func (p *plain) pull(gradient, euclidean []float64) {
	copy(gradient, times(p.axes, floats.MulTo(gradient, p.units, euclidean)))
}

// relative turns changes of the numbers, each relative to its value, into coordinates.
func (p *plain) relative(v, value []float64) {
	floats.Mul(v, value)
	floats.Div(v, p.units)
	copy(v, times(p.dual, v))
}

// turnPlain turns the coordinates of plain numbers onto the axes of their Hessian, and reports whether it turned
// any. No scale for each number can even out the curvatures of numbers that are strongly coupled, such as the
// mean of correlated features.
func (s *Survey) turnPlain() (turned bool) {
	for _, at := range s.patches {
		p, ok := at.patch.(*plain)
		n, scale := at.size(), at.coordinates.of(s.scale)
		if !ok || n < 2 || n > maxTurned || slices.Contains(scale, 0) {
			continue
		}
		axes, curvature := batch.New(1, n, n), make([]float64, n)
		for i := range n {
			v := make([]float64, len(s.scale))
			at.coordinates.of(v)[i] = scale[i]
			if product, _ := s.hessian(v); product != nil {
				floats.MulTo(row(axes, i), at.coordinates.of(product), scale)
			}
		}
		batch.Symmetrize(axes, axes)
		if batch.SymEig(curvature, axes, axes) != nil || curvature[0] > curvature[n-1]/100 {
			continue
		}
		p.axes, p.dual, turned = axes, axes.Clone(), true
		for i := range n {
			floats.Mul(row(p.axes, i), scale)
			longest := floats.Norm(row(p.axes, i), math.Inf(1))
			floats.Scale(1/longest, row(p.axes, i))
			floats.Div(row(p.dual, i), scale)
			floats.Scale(longest, row(p.dual, i))
		}
	}
	return turned
}

// Even returns g, a geometry of the survey's space, with its Euclidean parts in coordinates whose curvatures are
// alike, and like those of the other parts.
func (s *Survey) Even(g geometry.Geometry) geometry.Geometry {
	var factors []geometry.Geometry
	patches := slices.DeleteFunc(slices.Clone(s.patches), func(p placed) bool { _, ok := p.patch.(*plain); return !ok })
	for _, f := range geometry.Factors(g) {
		if isPlain(f) && s.typical > 0 {
			lengths := slices.Clone(patches[0].coordinates.of(s.scale))
			for i, scale := range lengths {
				lengths[i] = cmp.Or(scale/s.typical, 1)
			}
			f.Geometry, patches = evened{f.Geometry, patches[0].patch, lengths}, patches[1:]
		}
		factors = append(factors, f.Geometry)
	}
	return geometry.Product(factors...)
}

func isPlain(g geometry.Geometry) bool {
	return len(g.Parts()) == 1 && g.Parts()[0].Kind == geometry.Free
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
	g.patch.move(dst.Value, floats.MulTo(slices.Clone(v), v, g.lengths))
	return finite(floats.Sum(dst.Value))
}
