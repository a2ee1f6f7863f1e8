//go:build unix

package estimate_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate"
)

const patchRows = 200_000

// imagePatches returns n patches of 6×6 grey levels (0 to 255) from three photographs, each in an
// orthonormal basis of the 35 directions other than its mean. After the 771,147 that there are, it goes on
// with mirror images.
func imagePatches(tb testing.TB, n int) *mat.Dense {
	var images []*mat.Dense
	for _, name := range []string{"brick", "grass", "gravel"} {
		image, err := dataset.ReadImage(filepath.Join("..", "..", "testdata", "textures", name+".png"))
		require.NoError(tb, err)
		images = append(images, image)
	}
	const side = 512 - 5
	x := mat.NewDense(n, 35, nil)
	for i := range n {
		at, mirror, sum := int(int64(i)*1000003%(3*side*side)), i/(3*side*side), 0.0
		for j := range 36 {
			down, across := j/6, j%6
			if mirror&1 != 0 {
				across = 5 - across
			}
			if mirror&2 != 0 {
				down = 5 - down
			}
			v := 255 * images[at/(side*side)].At(at/side%side+down, at%side+across)
			if j > 0 { // Helmert's basis
				x.Set(i, j-1, (sum-float64(j)*v)/math.Sqrt(float64(j*(j+1))))
			}
			sum += v
		}
	}
	return x
}

// simulated returns 40,000 rows from five Gaussians of equal weight in 20 columns. Each has random axes,
// with standard deviations from 1 to 10, and their means are separation·√(tr Σ) apart.
func simulated(separation float64) *mat.Dense {
	const n, d, k = 40_000, 20, 5
	x, random := mat.NewDense(n, d, nil), rand.New(rand.NewPCG(1, 2))
	deviations := floats.LogSpan(make([]float64, d), 1, 10)
	for c := range k {
		z := mat.NewDense(n/k+d, d, nil)
		z.Apply(func(_, j int, _ float64) float64 { return deviations[j] * random.NormFloat64() }, z)
		var (
			qr   mat.QR
			axes mat.Dense
		)
		qr.Factorize(z.Slice(0, d, 0, d))
		qr.QTo(&axes)
		rows := x.Slice(c*n/k, (c+1)*n/k, 0, d).(*mat.Dense)
		rows.Mul(z.Slice(d, n/k+d, 0, d), &axes)
		for i := range n / k {
			rows.RawRowView(i)[c] += separation * floats.Norm(deviations, 2) / math.Sqrt2
		}
	}
	return x
}

func cpuSeconds(b *testing.B) float64 {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

func benchmarkFit(b *testing.B, o estimate.GaussianMixture, x *mat.Dense) (m *estimate.Mixture) {
	start := cpuSeconds(b)
	for b.Loop() {
		var err error
		if m, err = o.Fit(b.Context(), x); o.Starts == 1 && errors.Is(err, estimate.ErrCollapsed) {
			fmt.Printf("%s: after %.3g cpu-s, %v\n", b.Name(), cpuSeconds(b)-start, err) // a result, for one start
			b.SkipNow()
		}
		require.NoError(b, err)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s")
	b.ReportMetric(float64(m.Steps), "steps")
	b.ReportMetric((cpuSeconds(b)-start)/float64(b.N), "cpu-s")
	b.ReportMetric(1000*m.LogLikelihood, "log-likelihood/1000rows")
	return m
}

const sklearnMixture = `
import sys, time, numpy
from sklearn.mixture import GaussianMixture
x = numpy.load(sys.argv[1])
start = time.perf_counter()
g = GaussianMixture(int(sys.argv[2]), tol=1e-6, max_iter=10000, random_state=0).fit(x)
print(time.perf_counter() - start, g.score(x))
`

// BenchmarkMixturePeer times the default fit and scikit-learn's, both in process, on the same patches.
func BenchmarkMixturePeer(b *testing.B) {
	python := os.Getenv("SPDOPT_PYTHON")
	if python == "" {
		b.Skip("set SPDOPT_PYTHON to a Python with scikit-learn")
	}
	x, path := imagePatches(b, patchRows), filepath.Join(b.TempDir(), "patches.npy")
	require.NoError(b, dataset.WriteArray(path, dataset.Array{Shape: []int{patchRows, 35}, Data: x.RawMatrix().Data}))
	for _, k := range []int{2, 5, 10} {
		b.Run(fmt.Sprintf("K=%d", k), func(b *testing.B) {
			m := benchmarkFit(b, estimate.GaussianMixture{Components: k, Seed: 1}, x)
			peer := exec.CommandContext(b.Context(), python, "-c", sklearnMixture, path, strconv.Itoa(k))
			peer.Stderr = os.Stderr
			out, err := peer.Output()
			require.NoError(b, err)
			var seconds, logLikelihood float64
			_, err = fmt.Sscan(string(out), &seconds, &logLikelihood)
			require.NoError(b, err)
			b.ReportMetric(seconds, "sklearn-s")
			b.ReportMetric(seconds*float64(b.N)/b.Elapsed().Seconds(), "times-sooner")
			b.ReportMetric(m.LogLikelihood-logLikelihood, "above-sklearn")
			require.Greater(b, m.LogLikelihood, logLikelihood-0.01)
		})
	}
}

// BenchmarkMixtureRows shows how the default fit grows with the rows.
func BenchmarkMixtureRows(b *testing.B) {
	for _, n := range []int{patchRows, 10 * patchRows} {
		b.Run(fmt.Sprintf("n=%d", n), func(b *testing.B) {
			benchmarkFit(b, estimate.GaussianMixture{Components: 5, Seed: 1}, imagePatches(b, n))
		})
	}
}

// BenchmarkMixtureTables makes the three tables of Sra's talk "Geometric Optimization". In each row, all
// solvers run from one k-means++ start.
func BenchmarkMixtureTables(b *testing.B) {
	row := func(name string, x *mat.Dense, k int, solvers ...string) {
		for _, solver := range solvers {
			b.Run(name+"/"+solver, func(b *testing.B) {
				benchmarkFit(b, estimate.GaussianMixture{Components: k, Solver: solver, Starts: 1, Seed: 1}, x)
			})
		}
	}
	for _, separation := range []float64{0.2, 1, 5} {
		row(fmt.Sprintf("cholesky/separation=%g", separation), simulated(separation), 5, "em", "cg-cholesky")
	}
	few, all := imagePatches(b, patchRows/10), imagePatches(b, patchRows)
	for _, k := range []int{2, 5, 10} {
		row(fmt.Sprintf("plain/K=%d", k), few, k, "em", "rcg-plain", "rcg")
		row(fmt.Sprintf("reformulated/K=%d", k), all, k, "em", "rcg", "rlbfgs")
	}
}
