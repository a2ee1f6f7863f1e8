package geometry

import (
	"math"

	"github.com/spdopt/spdopt/ops/batch"
)

// Nudge is Place for a value that is near the point from. The tangent vectors that a solver remembers there still hold
// at x, whereas Place would choose a new frame.
func Nudge(g Geometry, x, from Point) error {
	if err := g.Place(x); err != nil {
		return err
	}

	for _, f := range Factors(g) {
		framed, ok := f.Geometry.(interface{ Factor(Point) batch.Matrices })
		if !ok {
			continue
		}

		// With L the old Cholesky factor, the frame was L turned by L⁻¹A. The new one is turned likewise.
		before, after := framed.Factor(f.Point(from)), framed.Factor(f.Point(x))
		root, turn := before.Clone(), before.Clone()
		batch.MulSym(root, before, before.T())
		if batch.Cholesky(root, root) != nil {
			continue
		}
		batch.InvertLower(turn, root)
		batch.Mul(root, turn, before)
		batch.Mul(turn, after, root)
		copy(after.Data, turn.Data)
	}
	return nil
}

// Round rounds a value of g to single precision. It raises the diagonal of a positive definite matrix just as far as it
// must for Cholesky's method to succeed in that precision.
func Round(g Geometry, value []float64) {
	for i, stack := range Stacks(g, value) {
		if g.Parts()[i].Kind == Definite {
			for k := range stack.N {
				raiseForFloat32(stack.Slice(k, k+1))
			}
		}
	}

	for i, x := range value {
		value[i] = float64(float32(min(max(x, -math.MaxFloat32), math.MaxFloat32)))
	}
}

func raiseForFloat32(m batch.Matrices) {
	const leastDiagonal = 0x1p-100 // well clear of float32's underflow

	d := m.Rows
	share := (4*math.Sqrt(float64(d)) + float64(d)) * 0x1p-23 // what spd.Validate asks, and the rounding
	lowered := m.Clone()
	for j := range d {
		lowered.Data[j*(d+1)] *= 1 - share
	}
	if batch.Cholesky(lowered, lowered) == nil {
		share = 0
	}

	for j := range d {
		m.Data[j*(d+1)] = max(m.Data[j*(d+1)]*(1+share), leastDiagonal)
	}
}
