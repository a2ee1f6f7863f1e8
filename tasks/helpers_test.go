package tasks

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
)

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func someSPD(t testing.TB, n, d int, random *rand.Rand) batch.Matrices {
	m, err := randomSPD(n, d, 5, random)
	require.NoError(t, err)
	return m
}

// someRows returns rows whose distances straddle the margin of 1.
func someRows(n, d int, random *rand.Rand) *mat.Dense {
	x := make([]float64, n*d)
	fillNormal(x, random)
	floats.Scale(1/math.Sqrt(4*float64(d)), x)
	return mat.NewDense(n, d, x)
}

// someClasses returns n labels in random order, in which each of k classes occurs if n allows.
func someClasses(n, k int, random *rand.Rand) []int {
	class := random.Perm(n)
	for i, c := range class {
		if c >= k {
			class[i] = random.IntN(k)
		}
	}
	return class
}

// evaluate returns the losses and gradients, written over junk.
func evaluate(losses Sample, m batch.Matrices, members ...int) ([]float64, batch.Matrices) {
	loss, grad := make([]float64, m.N), m.Clone()
	floats.AddConst(math.NaN(), loss)
	floats.AddConst(math.NaN(), grad.Data)
	losses.Losses(loss, Point{Matrices: grad}, Point{Matrices: m}, members)
	return loss, grad
}

// requireNear compares two arrays relative to the size of the first.
func requireNear(t *testing.T, want, got []float64, tolerance float64) {
	t.Helper()
	require.LessOrEqual(t, floats.Distance(want, got, 2), tolerance*floats.Norm(want, 2),
		"want %v, got %v", want[:min(len(want), 6)], got[:min(len(got), 6)])
}

// requireMatches compares losses with a plain formula, and their gradients with its central differences.
func requireMatches(t *testing.T, losses Sample, formula func(m mat.Symmetric, member int) float64,
	m batch.Matrices, members ...int) {
	t.Helper()
	before := m.Clone()
	loss, grad := evaluate(losses, m, members...)
	require.Equal(t, before, m)
	require.Equal(t, grad.Data, grad.T().Clone().Data)
	alone := make([]float64, m.N)
	losses.Losses(alone, Point{}, Point{Matrices: m}, members)
	requireNear(t, loss, alone, 1e-13)

	const h = 1e-6
	direction := someSPD(t, 1, m.Rows, seeded(9))
	for i, k := range members {
		requireNear(t, []float64{formula(m.Sym(i), k)}, loss[i:i+1], 1e-11)
		at := func(step float64) float64 {
			moved := m.Slice(i, i+1).Clone()
			floats.AddScaled(moved.Data, step, direction.Data)
			return formula(moved.Sym(0), k)
		}
		require.InDelta(t, (at(h)-at(-h))/(2*h), floats.Dot(grad.At(i), direction.Data),
			1e-6*floats.Norm(grad.At(i), 2)*floats.Norm(direction.Data, 2))
	}
}

// threeTasks returns a family of each task at size d.
func threeTasks(t testing.TB, d int) []Family {
	random := seeded(1)
	nearness, err := Nearness(NearnessOptions{Dim: d, Members: 3})
	require.NoError(t, err)
	clustering, err := Clustering(someSPD(t, 50, d, random), someClasses(50, 3, random), 20)
	require.NoError(t, err)
	similarity, err := Similarity(someRows(60, d, random), someClasses(60, 3, random), 12)
	require.NoError(t, err)
	return []Family{nearness, clustering, similarity}
}
