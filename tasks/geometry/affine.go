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

// AffineInvariant is the positive definite matrices under the metric that no change of units or basis
// alters. It suits means and likelihoods. Singular matrices are infinitely far away in it.
//
// It keeps a factor A of each matrix M = AA', called the frame, and writes a change ξ of M as the symmetric
// S = A⁻¹ξA⁻ᵀ. Then the gradient is A'GA, the metric is the Frobenius product, the exponential map is
// A ← A·expm(S/2), and parallel transport along a step leaves S as it is.
type AffineInvariant struct {
	Dim      int
	Matrices int // zero means 1

	// Weights, if given, has each matrix's share in the metric: see tasks.Problem.Weights.
	Weights []float64
}

// frame is a view of an [AffineInvariant] point's Own.
type frame struct {
	factor  batch.Matrices
	move    batch.Matrices // what the last step multiplied the factor by
	drift   *float64       // the distance travelled since the conditioning was last checked
	guarded *float64       // 1 once a matrix has been lifted
}

func (g AffineInvariant) count() int { return cmp.Or(g.Matrices, 1) }

func (g AffineInvariant) stack(data []float64) batch.Matrices {
	return batch.Of(data[:g.count()*g.Dim*g.Dim], g.count(), g.Dim, g.Dim)
}

func (g AffineInvariant) frame(x Point) frame {
	n := g.count() * g.Dim * g.Dim
	return frame{g.stack(x.Own), g.stack(x.Own[n:]), &x.Own[2*n], &x.Own[2*n+1]}
}

// Factor views the factor A of each matrix of x.
func (g AffineInvariant) Factor(x Point) batch.Matrices { return g.stack(x.Own) }

// Guarded reports whether, on the way to x, a matrix was held back from becoming singular to rounding.
func (g AffineInvariant) Guarded(x Point) bool { return *g.frame(x).guarded != 0 }

// Parts implements [Geometry].
func (g AffineInvariant) Parts() []Part {
	n := g.count() * g.Dim * g.Dim
	return []Part{{N: g.count(), Rows: g.Dim, Cols: g.Dim, Tangent: n, Own: 2*n + 2, Kind: Definite}}
}

// Place implements [Geometry].
func (g AffineInvariant) Place(x Point) error {
	f := g.frame(x)
	*f.drift, *f.guarded = math.Inf(1), 0
	setIdentity(f.move)
	return cmp.Or(weights(g.Weights).check(g.count()), factorize(f.factor, g.stack(x.Value)))
}

// factorize validates m, makes it exactly symmetric, and sets its Cholesky factors.
func factorize(factor, m batch.Matrices) error {
	if err := spd.Validate(m); err != nil {
		return err
	}
	batch.Symmetrize(m, m)
	if err := batch.Cholesky(factor, m); err != nil {
		return fault.Inputf("%w", err)
	}
	return nil
}

// PlaceFactor sets x to the point with the given factors, and reports whether it is positive definite.
func (g AffineInvariant) PlaceFactor(x Point, factor batch.Matrices) bool {
	f := g.frame(x)
	copy(f.factor.Data, factor.Data)
	setIdentity(f.move)
	*f.drift = math.Inf(1)
	return f.complete(g.stack(x.Value))
}

// Project implements [Geometry].
func (g AffineInvariant) Project(v []float64, _ Point) { batch.Symmetrize(g.stack(v), g.stack(v)) }

// Inner implements [Geometry].
func (g AffineInvariant) Inner(_ Point, u, v []float64) float64 {
	return weights(g.Weights).inner(u, v, g.Dim*g.Dim)
}

func (g AffineInvariant) norm(v []float64) float64 { return weights(g.Weights).norm(v, g.Dim*g.Dim) }

// Gradient implements [Geometry].
func (g AffineInvariant) Gradient(dst []float64, x Point, euclidean []float64) {
	weights(g.Weights).divide(g.stack(euclidean))
	batch.Congruence(g.stack(dst), g.stack(euclidean), g.Factor(x))
}

// Retract implements [Geometry] by the exponential map.
func (g AffineInvariant) Retract(dst, x Point, v []float64) bool {
	var square float64
	for k, step := 0, g.stack(v); k < step.N; k++ {
		square = max(square, floats.Dot(step.At(k), step.At(k)))
	}

	// No eigenvalue of M survives a factor of e^1500, and a longer step has an eigenvalue past that.
	length := math.Sqrt(square)
	if !(length < 1500*math.Sqrt(float64(g.Dim))) {
		return false
	}

	s := work.Borrow()
	defer s.Release()
	from, to := g.frame(x), g.frame(dst)
	batch.Expm(to.move, g.stack(floats.ScaleTo(s.Floats(len(v)), 0.5, v)))
	batch.Mul(to.factor, from.factor, to.move)
	*to.drift, *to.guarded = *from.drift+length, *from.guarded
	return to.complete(g.stack(dst.Value))
}

// complete sets m from the factors, and reports whether it is positive definite.
func (f frame) complete(m batch.Matrices) bool {
	batch.MulSym(m, f.factor, f.factor.T())
	return num.AllFinite(m.Data) && f.condition(m)
}

// Transport implements [Geometry]. The frame moves with the point, so there is nothing to do.
func (AffineInvariant) Transport([]float64, Point, Point) {}

// bound limits the eigenvalues of each step, and not its Frobenius norm, which grows with the size.
func (g AffineInvariant) bound(_ Point, v []float64, radius float64) { batch.Bound(g.stack(v), radius) }
