package meta

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/rules"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
)

func threeTasks(t *testing.T) []tasks.Family {
	random := rand.New(rand.NewPCG(1, 2))
	const n, d = 24, 4
	rows, classes := make([]float64, n*d*d), make([]int, n)
	for i := range rows {
		rows[i], classes[i%n] = random.NormFloat64()/3, i%3
	}
	matrices := batch.Identity(n, d)
	batch.AddMul(matrices, batch.Of(rows, n, d, d), batch.Of(rows, n, d, d).T())

	nearness, err := tasks.Nearness(tasks.NearnessOptions{Dim: d, Members: 3, Batch: 12})
	require.NoError(t, err)
	clustering, err := tasks.Clustering(matrices, classes, 12)
	require.NoError(t, err)
	similarity, err := tasks.Similarity(mat.NewDense(n, d, rows[:n*d]), classes, 12)
	require.NoError(t, err)
	return []tasks.Family{nearness, clustering, similarity}
}

// firstMetaStep returns the run after one meta-step, and the ops of its graphs.
func firstMetaStep(t *testing.T, f tasks.Family, arch string, retraction graph.Retraction) (m *run, ops []string) {
	a := model.Architecture{Name: arch, Dim: f.Dim, Rate: 0.01}
	if traits := rules.Of(arch); traits.Adaptive {
		a.Rate = 0
		if !traits.Cells {
			a.Dim = 0
		}
	}
	start, err := model.NewLearned(a, 1)
	require.NoError(t, err)

	families, recipe := []tasks.Family{f}, rules.Of(arch).Recipe(f.Name)
	o, err := Options{
		Unroll: 3, Horizon: 6, Problems: 2, NoValidation: true, NoPool: true,
		Retraction: retraction, SecondOrder: recipe.SecondOrder, FullLoss: recipe.FullLoss,
	}.complete(start, families)
	require.NoError(t, err)

	m = newRun(start, families, o)
	require.NoError(t, m.prepare(t.Context()))
	require.NoError(t, m.advance())
	for _, w := range m.cpu.workers {
		for _, u := range w.unrolls {
			ops = append(ops, u.Ops()...)
		}
	}
	return m, ops
}

func TestTheBuiltInLossesArePartOfTheGraph(t *testing.T) {
	ownOps := map[string]string{"nearness": "second moment", "clustering": "mean Logm", "similarity": "contrast"}
	for _, f := range threeTasks(t) {
		called := f
		called.Draw = func(key uint64) tasks.Sample { return tasks.Losses(f.Draw(key).Losses) }

		for _, arch := range rules.All {
			exact, ops := firstMetaStep(t, f, arch.Name, graph.Frame)
			assert.Contains(t, ops, ownOps[f.Name])
			assert.NotContains(t, ops, "evaluate", "the callback; %s, %s", f.Name, arch.Name)
			assert.NotContains(t, ops, "curvature", "its difference; %s, %s", f.Name, arch.Name)

			approximate, ops := firstMetaStep(t, called, arch.Name, graph.Frame)
			assert.Contains(t, ops, "evaluate")
			want, got := exact.reports.gradients, approximate.reports.gradients
			assert.Less(t, floats.Distance(want, got, 2), 1e-6*floats.Norm(want, 2), "%s, %s", f.Name, arch.Name)
		}

		_, ops := firstMetaStep(t, f, model.Paper, graph.Spectral)
		assert.Subset(t, ops, []string{"eigensystem", "Expm", "Sqrtm", "InvSqrtm"})
	}
}

// The design is the whole graph on a TapeMachine, op by op. Fusing is only its fast form.
func TestTheUnfusedGraphGivesTheSameBits(t *testing.T) {
	f := threeTasks(t)[2]
	for _, arch := range rules.All {
		t.Setenv("SPDOPT_UNFUSED", "")
		fused, _ := firstMetaStep(t, f, arch.Name, graph.Frame)
		t.Setenv("SPDOPT_UNFUSED", "1")
		unfused, _ := firstMetaStep(t, f, arch.Name, graph.Frame)

		assert.Equal(t, fused.weights, unfused.weights, arch.Name)
		assert.Equal(t, fused.pool, unfused.pool, arch.Name)
	}
}
