package geometry

import (
	"cmp"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
)

// Gaussian is the pairs of a mean and a covariance, under Fisher's metric: a mean moves in the standard deviations of
// its own covariance. A point has two parts, the means and then the covariances, and a loss gives its ordinary gradient
// for each.
//
// It is the metric that [AffineInvariant] gives the one matrix [Σ + μμ' μ; μ' 1], whose factor is [A μ; 0 1]. That
// matrix is never formed, since it loses the covariance once the mean is many standard deviations from zero. A step (v,
// S) leads to μ + Av/√2 and A·expm(S/2).
type Gaussian struct {
	Dim   int
	Pairs int // zero means 1
}

func (g Gaussian) covariances() AffineInvariant {
	return AffineInvariant{Dim: g.Dim, Matrices: g.Pairs}
}

// split parts a value or a tangent vector.
func (g Gaussian) split(x []float64) (means batch.Matrices, covariances []float64) {
	n := cmp.Or(g.Pairs, 1)
	return batch.Of(x[:n*g.Dim], n, g.Dim, 1), x[n*g.Dim:]
}

func (g Gaussian) covariance(x Point) Point {
	_, value := g.split(x.Value)
	return Point{value, x.Own}
}

// Parts implements [Geometry].
func (g Gaussian) Parts() []Part {
	c := g.covariances().Parts()[0]
	return []Part{{N: c.N, Rows: g.Dim, Cols: 1, Tangent: c.N * g.Dim, Kind: Free}, c}
}

// Factor views the factor A of each covariance of x.
func (g Gaussian) Factor(x Point) batch.Matrices { return g.covariances().Factor(x) }

// Guarded is [AffineInvariant.Guarded] for the covariances.
func (g Gaussian) Guarded(x Point) bool { return g.covariances().Guarded(x) }

// Place implements [Geometry].
func (g Gaussian) Place(x Point) error {
	if means, _ := g.split(x.Value); !num.AllFinite(means.Data) {
		return fault.Inputf("the mean is not finite")
	}
	return g.covariances().Place(g.covariance(x))
}

// Project implements [Geometry].
func (g Gaussian) Project(v []float64, x Point) {
	_, s := g.split(v)
	g.covariances().Project(s, x)
}

// Inner implements [Geometry].
func (Gaussian) Inner(_ Point, u, v []float64) float64 { return floats.Dot(u, v) }

// Gradient implements [Geometry]. It is A'g/√2 and A'GA.
func (g Gaussian) Gradient(dst []float64, x Point, euclidean []float64) {
	v, s := g.split(dst)
	byMean, byCovariance := g.split(euclidean)
	batch.Mul(v, g.Factor(x).T(), byMean)
	floats.Scale(1/math.Sqrt2, v.Data)
	g.covariances().Gradient(s, x, byCovariance)
}

// Retract implements [Geometry].
func (g Gaussian) Retract(dst, x Point, step []float64) bool {
	scratch := work.Borrow()
	defer scratch.Release()

	v, s := g.split(step)
	shift := batch.Of(scratch.Floats(len(v.Data)), v.N, g.Dim, 1)
	batch.Mul(shift, g.Factor(x), v)
	n := len(shift.Data)
	return num.AllFinite(floats.AddScaledTo(dst.Value[:n], x.Value[:n], 1/math.Sqrt2, shift.Data)) &&
		g.covariances().Retract(g.covariance(dst), g.covariance(x), s)
}

// Transport implements [Geometry]. The frame moves with the point, so there is nothing to do.
func (Gaussian) Transport([]float64, Point, Point) {}

func (g Gaussian) bound(x Point, step []float64, radius float64) {
	v, s := g.split(step)
	for k := range v.N {
		shorten(v.At(k), math.Sqrt2*radius)
	}
	g.covariances().bound(x, s, radius)
}
