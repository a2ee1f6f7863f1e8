package tasks

import (
	"slices"

	"github.com/spdopt/spdopt/ops/batch"
)

// A Point is what a loss sees: several SPD matrices of one size, and a Euclidean part, which may be empty. In a run it
// is a view of a [geometry.Point]'s flat value, made by [Problem.View]. [Problem.Place] leads the other way.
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

// pieces lists the numbers of each part of x, whichever way it is given, in the order of a geometry.Point's value.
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

// Share views the i-th of n equal shares of x's matrices and vector: one member's part of a family's point.
// That of the zero Point is the zero Point.
func (x Point) Share(i, n int) Point {
	if x.IsZero() {
		return x
	}
	k, v := x.Matrices.N/n, len(x.Vector)/n
	return Point{Matrices: x.Matrices.Slice(i*k, (i+1)*k), Vector: x.Vector[i*v : (i+1)*v]}
}
