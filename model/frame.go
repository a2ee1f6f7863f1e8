package model

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// affine returns the geometry of the matrices, if the run is in the default geometry.
func (it *Iterate) affine() (g geometry.AffineInvariant, ok bool) {
	if g, ok = it.space.(geometry.AffineInvariant); ok || it.problem.Vector == 0 {
		return g, ok
	}
	factors := geometry.Factors(it.space)
	g, ok = factors[0].Geometry.(geometry.AffineInvariant)
	return g, ok && len(factors) == 2 && factors[1].Geometry == geometry.Euclidean{Rows: it.problem.Vector}
}

// InFrame reports whether the run is in the default geometry: [geometry.AffineInvariant], with the problem's
// vector beside it. [Iterate.Factor], [Iterate.Move], [Iterate.MoveTo] and [Gradient.Frame] need that.
func (it *Iterate) InFrame() bool {
	_, ok := it.affine()
	return ok
}

// Factor returns the factor A of each matrix M = AA', which defines the frame.
func (it *Iterate) Factor() batch.Matrices {
	if g, ok := it.affine(); ok {
		return g.Factor(it.Here())
	}
	return batch.Matrices{}
}

// Guarded reports whether the run has had to hold a matrix back from becoming singular to rounding.
func (it *Iterate) Guarded() bool { return it.guarded }

// Move is [Iterate.Retract] for a step that is given in the frame: A ← A·expm(S/2) for each matrix, while
// the vector part is added.
func (it *Iterate) Move(s tasks.Point) bool {
	if len(s.Vector) == 0 {
		return it.Retract(s.Matrices.Data)
	}
	scratch := work.Borrow()
	defer scratch.Release()
	step := scratch.Floats(len(s.Matrices.Data) + len(s.Vector))
	copy(step[copy(step, s.Matrices.Data):], s.Vector)
	return it.Retract(step)
}

// MoveTo is [Iterate.Move] for a step that the frame cannot express: it sets the factors, and adds to the
// vector.
func (it *Iterate) MoveTo(factor batch.Matrices, vectorStep []float64) bool {
	g, ok := it.affine()
	it.leave()
	if !ok || !it.before.valid || !g.PlaceFactor(it.Here(), factor) {
		return it.arrive(false)
	}
	from, to := it.before.view, it.here.view
	it.moved = max(relativeChange(from.Matrices, to.Matrices), floats.Norm(vectorStep, 2))
	return it.arrive(allFinite(floats.AddTo(to.Vector, from.Vector, vectorStep)))
}

// relativeChange is the largest change of a diagonal entry, as a share of that entry.
func relativeChange(from, to batch.Matrices) (change float64) {
	for k := range from.N {
		for i, a, b := 0, from.At(k), to.At(k); i < len(a); i += from.Rows + 1 {
			change = max(change, math.Abs(b[i]/a[i]-1))
		}
	}
	return change
}
