package train

import (
	"cmp"
	"strings"

	"github.com/spdopt/spdopt/internal/rules"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
)

// Recipe returns the settings with which an architecture trains well on a task: "nearness", "clustering",
// "similarity", or any other name for a task of your own. For [model.General] they are those of fine-tuning.
func Recipe(task, arch string) MetaOptions {
	r := rules.Of(arch).Recipe(task)
	return MetaOptions{
		Iters: r.Iters, Unroll: r.Unroll, Horizon: r.Horizon, Problems: r.Problems, Rate: r.Rate,
		SecondOrder: r.SecondOrder, GainsOnly: r.GainsOnly, FullLoss: r.FullLoss, Gap: r.Gap,
	}
}

// Suited returns a with the settings that suit a task, which is named as for [Recipe].
func Suited(task string, a model.Architecture) model.Architecture {
	if t := rules.Of(a.Name); t.Rule != nil {
		a.Memory, a.Bound = cmp.Or(t.Recipe(task).Memory, a.Memory), cmp.Or(t.Recipe(task).Bound, a.Bound)
	}
	return a
}

// PretrainingRecipe returns the settings that pretrain the general optimizer.
func PretrainingRecipe() MetaOptions {
	return MetaOptions{Iters: 3200, Unroll: 60, Horizon: 120, Longest: 1920, Problems: 96, Rate: 1.5e-3, FullLoss: true}
}

// SuitsFloat32 reports whether [MetaOptions.Float32] makes the training of an architecture faster on this processor.
func SuitsFloat32(a model.Architecture) bool {
	return rules.Of(a.Name).Cells && !a.Conventional && a.Dim >= 32 && strings.HasPrefix(batch.Kernel(), "avx")
}
