package tasks

import (
	"cmp"
	"slices"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A Point is several SPD matrices of one size, and a Euclidean part, which may be empty.
type Point struct {
	Matrices batch.Matrices
	Vector   []float64

	// Parts is set in a problem that takes its shape from its Geometry. It has a stack for each part of
	// that, and Matrices is the first of them.
	Parts []batch.Matrices
}

// Clone returns a copy that shares no memory with x.
func (x Point) Clone() Point {
	c := Point{Vector: slices.Clone(x.Vector)}
	for _, part := range x.Parts {
		c.Parts = append(c.Parts, part.Clone())
	}
	if c.Parts != nil {
		c.Matrices = c.Parts[0]
	} else {
		c.Matrices = x.Matrices.Clone()
	}
	return c
}

// IsZero reports whether x is the zero Point, as the gradient is where only the loss is wanted.
func (x Point) IsZero() bool { return x.Matrices.Data == nil && len(x.Vector)+len(x.Parts) == 0 }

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
		if want := stacks[i]; m.Data != nil && (m.N != want.N || m.Rows != want.Rows || m.Cols != want.Cols || len(m.Data) != len(want.Data)) {
			return at, fault.Inputf("there are %d matrices of size %d×%d, but the problem has %d of size %d×%d",
				m.N, m.Rows, m.Cols, want.N, want.Rows, want.Cols)
		}
		copy(stacks[i].Data, m.Data)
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
	if p.Geometry = g; p.Vector > 0 {
		p.Geometry = geometry.Product(g, geometry.Euclidean{Rows: p.Vector})
	}
	return p
}

// pieces lists the numbers of x in the order of a geometry.Point's value.
func (x Point) pieces() [][]float64 {
	if x.Parts == nil {
		return [][]float64{x.Matrices.Data, x.Vector}
	}
	var all [][]float64
	for _, part := range x.Parts {
		all = append(all, part.Data)
	}
	return all
}

// Flat returns a copy of the numbers of x, in the order of a geometry.Point's value.
func (x Point) Flat() []float64 { return slices.Concat(x.pieces()...) }

// SetFlat undoes [Point.Flat], into the memory of x.
func (x Point) SetFlat(value []float64) {
	for _, piece := range x.pieces() {
		value = value[copy(piece, value):]
	}
}

// In returns p in the geometry of a name from [geometry.Names], at a rank unless that is zero. It needs a problem whose shape is
// given by Dim, and a geometry of positive definite matrices.
func (p Problem) In(name string, rank int) (Problem, error) {
	identity := batch.Identity(1, max(p.Dim, 1))
	g, err := geometry.Named(geometry.Request{Name: name, Rank: rank, Shapes: [][]int{{p.Dim, p.Dim}}, Start: identity.Data})
	switch g.(type) {
	case geometry.BuresWasserstein:
		return p.BuresWasserstein(rank), err
	case geometry.AffineInvariant:
		p.Geometry = nil
		p.Geometry = p.Space()
		return p, err
	}
	return p, cmp.Or(err, fault.Inputf("the points of the %s geometry are not the positive definite matrices; choose affine-invariant or bures-wasserstein", name))
}
