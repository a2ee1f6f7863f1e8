package geometry

import (
	"cmp"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
)

// BuresWasserstein is the positive definite matrices under a metric in which singular matrices are near. It
// suits problems whose optimum is singular or nearly so, such as metric learning.
//
// It writes each matrix as M = BFF'B', where BB' is the reference, and takes plain steps F ← F + V/2. At the
// reference these are the steps of [AffineInvariant], to first order. Transport leaves V as it is.
type BuresWasserstein struct {
	// Reference has a positive definite matrix for each matrix of a point. It sets the units, so choose one
	// of about the answer's size and shape, such as the problem's Start.
	Reference batch.Matrices

	// Rank, unless it is zero, is the number of columns of F. Below the matrices' size they are semidefinite,
	// and of that rank at most.
	Rank int

	// Weights, if given, has each matrix's share in the metric: see tasks.Problem.Weights.
	Weights []float64
}

// factored is a view of a [BuresWasserstein] point's Own, with A = BF.
type factored struct{ f, a, b batch.Matrices }

func (g BuresWasserstein) rank() int { return cmp.Or(g.Rank, g.Reference.Rows) }

func (g BuresWasserstein) square(data []float64) batch.Matrices {
	return batch.Of(data, g.Reference.N, g.Reference.Rows, g.Reference.Rows)
}

func (g BuresWasserstein) tall(data []float64) batch.Matrices {
	return batch.Of(data, g.Reference.N, g.Reference.Rows, g.rank())
}

func (g BuresWasserstein) factored(x Point) factored {
	n := g.Reference.N * g.Reference.Rows * g.rank()
	return factored{g.tall(x.Own[:n]), g.tall(x.Own[n : 2*n]), g.square(x.Own[2*n:])}
}

// Parts implements [Geometry].
func (g BuresWasserstein) Parts() []Part {
	n, d := g.Reference.N, g.Reference.Rows
	kind := Definite
	if g.rank() < d {
		kind = Constrained
	}
	return []Part{{N: n, Rows: d, Cols: d, Tangent: n * d * g.rank(), Own: n * d * (2*g.rank() + d), Kind: kind}}
}

func (g BuresWasserstein) validate() error {
	if err := spd.Validate(g.Reference); err != nil {
		return fault.Inputf("the Bures-Wasserstein reference: %w", err)
	}
	if g.Rank < 0 || g.Rank > g.Reference.Rows {
		return fault.Inputf("the rank is %d; it must be from 1 to the matrices' size, %d", g.Rank, g.Reference.Rows)
	}
	return weights(g.Weights).check(g.Reference.N)
}

// Place implements [Geometry]. At a lower rank it keeps the directions in which x is largest beside the
// reference.
func (g BuresWasserstein) Place(x Point) error {
	p, m := g.factored(x), g.square(x.Value)
	inverse := g.Reference.Clone()
	if err := factorize(p.b, inverse); err != nil {
		return err
	}
	batch.InvertLower(inverse, p.b)

	if g.rank() == m.Rows {
		err := factorize(p.a, m)
		batch.Mul(p.f, inverse, p.a)
		return err
	}

	relative := m.Clone()
	batch.Symmetrize(m, m)
	batch.Congruence(relative, m, inverse.T())
	if err := largest(p.f, relative); err != nil {
		return err
	}
	batch.Mul(p.a, p.b, p.f)
	batch.MulSym(m, p.a, p.a.T())
	return nil
}

// largest sets each F of dst so that FF' is the nearest it can be to a semidefinite matrix of m, which it overwrites.
func largest(dst, m batch.Matrices) error {
	d, rank := m.Rows, dst.Cols
	values := make([]float64, m.N*d)
	if err := batch.SymEig(values, m, m); err != nil {
		return fault.Inputf("%w", err)
	}

	for k := range m.N {
		values := values[k*d:][:d]
		if values[0] < -1e-6*values[d-1] || values[d-1] <= 0 {
			return fault.Inputf("matrix %d is zero or has a negative eigenvalue", k+1)
		}
		for i := range d * rank {
			row, kept := i/rank, d-1-i%rank
			dst.At(k)[i] = math.Sqrt(max(0, values[kept])) * m.At(k)[kept*d+row]
		}
	}
	return nil
}

// Project implements [Geometry].
func (BuresWasserstein) Project([]float64, Point) {}

// Inner implements [Geometry].
func (g BuresWasserstein) Inner(_ Point, u, v []float64) float64 {
	return weights(g.Weights).inner(u, v, g.Reference.Rows*g.rank())
}

// Gradient implements [Geometry]. It is B'GA.
func (g BuresWasserstein) Gradient(dst []float64, x Point, euclidean []float64) {
	s, p := work.Borrow(), g.factored(x)
	defer s.Release()
	weights(g.Weights).divide(g.square(euclidean))
	pulled := g.tall(s.Floats(len(dst)))
	batch.Mul(pulled, g.square(euclidean), p.a)
	batch.Mul(g.tall(dst), p.b.T(), pulled)
}

// Retract implements [Geometry].
func (g BuresWasserstein) Retract(dst, x Point, v []float64) bool {
	s := work.Borrow()
	defer s.Release()

	p, m := g.factored(dst), g.square(dst.Value)
	copy(dst.Own, x.Own)
	half := g.tall(floats.ScaleTo(s.Floats(len(v)), 0.5, v))
	floats.Add(p.f.Data, half.Data)
	batch.AddMul(p.a, p.b, half)
	batch.MulSym(m, p.a, p.a.T())
	return num.AllFinite(m.Data) && (g.rank() < m.Rows || Lift(m))
}

// Lift raises the diagonals of semidefinite matrices by a little more than their rounding error, so that they
// are positive definite in floating point. It reports false if a diagonal entry is not positive.
func Lift(m batch.Matrices) bool {
	for k := range m.N {
		for i, a := 0, m.At(k); i < len(a); i += m.Rows + 1 {
			a[i] *= 1 + 32*float64(m.Rows)*epsilon
			if a[i] < 0x1p-1022 {
				return false
			}
		}
	}
	return true
}

// Transport implements [Geometry].
func (BuresWasserstein) Transport([]float64, Point, Point) {}

// bound lets a matrix that is larger than the reference take steps in proportion.
func (g BuresWasserstein) bound(x Point, v []float64, radius float64) {
	f := g.factored(x).f
	for k := range f.N {
		shorten(g.tall(v).At(k), radius*max(1, floats.Norm(f.At(k), 2)/math.Sqrt(float64(f.Cols))))
	}
}
