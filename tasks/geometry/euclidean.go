package geometry

import (
	"cmp"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
)

// Euclidean is the space of all matrices of one shape, or of all vectors.
type Euclidean struct {
	Rows, Cols int // Cols may be zero for a vector

	// Scale is the change of an entry that counts as a step of length 1, which in the other geometries is a
	// large one. Give the entries' usual size, so that one step size suits a whole product. Zero means 1.
	Scale float64
}

// Parts implements [Geometry].
func (g Euclidean) Parts() []Part {
	cols := cmp.Or(g.Cols, 1)
	return []Part{{N: 1, Rows: g.Rows, Cols: cols, Tangent: g.Rows * cols, Kind: Free}}
}

// Place implements [Geometry].
func (g Euclidean) Place(x Point) error {
	switch {
	case g.Scale < 0 || !num.AllFinite([]float64{g.Scale}):
		return fault.Inputf("the Euclidean geometry's scale is %g; it must be positive and finite", g.Scale)
	case !num.AllFinite(x.Value):
		return fault.Inputf("the vector is not finite")
	}
	return nil
}

// Project implements [Geometry].
func (Euclidean) Project([]float64, Point) {}

// Inner implements [Geometry].
func (Euclidean) Inner(_ Point, u, v []float64) float64 { return floats.Dot(u, v) }

// Gradient implements [Geometry].
func (g Euclidean) Gradient(dst []float64, _ Point, euclidean []float64) {
	floats.ScaleTo(dst, cmp.Or(g.Scale, 1), euclidean)
}

// Retract implements [Geometry].
func (g Euclidean) Retract(dst, x Point, v []float64) bool {
	return num.AllFinite(floats.AddScaledTo(dst.Value, x.Value, cmp.Or(g.Scale, 1), v))
}

// Transport implements [Geometry].
func (Euclidean) Transport([]float64, Point, Point) {}
