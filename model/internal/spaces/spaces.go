// Package spaces makes other geometries of a problem's space, in which the default solver takes its turns, and carries
// points between them.
package spaces

import (
	"slices"

	"github.com/spdopt/spdopt/tasks/geometry"
)

// IsConstrained reports whether g has a part that is neither plain numbers nor all the positive definite matrices.
func IsConstrained(g geometry.Geometry) bool {
	return slices.ContainsFunc(g.Parts(), func(p geometry.Part) bool { return p.Kind == geometry.Constrained })
}

// Transfer returns x as a point of another geometry of the same space, and reports whether it is one.
func Transfer(from geometry.Geometry, x geometry.Point, to geometry.Geometry) (geometry.Point, bool) {
	y := geometry.NewPoint(to)
	copy(y.Value, x.Value)

	old := geometry.Factors(from)
	for i, f := range geometry.Factors(to) {
		if IsConstrained(f) { // it is the same in both, and its Place may refuse the rounding of its own steps
			copy(f.Point(y).Own, old[i].Point(x).Own)
		} else if !place(f.Geometry, f.Point(y)) {
			return y, false
		}
	}
	return y, true
}

// place lifts a nearly singular matrix that rounding has spoiled.
func place(g geometry.Geometry, x geometry.Point) bool {
	if g.Place(x) == nil {
		return true
	}

	parts := g.Parts()
	if last := len(parts) - 1; parts[last].Kind == geometry.Definite {
		geometry.Lift(geometry.Stacks(g, x.Value)[last])
	}
	return g.Place(x) == nil
}

// Swapped returns g with each metric of positive definite matrices replaced by the other, and reports whether it has
// any. The reference is the value of a point of the usual size.
func Swapped(g geometry.Geometry, reference []float64) (swapped geometry.Geometry, differs bool) {
	var factors []geometry.Geometry
	for _, f := range geometry.Factors(g) {
		other, part := f.Geometry, f.Parts()[0]
		switch g := other.(type) {
		case geometry.AffineInvariant:
			other = geometry.BuresWasserstein{Reference: geometry.Stacks(g, reference)[0], Weights: g.Weights}
			differs = true
		case geometry.BuresWasserstein:
			if part.Kind == geometry.Definite {
				other = geometry.AffineInvariant{Dim: part.Rows, Matrices: part.N, Weights: g.Weights}
				differs = true
			}
		}
		factors = append(factors, other)

		size, _, _ := geometry.Sizes(other)
		reference = reference[size:]
	}
	return geometry.Product(factors...), differs
}

// OnlyMeans returns g with all held still but the means of its Gaussians, and reports whether it has any.
func OnlyMeans(g geometry.Geometry) (geometry.Geometry, bool) { return only(g, isGaussian) }

// OnlyEuclidean returns g with all held still but its Euclidean factors, and reports whether it has those and others.
func OnlyEuclidean(g geometry.Geometry) (geometry.Geometry, bool) {
	return only(g, func(f geometry.Geometry) bool { return !isGaussian(f) })
}

func isGaussian(g geometry.Geometry) bool {
	_, ok := g.(geometry.Gaussian)
	return ok
}

// only holds all still but the plain numbers with which the chosen factors begin. It reports whether something moves,
// and something is held.
func only(g geometry.Geometry, chosen func(geometry.Geometry) bool) (geometry.Geometry, bool) {
	var factors []geometry.Geometry
	total := 0
	for _, f := range geometry.Factors(g) {
		moving := 0
		if first := f.Parts()[0]; first.Kind == geometry.Free && chosen(f.Geometry) {
			moving = first.Tangent
		}
		if _, _, n := geometry.Sizes(f); moving < n {
			f.Geometry = held{f.Geometry, moving}
		}

		factors = append(factors, f.Geometry)
		total += moving
	}

	_, _, n := geometry.Sizes(g)
	return geometry.Product(factors...), 0 < total && total < n
}

// held moves only the first few numbers of its tangent vectors.
type held struct {
	geometry.Geometry
	moving int
}

func (g held) Gradient(dst []float64, x geometry.Point, euclidean []float64) {
	if g.moving > 0 {
		g.Geometry.Gradient(dst, x, euclidean)
	}
	clear(dst[g.moving:])
}
