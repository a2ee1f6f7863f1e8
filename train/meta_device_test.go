package train_test

import (
	"context"
	"fmt"
	"math"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/rules"
	"github.com/spdopt/spdopt/internal/tape/tapetest"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
)

// smallTasks are the three, at size d.
func smallTasks(t *testing.T, d int) (families []tasks.Family) {
	for _, makeFamily := range []func(d, m, n int) (tasks.Family, error){randomNearness,
		randomClustering, randomSimilarity} {
		f, err := makeFamily(d, 2, 6)
		require.NoError(t, err)
		families = append(families, f)
	}
	return families
}

// deviceCase is a few meta-steps of a recipe, among which runs start again.
func deviceCase(t *testing.T, f tasks.Family, a model.Architecture) metaCase {
	tapetest.Device(t)
	start, err := train.Untrained(t.Context(), train.Suited(f.Name, a), f, 1)
	require.NoError(t, err)

	o := train.Recipe(f.Name, a.Name)
	o.Iters, o.Problems = 4, 4
	o.Unroll, o.Horizon = 2, 6
	o.Retraction = graph.Retraction(rules.Of(a.Name).Retraction)
	return metaCase{t, start, f, o}
}

func (c metaCase) on(device string) metaCase {
	c.options.Device = device
	return c
}

func (c metaCase) requireBothDevicesAgree() {
	c.options.NoValidation = true
	cpu, gpu := c.run(), c.on("cuda").run()
	require.NotEqual(c.t, "cpu", gpu.Device)
	require.Zero(c.t, gpu.Skipped)
	require.Greater(c.t, floats.Distance(c.start.Weights(), cpu.Optimizer.Weights(), math.Inf(1)), 1e-4)
	require.InDeltaSlice(c.t, cpu.Optimizer.Weights(), gpu.Optimizer.Weights(), 1e-8)
}

func TestAGPUGivesTheCPUsWeights(t *testing.T) {
	for _, f := range smallTasks(t, 3) {
		t.Run(f.Name, func(t *testing.T) {
			forEachArchitecture(t, func(t *testing.T, arch string) {
				deviceCase(t, f, model.Architecture{Name: arch}).requireBothDevicesAgree()
			})
		})
	}
}

func TestAGPUGivesTheCPUsWeightsUnderEveryOption(t *testing.T) {
	families := smallTasks(t, 2)
	frame := model.Architecture{Name: model.Frame}

	for name, change := range map[string]func(c *metaCase){
		"by SymEig alone":          func(c *metaCase) { c.options.Retraction, c.options.FromStart = graph.Eigen, true },
		"no pool, the first order": func(c *metaCase) { c.options.NoPool, c.options.SecondOrder = true, false },
		"the full loss": func(c *metaCase) {
			*c = deviceCase(t, unevenClasses(t), frame)
			c.options.FullLoss = true
		},
		"large shards": func(c *metaCase) {
			*c = deviceCase(t, families[0], frame)
			c.options.Problems = 11
		},
		"nearer the goal": func(c *metaCase) { c.options.Gap, c.options.Nearer = true, true },
		"the ablations": func(c *metaCase) {
			*c = deviceCase(t, c.family, model.Architecture{Name: model.Paper, Conventional: true, NoSkip: true})
		},
		"too large for eigenvalues": func(c *metaCase) {
			*c = deviceCase(t, smallTasks(t, 33)[2], model.Architecture{Name: model.Paper})
			c.options.Problems, c.options.Iters = 1, 2
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := deviceCase(t, families[2], frame)
			change(&c)
			c.t = t
			c.requireBothDevicesAgree()
		})
	}
}

func unevenClasses(t *testing.T) tasks.Family {
	x := batch.Of([]float64{2, 1, 1, 3, 1, 0, 0, 4, 5, 2, 2, 1, 1, 0.5, 0.5, 1}, 4, 2, 2)
	f, err := tasks.Clustering(x, []int{1, 0, 1, 1}, 4)
	require.NoError(t, err)
	return f
}

func TestSeveralFamiliesTrainTogetherOnAGPU(t *testing.T) {
	families := []tasks.Family{smallTasks(t, 2)[0], smallTasks(t, 3)[2]}
	c := deviceCase(t, families[0], model.Architecture{Name: model.General})

	var weights [][]float64
	for _, device := range []string{"cpu", "cuda"} {
		result, err := train.Meta(t.Context(), c.start, families, c.on(device).options)
		require.NoError(t, err)
		weights = append(weights, result.Optimizer.Weights())
	}
	assert.InDeltaSlice(t, weights[0], weights[1], 1e-8)
}

func (c metaCase) stoppedAfter(last int) {
	ctx, cancel := context.WithCancel(c.t.Context())
	defer cancel()
	c.options.OnStep = func(step int, _ float64) {
		if step == last {
			cancel()
		}
	}

	result, err := c.try(ctx)
	require.NoError(c.t, err)
	require.True(c.t, result.Interrupted)
}

func TestARunResumesOnEitherDevice(t *testing.T) {
	c := deviceCase(t, smallTasks(t, 2)[2], model.Architecture{Name: model.Frame})
	c.options.Iters = 6
	want := c.run()

	c.options.Checkpoint = filepath.Join(t.TempDir(), "checkpoint")
	c.stoppedAfter(2)
	c.on("cuda").stoppedAfter(4)
	got := c.run()
	assert.Equal(t, 4, got.ResumedFrom)
	assert.InDeltaSlice(t, want.Optimizer.Weights(), got.Optimizer.Weights(), 1e-8)

	c.options.Checkpoint, c.options.Float32 = filepath.Join(t.TempDir(), "checkpoint"), true
	c.stoppedAfter(2)
	c.options.Float32 = false
	assert.Equal(t, 2, c.on("cuda").run().ResumedFrom, "in another precision")
}

func TestRanksOnGPUsGiveTheSameBitsAsOne(t *testing.T) {
	c := deviceCase(t, smallTasks(t, 2)[2], model.Architecture{Name: model.Frame}).on("cuda")
	want := c.run()

	c.options.Checkpoint = filepath.Join(t.TempDir(), "checkpoint")
	inCluster(3, func(cluster train.Cluster) { // one of which has no shard
		c := c
		c.options.Cluster, c.options.Iters = cluster, 4
		got, err := c.try(t.Context())
		if assert.NoError(t, err) {
			assert.Equal(t, want.Optimizer.Weights(), got.Optimizer.Weights())
			assert.Equal(t, want.Validations, got.Validations)
		}
	})
}

func TestWhatAGPURefuses(t *testing.T) {
	frame := model.Architecture{Name: model.Frame, Rate: 0.1, Scale: 1}
	for want, change := range map[string]func(c *metaCase){
		"float64 alone":    func(c *metaCase) { c.options.Float32 = true },
		"no cuda:999":      func(c *metaCase) { c.options.Device = "cuda:999" },
		"choose cpu, cuda": func(c *metaCase) { c.options.Device = "gpu" },
		"clustering at d = 33": func(c *metaCase) {
			*c = deviceCase(t, smallTasks(t, 33)[1], frame).on("cuda")
		},
		"written as Go functions": func(c *metaCase) {
			c.family, _ = tasks.FamilyOf(c.family.Problem())
		},
		"alg.Bound": func(c *metaCase) {
			unbounded := func(in graph.Inputs) (*G.Node, []*G.Node) {
				return alg.ScaleEach(in.Weights["rate"], in.Frame), nil
			}
			rate := graph.Weight{Name: "rate", Shape: []int{1}, Data: []float64{-0.1}}
			c.start, _ = model.Compose("plain", 2, graph.Rule{Weights: []graph.Weight{rate}, Update: unbounded})
		},
	} {
		c := deviceCase(t, smallTasks(t, 2)[2], frame).on("cuda")
		change(&c)
		c.options.Checkpoint = filepath.Join(t.TempDir(), "checkpoint")

		_, err := c.try(t.Context())
		require.ErrorIs(t, err, fault.ErrInput, want)
		assert.ErrorContains(t, err, want)
		assert.Equal(t, err.Error(), fmt.Sprint(train.CheckDevice(c.start, []tasks.Family{c.family}, c.options)))
		assert.NoFileExists(t, c.options.Checkpoint)
	}
}
