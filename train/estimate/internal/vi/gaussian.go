// Package vi finds the Gaussian q that is nearest to a density p, by KL(q, p). That is variational inference.
//
// It starts at the best of a few guesses, and runs the general optimizer in the Gaussian geometry, in coordinates in which that
// start is N(0, I).
package vi

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
)

// A Gaussian has a mean, and the lower triangular root L of its covariance LL'.
type Gaussian struct {
	Mean []float64
	Root batch.Matrices
}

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
	x := batch.New(1, z.Rows, z.Cols)
	batch.Mul(x, z, q.Root.T())
	for row := range slices.Chunk(x.Data, x.Cols) {
		floats.Add(row, q.Mean)
	}
	return x
}

// LogDensity is that at μ + Lz.
func (q Gaussian) LogDensity(z []float64) float64 {
	sum := -(floats.Dot(z, z) + float64(len(z))*math.Log(2*math.Pi)) / 2
	for i := range z {
		sum -= math.Log(q.Root.Data[i*(len(z)+1)])
	}
	return sum
}

// Whiten overwrites a point with its z.
func (q Gaussian) Whiten(x []float64) {
	for i := range x {
		row := q.Root.Data[i*len(x):]
		x[i] = (x[i] - q.Mean[i] - floats.Dot(row[:i], x[:i])) / row[i]
	}
}

// then returns the Gaussian that is inner in the coordinates z of q.
func (q Gaussian) then(inner Gaussian) Gaussian {
	root := q.Root.Clone()
	batch.Mul(root, q.Root, inner.Root)
	return Gaussian{q.At(batch.Of(inner.Mean, 1, 1, len(q.Mean))).Data, root}
}

// spread is the standard deviation of a coordinate.
func (q Gaussian) spread(i int) float64 { return floats.Norm(q.Root.Data[i*len(q.Mean):][:i+1], 2) }

// from returns KL(q, other), and the largest difference of a mean, in standard deviations, or of the logarithm of those.
func (q Gaussian) from(other Gaussian) (divergence, largest float64) {
	inverse, ratio, shift := q.Root.Clone(), q.Root.Clone(), slices.Clone(q.Mean)
	batch.InvertLower(inverse, other.Root)
	batch.Mul(ratio, inverse, q.Root)
	other.Whiten(shift)
	divergence = (floats.Dot(ratio.Data, ratio.Data) + floats.Dot(shift, shift) - float64(len(shift))) / 2
	for i, mean := range q.Mean {
		divergence -= math.Log(ratio.Data[i*(len(shift)+1)])
		largest = max(largest, math.Abs(mean-other.Mean[i])/q.spread(i), math.Abs(math.Log(q.spread(i)/other.spread(i))))
	}
	return divergence, largest
}

func finite(x float64) bool { return x-x == 0 }
