package model

import (
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/tasks/geometry"
)

// fork returns a run of its own from the current point, in another geometry of the same space.
func (it *Iterate) fork(g geometry.Geometry) (side *Iterate, ok bool) {
	x, ok := transfer(it.space, it.Here(), g)
	if !ok {
		return nil, false
	}
	side = newIterate(it.problem, g, x)
	side.reference, side.Interrupted = it.reference, it.Interrupted
	return side, true
}

// transfer returns x as a point of another geometry of the same space. A constrained factor is the same in both, and is
// not placed again, since its Place may refuse the rounding of its own steps.
func transfer(from geometry.Geometry, x geometry.Point, to geometry.Geometry) (geometry.Point, bool) {
	y, old := geometry.NewPoint(to), geometry.Factors(from)
	copy(y.Value, x.Value)
	for i, f := range geometry.Factors(to) {
		if parts := f.Parts(); slices.ContainsFunc(parts, func(p geometry.Part) bool { return p.Kind == geometry.Constrained }) {
			copy(f.Point(y).Own, old[i].Point(x).Own)
		} else if f.Place(f.Point(y)) != nil {
			if last := len(parts) - 1; parts[last].Kind == geometry.Definite { // rounding may have spoiled a nearly singular matrix
				geometry.Lift(geometry.Stacks(f, f.Point(y).Value)[last])
			}
			if f.Place(f.Point(y)) != nil {
				return y, false
			}
		}
	}
	return y, true
}

// jump moves to a point of some geometry of the space, and reports whether it could.
func (it *Iterate) jump(from geometry.Geometry, to geometry.Point) bool {
	x, ok := transfer(from, to, it.space)
	if !ok {
		return false
	}
	it.leave()
	it.here = it.positionOf(x)
	it.moved = floats.Distance(x.Value, it.Before().Value, 2) / floats.Norm(x.Value, 2)
	return true
}

// swapped returns g with each metric of positive definite matrices replaced by the other.
func swapped(g geometry.Geometry, reference []float64) (other geometry.Geometry, differs bool) {
	var factors []geometry.Geometry
	for _, f := range geometry.Factors(g) {
		next, part := f.Geometry, f.Parts()[0]
		switch g := next.(type) {
		case geometry.AffineInvariant:
			next, differs = geometry.BuresWasserstein{Reference: geometry.Stacks(g, reference)[0], Weights: g.Weights}, true
		case geometry.BuresWasserstein:
			if part.Kind == geometry.Definite {
				next, differs = geometry.AffineInvariant{Dim: part.Rows, Matrices: part.N, Weights: g.Weights}, true
			}
		}
		size, _, _ := geometry.Sizes(next)
		factors, reference = append(factors, next), reference[size:]
	}
	return geometry.Product(factors...), differs
}

// onlyFree returns g with all held still but its Euclidean parts, or else but the means of its Gaussians, and reports whether that leaves
// some of each kind.
func onlyFree(g geometry.Geometry, means bool) (free geometry.Geometry, mixed bool) {
	var factors []geometry.Geometry
	moving := 0
	for _, f := range geometry.Factors(g) {
		first, kept := f.Parts()[0], 0
		if _, gaussian := f.Geometry.(geometry.Gaussian); first.Kind == geometry.Free && gaussian == means {
			kept = first.Tangent
		}
		if _, _, n := geometry.Sizes(f); kept < n {
			f.Geometry = held{f.Geometry, kept}
		}
		factors, moving = append(factors, f.Geometry), moving+kept
	}
	_, _, n := geometry.Sizes(g)
	return geometry.Product(factors...), 0 < moving && moving < n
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
