// Package gmm holds the numerics of Gaussian mixtures.
//
// A row x is lifted to y = [1; x − centre], and a component to S = [1 m'; m Σ + mm'], where m is its mean
// less the centre (Hosseini and Sra, "Matrix Manifold Optimization for Gaussian Mixtures", 2015). Only the
// Cholesky factor L = [1 0; m chol(Σ)] of S is ever stored, and sums over the data are taken in each
// component's own frame z = L⁻¹y. So nothing cancels, however narrow a component is or far from the others.
package gmm

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

// A Model is a mixture. Its methods leave it unchanged.
type Model struct {
	Centre  []float64
	Weights []float64
	Factors batch.Matrices // L for each component
}

// NewModel lifts components that are given by their means and the Cholesky factors of their covariances.
func NewModel(weights []float64, means *mat.Dense, roots batch.Matrices) Model {
	d := roots.Rows
	m := Model{slices.Clone(means.RawRowView(floats.MaxIdx(weights))), weights, batch.Identity(roots.N, d+1)}
	for k := range roots.N {
		l := matrixAt(m.Factors, k)
		corner(l).Copy(matrixAt(roots, k))
		for j, centre := range m.Centre {
			l.Set(j+1, 0, means.At(k, j)-centre)
		}
	}
	return m
}

// Gaussians is the inverse of [NewModel].
func (m Model) Gaussians() (means *mat.Dense, roots batch.Matrices) {
	d := len(m.Centre)
	means, roots = mat.NewDense(m.Factors.N, d, nil), batch.New(m.Factors.N, d, d)
	for k := range roots.N {
		l := matrixAt(m.Factors, k)
		matrixAt(roots, k).Copy(corner(l))
		for j, centre := range m.Centre {
			means.Set(k, j, centre+l.At(j+1, 0))
		}
	}
	return means, roots
}

// Score returns the most probable component of each row of x, and its log-density under the mixture. It fills in
// the responsibilities, unless they are nil.
func (m Model) Score(ctx context.Context, x, responsibilities *mat.Dense) ([]int, []float64, error) {
	n, _ := x.Dims()
	component, logDensity := make([]int, n), make([]float64, n)
	err := newPass(m, x).run(ctx, func(_ int, c *chunk) {
		for i, total := range c.total {
			shares := c.share[i*len(m.Weights):][:len(m.Weights)]
			component[c.from+i] = floats.MaxIdx(shares)
			if responsibilities != nil {
				floats.ScaleTo(responsibilities.RawRowView(c.from+i), 1/total, shares)
			}
		}
		copy(logDensity[c.from:], c.logDensity)
	})
	return component, logDensity, err
}

// Sample draws n rows, each a component's mean plus its Cholesky factor times standard noise.
func (m Model) Sample(n int, random *rand.Rand) (x batch.Matrices, component []int) {
	means, roots := m.Gaussians()
	totals := floats.CumSum(make([]float64, len(m.Weights)), m.Weights)
	x, noise := batch.New(1, n, roots.Rows), batch.New(1, 1, roots.Rows)

	for i := range n {
		k, _ := slices.BinarySearch(totals[:len(totals)-1], random.Float64())
		for j := range noise.Data {
			noise.Data[j] = random.NormFloat64()
		}
		batch.Mul(dense.Range(x, i, i+1), noise, roots.Slice(k, k+1).T())
		floats.Add(dense.Row(x, i), means.RawRowView(k))
		component = append(component, k)
	}
	return x, component
}

// heaviestFirst returns m with its components in order of falling weight.
func (m Model) heaviestFirst() Model {
	sorted := Model{m.Centre, slices.Clone(m.Weights), m.Factors.Clone()}
	order := make([]int, len(m.Weights))
	floats.Scale(-1, sorted.Weights)
	floats.ArgsortStable(sorted.Weights, order)
	floats.Scale(-1, sorted.Weights)
	for to, from := range order {
		copy(sorted.Factors.At(to), m.Factors.At(from))
	}
	return sorted
}

// pivot returns the standard deviation of column j in component k, given the columns before it.
func (m Model) pivot(k, j int) float64 { return math.Abs(m.Factors.At(k)[(j+1)*(m.Factors.Cols+1)]) }

// logDet returns the logarithm of |det L| for component k.
func (m Model) logDet(k int) float64 {
	sum := 0.0
	for j := -1; j < len(m.Centre); j++ {
		sum += math.Log(m.pivot(k, j))
	}
	return sum
}

func matrixAt(m batch.Matrices, k int) *mat.Dense { return mat.NewDense(m.Rows, m.Cols, m.At(k)) }

// corner views a lifted matrix without its first row and column.
func corner(l *mat.Dense) *mat.Dense {
	n, _ := l.Dims()
	return l.Slice(1, n, 1, n).(*mat.Dense)
}
