package geometry

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
)

// Correlation is the semidefinite matrices whose diagonal is 1. It writes one as VV', and moves each row of V on its
// own sphere, so singular matrices are near.
type Correlation struct {
	Dim int
	// Rank, unless it is zero, is the number of columns of V, and so the most that the matrix's rank can be.
	Rank int
}

func (g Correlation) rank() int { return cmp.Or(g.Rank, g.Dim) }

func (g Correlation) square(data []float64) batch.Matrices { return batch.Of(data, 1, g.Dim, g.Dim) }

func (g Correlation) tall(data []float64) batch.Matrices { return batch.Of(data, 1, g.Dim, g.rank()) }

// Parts implements [Geometry].
func (g Correlation) Parts() []Part {
	return []Part{{N: 1, Rows: g.Dim, Cols: g.Dim, Tangent: g.Dim * g.rank(), Own: g.Dim * g.rank()}}
}

func (g Correlation) validate() error {
	if g.Rank < 0 || g.Rank > g.Dim || g.Rank == 1 && g.Dim > 1 {
		return fault.Inputf("the rank is %d; it must be from 2 to the matrix's size, %d, "+
			"as at rank 1 no entry can move", g.Rank, g.Dim)
	}
	return nil
}

// Place implements [Geometry]. A covariance becomes its correlation matrix. At a lower rank, its largest directions are
// kept.
func (g Correlation) Place(x Point) error {
	if _, err := spd.Standardize(g.square(x.Value)); err != nil {
		return err
	}
	if err := largest(g.tall(x.Own), g.square(x.Value).Clone()); err != nil {
		return err
	}

	random := rand.New(rand.NewPCG(1, 1))
	for row := range slices.Chunk(x.Own, g.rank()) {
		if floats.Norm(row, 2) <= 1e-8 { // as in I at a lower rank, where any direction is as near
			for i := range row {
				row[i] = random.NormFloat64()
			}
		}
	}
	g.complete(x)
	return nil
}

// complete gives the rows of V length 1, and sets the value. At full rank that is positive definite in floating point.
func (g Correlation) complete(x Point) bool {
	for row := range slices.Chunk(x.Own, g.rank()) {
		floats.Scale(1/floats.Norm(row, 2), row)
	}

	batch.MulSym(g.square(x.Value), g.tall(x.Own), g.tall(x.Own).T())
	if g.rank() == g.Dim {
		floats.Scale(1-32*float64(g.Dim)*epsilon, x.Value)
	}
	for i := range g.Dim {
		x.Value[i*(g.Dim+1)] = 1
	}
	return num.AllFinite(x.Own)
}

// Project implements [Geometry].
func (g Correlation) Project(v []float64, x Point) {
	for i, r := 0, g.rank(); i < len(v); i += r {
		floats.AddScaled(v[i:i+r], -floats.Dot(v[i:i+r], x.Own[i:i+r]), x.Own[i:i+r])
	}
}

// Inner implements [Geometry].
func (Correlation) Inner(_ Point, u, v []float64) float64 { return floats.Dot(u, v) }

// Gradient implements [Geometry]. It is the part of 2GV that leaves the rows' lengths alone.
func (g Correlation) Gradient(dst []float64, x Point, euclidean []float64) {
	for i := range g.Dim {
		euclidean[i*(g.Dim+1)] = 0 // it would only add rounding
	}
	batch.Mul(g.tall(dst), g.square(euclidean), g.tall(x.Own))
	floats.Scale(2, dst)
	g.Project(dst, x)
}

// Retract implements [Geometry].
func (g Correlation) Retract(dst, x Point, v []float64) bool {
	floats.AddTo(dst.Own, x.Own, v)
	return g.complete(dst)
}

// Transport implements [Geometry].
func (g Correlation) Transport(v []float64, _, to Point) { g.Project(v, to) }

func (g Correlation) bound(_ Point, v []float64, radius float64) {
	for row := range slices.Chunk(v, g.rank()) {
		shorten(row, radius)
	}
}
