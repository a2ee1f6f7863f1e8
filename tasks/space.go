package tasks

import (
	"cmp"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// Space returns the geometry in which p is solved: the one that it names, or else the default.
func (p Problem) Space() geometry.Geometry {
	if p.Geometry != nil {
		return p.Geometry
	}
	return geometry.Default(geometry.AffineInvariant{Dim: p.Dim, Matrices: p.Matrices, Weights: p.Weights}, p.Vector)
}

// View returns the Point that shares its memory with the flat value, or gradient, of a geometry.Point.
func (p Problem) View(value []float64) Point {
	if p.Dim == 0 {
		parts := geometry.Stacks(p.Geometry, value)
		return Point{Matrices: parts[0], Parts: parts}
	}
	n := len(value) - p.Vector
	return Point{Matrices: batch.Of(value[:n:n], cmp.Or(p.Matrices, 1), p.Dim, p.Dim), Vector: value[n:]}
}

// Place returns a copy of x as a point of [Problem.Space]. Matrices that x leaves out are the identity, or
// as much of it as fits, and Euclidean parts are zero.
func (p Problem) Place(x Point) (geometry.Point, error) {
	g := p.Space()
	at := geometry.NewPoint(g)
	if len(x.Vector) != 0 && len(x.Vector) != p.Vector {
		return at, fault.Inputf("the vector has %d numbers, but the problem's has %d", len(x.Vector), p.Vector)
	}
	copy(p.View(at.Value).Vector, x.Vector)

	given, stacks := x.Parts, geometry.Stacks(g, at.Value)
	if given == nil {
		given = []batch.Matrices{x.Matrices}
	} else if len(given) != len(stacks) {
		return at, fault.Inputf("there are %d parts, but the problem has %d", len(given), len(stacks))
	}

	for i, m := range given {
		want := stacks[i]
		fits := m.N == want.N && m.Rows == want.Rows && m.Cols == want.Cols && len(m.Data) == len(want.Data)
		if m.Data != nil && !fits {
			return at, fault.Inputf("there are %d matrices of size %d×%d, but the problem has %d of size %d×%d",
				m.N, m.Rows, m.Cols, want.N, want.Rows, want.Cols)
		}
		copy(want.Data, m.Data)
	}
	return at, g.Place(at)
}

// BuresWasserstein returns p in the geometry of that name, about p's Start or else the identity. A rank of zero
// means full rank. It needs a problem whose shape is given by Dim.
func (p Problem) BuresWasserstein(rank int) Problem {
	g := geometry.BuresWasserstein{Rank: rank, Weights: p.Weights}
	if p.Start != nil {
		g.Reference = p.Start().Matrices
	}
	if g.Reference.Data == nil && p.Dim > 0 && p.Matrices >= 0 {
		g.Reference = batch.Identity(cmp.Or(p.Matrices, 1), p.Dim)
	}

	p.Geometry = g
	if p.Vector > 0 {
		p.Geometry = geometry.Product(g, geometry.Euclidean{Rows: p.Vector})
	}
	return p
}

// In returns p in the geometry of a name from [geometry.Names], at a rank unless that is zero. It needs a problem whose
// shape is given by Dim, and a geometry of positive definite matrices.
func (p Problem) In(name string, rank int) (Problem, error) {
	identity := batch.Identity(1, max(p.Dim, 1))
	request := geometry.Request{Name: name, Rank: rank, Shapes: [][]int{{p.Dim, p.Dim}}, Start: identity.Data}
	g, err := geometry.Named(request)

	switch g.(type) {
	case geometry.BuresWasserstein:
		return p.BuresWasserstein(rank), err
	case geometry.AffineInvariant:
		p.Geometry = nil
		p.Geometry = p.Space()
		return p, err
	}
	return p, cmp.Or(err, fault.Inputf("the points of the %s geometry are not the positive definite matrices; "+
		"choose affine-invariant or bures-wasserstein", name))
}
