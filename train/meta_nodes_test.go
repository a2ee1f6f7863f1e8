package train

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
)

// firstMetaStep returns the meta-gradient of the first meta-step of a recipe, and the ops of its graphs.
func firstMetaStep(t *testing.T, f tasks.Family, arch string, retraction graph.Retraction) (gradient []float64, ops []string) {
	start, err := Untrained(t.Context(), model.Architecture{Name: arch}, f, 1)
	require.NoError(t, err)
	o, families := Recipe(f.Name, arch), []tasks.Family{f}
	o.Unroll, o.Horizon, o.Problems, o.NoValidation, o.NoPool, o.Retraction = 3, 6, 2, true, true, retraction
	o, err = o.complete(start, families)
	require.NoError(t, err)
	m := newMetaRun(start, families, o)
	require.NoError(t, m.prepare(t.Context()))
	require.NoError(t, m.advance())
	for _, w := range m.workers {
		for _, u := range w.unrolls {
			ops = append(ops, u.Ops()...)
		}
	}
	return m.adam.gradient, ops
}

func TestTheBuiltInLossesArePartOfTheGraph(t *testing.T) {
	for _, c := range benchCases[1:] {
		f, err := c.makeFamily(4, 3, 12)
		require.NoError(t, err)
		called := f
		called.Sample = nil
		for _, arch := range []string{model.Paper, model.Frame, model.General, model.Specialist} {
			exact, ops := firstMetaStep(t, f, arch, nil)
			assert.Contains(t, ops, map[string]string{"nearness": "nearness data", "clustering": "mean Logm", "similarity": "contrast"}[f.Name])
			assert.NotContains(t, ops, "evaluate", "the callback; %s, %s", f.Name, arch)
			assert.NotContains(t, ops, "curvature", "its difference; %s, %s", f.Name, arch)

			approximate, ops := firstMetaStep(t, called, arch, nil)
			assert.Contains(t, ops, "evaluate")
			assert.Less(t, floats.Distance(exact, approximate, 2), 1e-6*floats.Norm(exact, 2), "%s, %s", f.Name, arch)
		}
		_, ops := firstMetaStep(t, f, model.Paper, graph.Spectral)
		assert.Subset(t, ops, []string{"eigensystem", "Expm", "Sqrtm", "InvSqrtm"})
	}
}

func TestReplacedLossesOfABuiltInFamilyAreTheOnesTrainedOn(t *testing.T) {
	f, err := randomNearness(3, 2, 8)
	require.NoError(t, err)
	draw := f.Draw
	f.Draw = func(key uint64) tasks.Losses {
		return func(loss []float64, grad, m batch.Matrices, members []int) {
			draw(key)(loss, grad, m, members)
			floats.AddConst(1, loss)
		}
	}
	_, ops := firstMetaStep(t, f, model.Frame, nil)
	assert.True(t, slices.Contains(ops, "evaluate") && !slices.Contains(ops, "nearness data"))
}
