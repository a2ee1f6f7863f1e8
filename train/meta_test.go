package train_test

import (
	"context"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
)

// metaCase is a small meta-training run.
type metaCase struct {
	t       *testing.T
	start   *model.Learned
	family  tasks.Family
	options train.MetaOptions
}

func newMetaCase(t *testing.T, arch string, d int) metaCase {
	f, err := tasks.Nearness(tasks.NearnessOptions{Dim: d, Members: 20, Batch: 32})
	require.NoError(t, err)
	start, err := train.Untrained(t.Context(), model.Architecture{Name: arch}, f, 1)
	require.NoError(t, err)
	return metaCase{t, start, f, train.MetaOptions{Iters: 30, Unroll: 3, Horizon: 12, Problems: 7, Seed: 5}}
}

func (c metaCase) try(ctx context.Context) (train.MetaResult, error) {
	return train.Meta(ctx, c.start, []tasks.Family{c.family}, c.options)
}

func (c metaCase) run() train.MetaResult {
	result, err := c.try(c.t.Context())
	require.NoError(c.t, err)
	return result
}

func forEachArchitecture(t *testing.T, test func(t *testing.T, arch string)) {
	for _, arch := range []string{model.Paper, model.Frame, model.General, model.Specialist} {
		t.Run(arch, func(t *testing.T) { test(t, arch) })
	}
}

func TestMetaImprovesOnUnseenProblems(t *testing.T) {
	forEachArchitecture(t, func(t *testing.T, arch string) {
		c := newMetaCase(t, arch, 3)
		c.options.Iters, c.options.Unroll = 150, 4
		c.options.NoValidation = true
		meanLogLoss := func(o model.Optimizer) (mean float64) {
			for seed := range uint64(20) {
				unseen, err := tasks.Nearness(tasks.NearnessOptions{Dim: 3, Batch: 32, Seed: 100 + seed})
				require.NoError(t, err)
				r, err := train.Minimize(t.Context(), unseen.Problem(),
					train.Options{Optimizer: o, Steps: 10, NoRemaining: true})
				require.NoError(t, err)
				mean += math.Log(r.Loss) / 20
			}
			return mean
		}
		assert.Less(t, meanLogLoss(c.run().Optimizer), meanLogLoss(c.start)-math.Ln2)
	})
}

// threadCluster is a cluster of goroutines.
type threadCluster struct {
	rank  int
	links [][]chan []float64 // from, to
}

func (c threadCluster) Rank() int { return c.rank }
func (c threadCluster) Size() int { return len(c.links) }
func (c threadCluster) Share(data []float64, lengths []int) {
	parts := make([][]float64, len(lengths))
	for rank, n := range lengths {
		parts[rank], data = data[:n], data[n:]
	}
	for _, link := range c.links[c.rank] {
		link <- append([]float64(nil), parts[c.rank]...)
	}
	for rank, part := range parts {
		copy(part, <-c.links[rank][c.rank])
	}
}

func inCluster(size int, f func(train.Cluster)) {
	links := make([][]chan []float64, size)
	for from := range links {
		for range size {
			links[from] = append(links[from], make(chan []float64, 2))
		}
	}
	var ranks sync.WaitGroup
	for rank := range size {
		ranks.Go(func() { f(threadCluster{rank, links}) })
	}
	ranks.Wait()
}

func TestMetaGivesTheSameBitsHoweverItIsRun(t *testing.T) {
	forEachArchitecture(t, func(t *testing.T, arch string) {
		c := newMetaCase(t, arch, 12)
		c.options.Unroll, c.options.Horizon = 2, 10
		c.options.Problems = 5 // three shards, of unequal size
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
		want := c.run()
		require.NotEqual(t, want.Validations[0].Score, want.Validations[1].Score)
		runtime.GOMAXPROCS(3)
		threaded := c.run()
		assert.Equal(t, want.Validations, threaded.Validations, "three threads")
		assert.Equal(t, want.Optimizer.Weights(), threaded.Optimizer.Weights(), "three threads")

		// Four ranks, one of them idle, are stopped by a signal to one; one process goes on.
		c.options.Checkpoint = filepath.Join(t.TempDir(), "checkpoint")
		inCluster(4, func(cluster train.Cluster) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			c := c
			c.options.Cluster, c.options.OnStep = cluster, func(step int, _ float64) {
				if step == 27 && cluster.Rank() == 2 {
					cancel()
				}
			}
			result, err := c.try(ctx)
			assert.NoError(t, err)
			assert.True(t, result.Interrupted)
		})
		resumed := c.run()
		assert.Equal(t, 27, resumed.ResumedFrom)
		assert.Equal(t, want.Validations, resumed.Validations)
		assert.Equal(t, want.Optimizer.Weights(), resumed.Optimizer.Weights(), "resumed")
	})
}

func TestRanksThatDifferAreRefused(t *testing.T) {
	c := newMetaCase(t, model.Frame, 2)
	inCluster(2, func(cluster train.Cluster) {
		c := c
		c.options.Cluster, c.options.Seed = cluster, uint64(cluster.Rank())
		_, err := c.try(t.Context())
		assert.ErrorContains(t, err, "rank 1 and rank 0 differ in their seed")
	})
}

func TestCheckpointOfOtherSettingsIsRefused(t *testing.T) {
	c := newMetaCase(t, model.Frame, 2)
	c.options.Checkpoint = filepath.Join(t.TempDir(), "checkpoint")
	c.run()
	for want, change := range map[string]func(*metaCase){
		"unroll: 3 there, 4 here": func(c *metaCase) { c.options.Unroll = 4 },
		"other data":              func(c *metaCase) { c.family.Fingerprint = "other" },
		"has done 30 meta-steps":  func(c *metaCase) { c.options.Iters = 29 },
	} {
		other := c
		change(&other)
		_, err := other.try(t.Context())
		require.ErrorIs(t, err, fault.ErrInput)
		assert.ErrorContains(t, err, want)
	}
	c.options.Iters = 33
	longer := c.run()
	assert.Equal(t, []int{30, 33}, []int{longer.ResumedFrom, longer.Steps})

	require.NoError(t, os.Truncate(c.options.Checkpoint, 3000))
	_, err := c.try(t.Context())
	assert.ErrorIs(t, err, fault.ErrInput)
}

func TestCheckpointOfAnotherFamilyWithoutAFingerprintIsRefused(t *testing.T) {
	c := newMetaCase(t, model.Frame, 2)
	c.options.Checkpoint, c.family.Fingerprint = filepath.Join(t.TempDir(), "checkpoint"), ""
	c.run()
	assert.Equal(t, 30, c.run().ResumedFrom)
	other, err := tasks.Nearness(tasks.NearnessOptions{Dim: 2, Members: 20, Batch: 32, Seed: 1})
	require.NoError(t, err)
	c.family, c.family.Fingerprint = other, ""
	_, err = c.try(t.Context())
	assert.ErrorContains(t, err, "other data")
}

func TestNonFiniteMetaStepsNeverReachTheWeights(t *testing.T) {
	for name, retraction := range map[string]graph.Retraction{"frame": graph.Frame, "spectral": graph.Spectral} {
		c := newMetaCase(t, model.Frame, 2)
		var broken atomic.Bool
		draw := c.family.Draw
		c.family.Draw = func(key uint64) tasks.Sample {
			return tasks.Losses(func(loss []float64, grad, x tasks.Point, members []int) {
				draw(key).Losses(loss, grad, x, members)
				if broken.Load() {
					floats.Scale(math.NaN(), grad.Matrices.Data)
				}
			})
		}
		c.options.NoValidation = true
		c.options.Retraction, c.options.Iters = retraction, 5
		c.options.OnStep = func(step int, _ float64) { broken.Store(step < 3) }
		assert.Equal(t, 2, c.run().Skipped, name)

		broken.Store(true)
		c.options.OnStep = nil
		assert.Equal(t, c.start.Weights(), c.run().Optimizer.Weights(), name)
	}
}

func TestLossBelowTheFloorIsReported(t *testing.T) {
	c := newMetaCase(t, model.Frame, 2)
	c.family.Floor = 1e9
	_, err := c.try(t.Context())
	require.ErrorIs(t, err, fault.ErrInput)
	assert.ErrorContains(t, err, "Floor")
}

func TestExpressionWorksWithEverySolverAndWithMetaTraining(t *testing.T) {
	p, err := tasks.Expression(2, func(m *G.Node) (*G.Node, error) { // least at logm(M) = all ones
		miss := alg.Shift(-1, G.Must(ops.Logm(m)))
		return alg.Dot(miss, miss), nil
	})
	require.NoError(t, err)
	f, err := tasks.FamilyOf(p)
	require.NoError(t, err)
	c := newMetaCase(t, model.Frame, 2)
	c.family, c.options.Iters = f, 5
	solvers := []model.Optimizer{c.run().Optimizer}
	for _, name := range model.Names() {
		solver, err := model.New(name)
		require.NoError(t, err)
		solvers = append(solvers, solver)
	}
	for _, solver := range solvers {
		r, err := train.Minimize(t.Context(), p, train.Options{Optimizer: solver, Steps: 300})
		require.NoError(t, err)
		assert.InDelta(t, math.Expm1(2)/2, r.Point.Matrices.Data[1], 1e-3, solver.Name())
	}
}

func TestHeapAndGoroutinesStayFlat(t *testing.T) {
	c := newMetaCase(t, model.Frame, 2)
	var heap, goroutines []int
	c.options.Iters, c.options.NoValidation = 10_000, true
	c.options.Unroll, c.options.Problems = 2, 2
	c.options.OnStep = func(step int, _ float64) {
		if step == 500 || step == 10_000 {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			heap, goroutines = append(heap, int(stats.HeapAlloc)), append(goroutines, runtime.NumGoroutine())
		}
	}
	c.run()
	assert.Less(t, heap[1], heap[0]+200_000, "some 20 bytes a meta-step")
	assert.LessOrEqual(t, goroutines[1], goroutines[0]+3, "those of the last meta-step may still be ending")
}
