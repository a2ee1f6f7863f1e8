package spd

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
)

// Jacobi's method alone is slow, and accurate however the rows and the columns are scaled.
func TestTheSpectrumOfALargeGradedMatrixIsJacobis(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, d := range []int{13, 40, 150} {
		for _, decades := range [][2]float64{{0, 0}, {4, 0}, {8, 0}, {14, 0}, {0, 5}, {0, 14}, {5, 5}} {
			g := batch.New(1, d, d)
			for k := range g.Data {
				g.Data[k] = random.NormFloat64() * math.Pow(10,
					-(decades[0]*float64(k/d*7%d)+decades[1]*float64(k%d))/float64(d))
			}
			want := make([]float64, d)
			logs := make([]float64, d)
			alone := make([]float64, d)
			vectors := like(g)
			right := g.Clone()
			jacobi(t.Context(), want, nil, g.Clone().Data)
			for i, sigma := range want {
				want[i] = 2 * math.Log(sigma)
			}
			spectrum(t.Context(), logs, vectors, right, like(g), true)
			spectrum(t.Context(), alone, batch.Matrices{}, g.Clone(), like(g), false)
			assert.InDeltaSlice(t, slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(logs)), 2e-9,
				decades)
			assert.InEpsilon(t, norm(want), norm(alone), 1e-11, decades)
			for _, turn := range []batch.Matrices{vectors, right} {
				near(t, batch.Identity(1, d).Sym(0), gram(turn).Sym(0), 1e-9, decades)
			}
			for i, log := range logs {
				batch.Scale(right.Data[i*d:][:d], math.Exp(log/2), right.Data[i*d:][:d])
			}
			back := product(vectors.T(), right)
			for i := range d {
				near(t, mat.NewVecDense(d, g.Data[i*d:][:d]), mat.NewVecDense(d, back.Data[i*d:][:d]), 1e-9,
					"each row comes back", decades)
			}
		}
	}
}
