package train_test

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
)

// benchCase is one of the paper's sizes, on random data like the peer's.
type benchCase struct {
	name       string
	d, m, n    int
	makeFamily func(d, m, n int) (tasks.Family, error)
	lossFlops  float64 // of the products in one evaluation of one problem
}

var benchCases = []benchCase{
	{"nearness-2", 2, 128, 256, randomNearness, 6 * 2 * 2 * 2},
	{"clustering-5", 5, 20, 512, randomClustering, 26 * 4 * 5 * 5 * 5},
	{"similarity-24", 24, 6, 160, randomSimilarity, 3 * 160 * 24 * (160 + 24)},
	{"nearness-32", 32, 128, 256, randomNearness, 6 * 32 * 32 * 32},
	{"similarity-128", 128, 12, 160, randomSimilarity, 3 * 160 * 128 * (160 + 128)},
}

func randomNearness(d, m, n int) (tasks.Family, error) {
	return tasks.Nearness(tasks.NearnessOptions{Dim: d, Members: m, Batch: n})
}

func randomClustering(d, m, n int) (tasks.Family, error) {
	const each = 128
	roots, x := batch.Of(normals(m*each*4*d*d, 1/math.Sqrt(float64(d))), m*each, 4*d, d), batch.New(m*each, d, d)
	batch.MulSym(x, roots.T(), roots)
	// Each class draws equally, so round the batch up: it must not be smaller than the peer's.
	return tasks.Clustering(x, cycle(x.N, m), (n+m-1)/m*m)
}

func randomSimilarity(d, _, n int) (tasks.Family, error) {
	const rows = 2000
	return tasks.Similarity(mat.NewDense(rows, d, normals(rows*d, 1/math.Sqrt(2*float64(d)))), cycle(rows, 10), n)
}

func normals(n int, deviation float64) []float64 {
	x, random := make([]float64, n), rand.New(rand.NewPCG(1, 2))
	for i := range x {
		x[i] = deviation * random.NormFloat64()
	}
	return x
}

func cycle(n, classes int) []int {
	class := make([]int, n)
	for i := range class {
		class[i] = i % classes
	}
	return class
}

// flops counts a meta-step's matrix products, a symmetric one as half. Each step of each problem has about
// 84 of size d, forward and backward: 64 in the cells, 12 in the bound and the retraction, and 8 elsewhere.
func (c benchCase) flops() float64 {
	return float64(c.m) * (5*84*2*math.Pow(float64(c.d), 3) + 6*c.lossFlops)
}

// BenchmarkMetaStep times whole meta-steps: drawing batches, forward, backward, Adam and the pool. It is for profiles;
// testdata/peer_race.py sets the command beside its peers.
func BenchmarkMetaStep(b *testing.B) {
	for _, c := range benchCases {
		for _, arch := range []string{"paper", "frame", "frame-second", "frame-float32", "specialist"} {
			b.Run(c.name+"/"+arch, func(b *testing.B) {
				name, variant, _ := strings.Cut(arch, "-")
				f, err := c.makeFamily(c.d, c.m, c.n)
				require.NoError(b, err)
				start, err := train.Untrained(b.Context(), model.Architecture{Name: name}, f, 1)
				require.NoError(b, err)
				o := train.MetaOptions{Iters: b.N + 1, Problems: c.m, Unroll: 5, Horizon: 50, NoValidation: true}
				o.SecondOrder, o.Float32 = variant == "second", variant == "float32"
				o.OnStep = func(step int, _ float64) {
					if step == 1 { // which has filled the pool and compiled the graphs
						b.ResetTimer()
					}
				}

				b.ReportAllocs()
				result, err := train.Meta(b.Context(), start, []tasks.Family{f}, o)
				require.NoError(b, err)
				require.Zero(b, result.Skipped)
				ours := b.Elapsed().Seconds() * 1e3 / float64(b.N)
				b.ReportMetric(ours, "ms/op")
				b.ReportMetric(c.flops()/ours/1e6, "GFLOP/s")
			})
		}
	}
}
