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

	enough := map[string]int{model.Paper: 375, model.Specialist: 50} // meta-steps to reach the same bounds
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

		lossesOf := func(optimizer model.Optimizer) (early, late float64) {
			o := train.Options{Optimizer: optimizer, Steps: 100, NoRemaining: true}
			o.OnStep = func(it *model.Iterate) {
				if it.Steps() == 10 {
					early = it.Loss()
				}
			}
			r, err := train.Minimize(t.Context(), family.Problem(), o)
			require.NoError(t, err)
			return early, r.Loss
		}
		untrained, _ := lossesOf(start)
		early, late := lossesOf(trained.Optimizer)
		t.Logf("%s: %.6g at step 10 (untrained %.6g), %.6g at step 100", arch, early, untrained, late)
		assert.Less(t, early, untrained, arch)
		assert.LessOrEqual(t, late, 0.2359, arch)
	}
}
