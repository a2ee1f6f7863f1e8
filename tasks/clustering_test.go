package tasks

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
)

func TestClusteringMatchesItsFormula(t *testing.T) {
	for _, size := range [][2]int{{1, 7}, {4, 9}, {5, 1200}, {24, 60}, {70, 5}} {
		d, n := size[0], size[1]
		random := seeded(1)
		z, class := someSPD(t, n, d, random), someClasses(n, 3, random)
		formula := func(m mat.Symmetric, k int) float64 {
			total, count := 0.0, 0.0
			for i := range n {
				if class[i] != k {
					continue
				}
				var w mat.Dense
				w.Product(z.Sym(i), m, z.Sym(i))
				var eigen mat.EigenSym
				require.True(t, eigen.Factorize(mat.NewSymDense(d, w.RawMatrix().Data), false))
				for _, v := range eigen.Values(nil) {
					total += math.Log(v) * math.Log(v)
				}
				count++
			}
			return total / count
		}
		requireMatches(t, ClusteringOn(z, class), formula, someSPD(t, 4, d, random), 2, 0, 2, 1)
	}
}

func TestClusteringOfScalarsHasTheGeometricMeans(t *testing.T) {
	f, err := Clustering(batch.Of([]float64{4, 5, 9}, 3, 1, 1), []int{1, 0, 1}, 5)
	require.NoError(t, err)
	require.Equal(t, 4, f.Batch)
	want := 2 * math.Pow(math.Log(1.5), 2) / 3
	require.InDelta(t, want, f.Optimum(), 1e-14)
	grad := Point{Matrices: batch.New(2, 1, 1)}
	require.InDelta(t, want, f.Problem().Full(Point{Matrices: batch.Of([]float64{5, 6}, 2, 1, 1)}, grad), 1e-14)
	require.InDeltaSlice(t, []float64{0, 0}, grad.Matrices.Data, 1e-15)
}

func TestClusteringIgnoresUnits(t *testing.T) {
	random := seeded(2)
	x, class := someSPD(t, 30, 3, random), someClasses(30, 2, random)
	measure := func(units ...float64) []float64 {
		scaled := x.Clone()
		for i := range scaled.Data {
			scaled.Data[i] *= units[i%3] * units[i/3%3]
		}
		f, err := Clustering(scaled, class, 8)
		require.NoError(t, err)
		p := f.Problem()
		return []float64{p.Optimum(), p.Full(p.Start(), Point{}), p.Draw(1)(p.Start(), Point{})}
	}
	want := measure(1, 1, 1)
	require.Less(t, want[0], want[1])
	requireNear(t, want, measure(1e-13, 1e-13, 1e-13), 1e-11)
	requireNear(t, want, measure(1e-13, 1e-6, 1e4), 1e-11)
}

func TestClusteringAtARepeatedSampleHasNoLoss(t *testing.T) {
	a := []float64{2, 1, 1, 2}
	f, err := Clustering(batch.Of(append(a, a...), 2, 2, 2), []int{0, 0}, 1)
	require.NoError(t, err)
	loss, grad := evaluate(f.Draw(0), batch.Of(a, 1, 2, 2), 0)
	require.True(t, loss[0] >= 0 && loss[0] < 1e-30)
	require.Less(t, floats.Norm(grad.Data, 2), 1e-15)
}

func TestClusteringMemberWithoutSamplesHasNoLoss(t *testing.T) {
	loss, grad := evaluate(ClusteringOn(batch.Identity(1, 2), []int{1}), someSPD(t, 2, 2, seeded(1)), 0, 2)
	require.Zero(t, floats.Norm(loss, 1)+floats.Norm(grad.Data, 1))
}
