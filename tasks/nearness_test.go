package tasks

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
)

func TestNearnessMatchesItsFormula(t *testing.T) {
	for _, size := range [][2]int{{1, 4}, {2, 256}, {5, 3}, {9, 20}, {40, 50}} {
		d, n := size[0], size[1]
		random := seeded(1)
		a, x := someSPD(t, 3, d, random), someRows(n, d, random)
		formula := func(m mat.Symmetric, k int) float64 {
			var r mat.Dense
			r.Product(x, a.Sym(k), m)
			r.Sub(&r, x)
			return math.Pow(mat.Norm(&r, 2), 2) / float64(n)
		}
		requireMatches(t, NearnessOn(a, x), formula, someSPD(t, 5, d, random), 2, 0, 2, 1, 1)
	}
}

func TestNearnessKeepsRelativeAccuracyAtItsOptimum(t *testing.T) {
	// M = (1 + e) A⁻¹ is exact in binary here, and its loss is e² mean ‖x‖².
	a, x := batch.Of([]float64{2, 1, 1, 1}, 1, 2, 2), mat.NewDense(2, 2, []float64{3, 0, 1, 2})
	for _, e := range []float64{0x1p-10, 0x1p-30, 0x1p-48, 0} {
		loss, _ := evaluate(NearnessOn(a, x), batch.Of([]float64{1 + e, -1 - e, -1 - e, 2 + 2*e}, 1, 2, 2), 0)
		requireNear(t, []float64{7 * e * e}, loss, 1e-14)
	}
}

func TestRandomMatricesHaveLogUniformEigenvaluesAndNoPreferredAxis(t *testing.T) {
	const n, d = 2000, 3
	a, err := randomSPD(n, d, 100, seeded(1))
	require.NoError(t, err)
	values := make([]float64, n*d)
	require.NoError(t, batch.SymEig(values, batch.Matrices{}, a))
	meanLog := 0.0
	for _, v := range values {
		require.True(t, v > 1-1e-12 && v < 100+1e-12)
		meanLog += math.Log10(v) / (n * d)
	}
	require.InDelta(t, 1, meanLog, 0.03)
	mean := must(Clustering(a, make([]int, n), 1)).Start()
	c := 99 / math.Log(100)
	requireNear(t, []float64{c, 0, 0, 0, c, 0, 0, 0, c}, mean.Matrices.Data, 0.05)
}
