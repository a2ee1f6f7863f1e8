package vi

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

// A Gaussian has a mean μ, and the lower triangular root L of its covariance LL'. Its own coordinates are the z of
// x = μ + Lz, in which it is N(0, I).
type Gaussian struct {
	Mean []float64
	Root batch.Matrices
}

// standard returns N(mean, I).
func standard(mean []float64) Gaussian {
	return Gaussian{slices.Clone(mean), batch.Identity(1, len(mean))}
}

// Noise returns n rows of d standard normal numbers.
func Noise(n, d int, random *rand.Rand) batch.Matrices {
	z := batch.New(1, n, d)
	for i := range z.Data {
		z.Data[i] = random.NormFloat64()
	}
	return z
}

// At returns the points μ + Lz of the rows z.
func (q Gaussian) At(z batch.Matrices) batch.Matrices {
	x := dense.Product(z, q.Root.T(), batch.Mul)
	for row := range slices.Chunk(x.Data, x.Cols) {
		floats.Add(row, q.Mean)
	}
	return x
}

// LogDensity is that at μ + Lz.
func (q Gaussian) LogDensity(z []float64) float64 {
	return q.logPeak() - halfSquare(z)
}

// logPeak is the logarithm of the density at the mean.
func (q Gaussian) logPeak() float64 {
	d := len(q.Mean)
	sum := -float64(d) * math.Log(2*math.Pi) / 2
	for i := range d {
		sum -= math.Log(q.Root.Data[i*(d+1)])
	}
	return sum
}

// Whiten returns the z of a point.
func (q Gaussian) Whiten(x []float64) []float64 {
	z := make([]float64, len(x))
	for i := range z {
		row := dense.Row(q.Root, i)
		z[i] = (x[i] - q.Mean[i] - floats.Dot(row[:i], z[:i])) / row[i]
	}
	return z
}

// distance is that of a point from the mean, in standard deviations.
func (q Gaussian) distance(x []float64) float64 { return floats.Norm(q.Whiten(x), 2) }

// then returns the Gaussian that is inner in the coordinates of q.
func (q Gaussian) then(inner Gaussian) Gaussian {
	return Gaussian{q.At(asRow(inner.Mean)).Data, dense.Product(q.Root, inner.Root, batch.Mul)}
}

// scaled returns q with each standard deviation multiplied by a factor.
func (q Gaussian) scaled(factor float64) Gaussian {
	root := q.Root.Clone()
	floats.Scale(factor, root.Data)
	return Gaussian{q.Mean, root}
}

// towards returns the Gaussian whose mean and root are a share of the way to those of another.
func (q Gaussian) towards(other Gaussian, share float64) Gaussian {
	d := len(q.Mean)
	return Gaussian{between(q.Mean, other.Mean, share), batch.Of(between(q.Root.Data, other.Root.Data, share), 1, d, d)}
}

// between returns a + share·(b − a).
func between(a, b []float64, share float64) []float64 {
	way := floats.SubTo(make([]float64, len(a)), b, a)
	return floats.AddScaledTo(way, a, share, way)
}

// asRow views a vector as a matrix of one row.
func asRow(x []float64) batch.Matrices { return batch.Of(x, 1, 1, len(x)) }

// unitVector returns x over its length.
func unitVector(x []float64) []float64 {
	return floats.ScaleTo(make([]float64, len(x)), 1/floats.Norm(x, 2), x)
}

func halfSquare(x []float64) float64 { return floats.Dot(x, x) / 2 }
