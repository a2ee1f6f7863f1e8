package geometry

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
)

// Stiefel is the matrices with orthonormal columns, under the Frobenius product. A step is added, and the
// sum replaced by the nearest such matrix. Transport is projection.
//
// The square ones fall into two pieces, by the sign of the determinant, and a run stays in that of its start.
type Stiefel struct{ Rows, Cols int }

// Sphere returns the vectors of n numbers that have length 1.
func Sphere(n int) Stiefel { return Stiefel{Rows: n, Cols: 1} }

func (g Stiefel) matrix(data []float64) batch.Matrices { return batch.Of(data, 1, g.Rows, g.Cols) }

func (g Stiefel) small(s *work.Scratch) batch.Matrices {
	return batch.Of(s.Floats(g.Cols*g.Cols), 1, g.Cols, g.Cols)
}

// Parts implements [Geometry].
func (g Stiefel) Parts() []Part {
	return []Part{{N: 1, Rows: g.Rows, Cols: g.Cols, Tangent: g.Rows * g.Cols}}
}

func (g Stiefel) validate() error {
	if g.Cols > g.Rows {
		return fault.Inputf("%d columns of %d numbers cannot be orthonormal; swap Rows and Cols", g.Cols, g.Rows)
	}
	return nil
}

// Place implements [Geometry].
func (g Stiefel) Place(x Point) error {
	floats.Scale(1/floats.Norm(x.Value, 2), x.Value)
	if !g.orthonormalize(x.Value) {
		return fault.Inputf("the columns are not finite and independent, so they cannot be made orthonormal")
	}
	return nil
}

// orthonormalize replaces X by its polar factor X(X'X)^-½.
func (g Stiefel) orthonormalize(value []float64) bool {
	s, x := work.Borrow(), g.matrix(value)
	defer s.Release()

	gram, vectors := g.small(s), g.small(s)
	values := s.Floats(g.Cols)
	batch.MulSym(gram, x.T(), x)
	if batch.SymEig(values, vectors, gram) != nil || values[0] <= 1e-13*values[g.Cols-1] {
		return false
	}

	accurate := values[0] > 0.1*values[g.Cols-1] // X'X loses digits to the spread, which a second pass mends
	for i, v := range values {
		values[i] = 1 / math.Sqrt(v)
	}
	batch.Spectral(gram, vectors, values)

	next := g.matrix(s.Floats(len(value)))
	batch.Mul(next, x, gram)
	copy(value, next.Data)
	return accurate || g.orthonormalize(value)
}

// Project implements [Geometry]. It is V − X·sym(X'V).
func (g Stiefel) Project(v []float64, x Point) {
	s := work.Borrow()
	defer s.Release()
	normal := g.small(s)
	batch.Mul(normal, g.matrix(x.Value).T(), g.matrix(v))
	batch.Symmetrize(normal, normal)
	floats.Scale(-1, normal.Data)
	batch.AddMul(g.matrix(v), g.matrix(x.Value), normal)
}

// Inner implements [Geometry].
func (Stiefel) Inner(_ Point, u, v []float64) float64 { return floats.Dot(u, v) }

// Gradient implements [Geometry].
func (g Stiefel) Gradient(dst []float64, x Point, euclidean []float64) {
	copy(dst, euclidean)
	g.Project(dst, x)
}

// Retract implements [Geometry].
func (g Stiefel) Retract(dst, x Point, v []float64) bool {
	return g.orthonormalize(floats.AddTo(dst.Value, x.Value, v))
}

// Transport implements [Geometry].
func (g Stiefel) Transport(v []float64, _, to Point) { g.Project(v, to) }
