package geometry

import (
	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
)

// Grassmann is the subspaces of dimension Cols, each given by a matrix whose orthonormal columns span it. The loss must
// be the same for every such matrix, since no step turns the columns within their span. For any other loss, use
// [Stiefel].
type Grassmann struct{ Rows, Cols int }

// Parts implements [Geometry].
func (g Grassmann) Parts() []Part { return Stiefel(g).Parts() }

func (g Grassmann) validate() error { return Stiefel(g).validate() }

// Place implements [Geometry].
func (g Grassmann) Place(x Point) error { return Stiefel(g).Place(x) }

// Project implements [Geometry]. It is V − XX'V.
func (g Grassmann) Project(v []float64, x Point) {
	s, frames := work.Borrow(), Stiefel(g)
	defer s.Release()
	within := frames.small(s)
	batch.Mul(within, frames.matrix(x.Value).T(), frames.matrix(v))
	floats.Scale(-1, within.Data)
	batch.AddMul(frames.matrix(v), frames.matrix(x.Value), within)
}

// Inner implements [Geometry].
func (Grassmann) Inner(_ Point, u, v []float64) float64 { return floats.Dot(u, v) }

// Gradient implements [Geometry].
func (g Grassmann) Gradient(dst []float64, x Point, euclidean []float64) {
	copy(dst, euclidean)
	g.Project(dst, x)
}

// Retract implements [Geometry].
func (g Grassmann) Retract(dst, x Point, v []float64) bool { return Stiefel(g).Retract(dst, x, v) }

// Transport implements [Geometry].
func (g Grassmann) Transport(v []float64, _, to Point) { g.Project(v, to) }
