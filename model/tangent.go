package model

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/tasks/geometry"
)

// Geometry returns the geometry in which the run moves.
func (it *Iterate) Geometry() geometry.Geometry { return it.space }

// Here returns the current point as its geometry holds it.
func (it *Iterate) Here() geometry.Point { return it.here.Point }

// Before returns the point from which the last move was made.
func (it *Iterate) Before() geometry.Point { return it.before.Point }

// NewTangent returns a tangent vector of zeros.
func (it *Iterate) NewTangent() []float64 {
	_, _, n := geometry.Sizes(it.space)
	return make([]float64, n)
}

// Inner is the inner product of two tangent vectors at the current point.
func (it *Iterate) Inner(u, v []float64) float64 { return it.space.Inner(it.Here(), u, v) }

// Norm is the length of a tangent vector at the current point.
func (it *Iterate) Norm(v []float64) float64 { return geometry.Norm(it.space, it.Here(), v) }

// Transport carries tangent vectors over the last move, in place. Call it after each move on all that you
// keep, such as momentum.
func (it *Iterate) Transport(vectors ...[]float64) {
	for _, v := range vectors {
		it.space.Transport(v, it.Before(), it.Here())
	}
}

// longest returns the largest Frobenius norm among the matrices of a step, apart from its Euclidean parts
// and among those. Either is NaN if a norm is.
func (it *Iterate) longest(step []float64) (curved, free float64) {
	for _, p := range it.parts {
		if p.Kind == geometry.Free {
			free = max(free, floats.Norm(step[:p.Tangent], 2))
		} else {
			for m := range slices.Chunk(step[:p.Tangent], max(1, p.Tangent/p.N)) {
				curved = max(curved, floats.Dot(m, m))
			}
		}
		step = step[p.Tangent:]
	}
	return math.Sqrt(curved), free
}
