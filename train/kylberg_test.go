package train_test

import (
	"cmp"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train"
)

var wholeRecipes = flag.Bool("whole-recipes", false, "take all of each recipe's meta-steps on the Kylberg data")

func TestTheRecipesFindTheKylbergMeans(t *testing.T) {
	const folder = "../../shared/data/restricted/kylberg20"
	if _, err := os.Stat(folder); err != nil {
		t.Skip("the Kylberg descriptors, which may not be redistributed, are not beside the checkout")
	}
	data, labels := filepath.Join(folder, "train_x.npy"), filepath.Join(folder, "train_y.npy")
	x, err := dataset.ReadMatrices(data)
	require.NoError(t, err)
	classes, err := dataset.ReadLabels(labels)
	require.NoError(t, err)
	family, err := tasks.Clustering(x, classes.Class, 512)
	require.NoError(t, err)

	enough := map[string]int{model.Paper: 375} // meta-steps to reach the same bounds
	for _, arch := range []string{model.Paper, model.Frame, model.Specialist} {
		start, err := train.Untrained(t.Context(),
			train.Suited("clustering", model.Architecture{Name: arch}), family, 1)
		require.NoError(t, err)
		recipe := train.Recipe("clustering", arch)
		if !*wholeRecipes {
			recipe.Iters = cmp.Or(enough[arch], recipe.Iters)
		}
		trained, err := train.Meta(t.Context(), start, []tasks.Family{family}, recipe)
		require.NoError(t, err)

		lossAfter := func(optimizer model.Optimizer, steps, seeds int) (mean float64) {
			for seed := range uint64(seeds) {
				o := train.Options{Optimizer: optimizer, Steps: steps, Seed: seed, NoRemaining: true}
				mean += minimized(t, family.Problem(), o).Loss / float64(seeds)
			}
			return mean
		}

		// An untrained specialist is near the floor already, so one run's luck could hide what training gains.
		untrained, early := lossAfter(start, 10, 20), lossAfter(trained.Optimizer, 10, 20)
		late := lossAfter(trained.Optimizer, 100, 1)
		t.Logf("%s: %.6g at step 10 (untrained %.6g), %.6g at step 100", arch, early, untrained, late)
		assert.Less(t, early, untrained, arch)
		assert.LessOrEqual(t, late, 0.2359, arch)
	}
}
