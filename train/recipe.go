package train

import (
	"strings"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
)

// Recipe returns the settings with which an architecture trains well on a task: "nearness", "clustering",
// "similarity", or any other name for a task of your own. For [model.General] they are those of fine-tuning.
func Recipe(task, arch string) MetaOptions {
	if arch == model.General {
		return MetaOptions{Iters: 200, Unroll: 20, Horizon: 100, Problems: 8, Rate: 3e-4}
	}
	if arch == model.Specialist {
		return specialistRecipe(task)
	}
	o := MetaOptions{Iters: 1500, Unroll: 5, Horizon: 100, Problems: 12, Rate: 3e-3}
	switch task {
	case "nearness":
		o.Problems = 32
	case "clustering":
		o.Problems = 20
	}
	if arch == model.Paper {
		return o
	}
	// On the last two, noise calls for a step size that falls, and the gain from that shows only over more steps.
	switch o.SecondOrder = true; task {
	case "nearness": // the problems are turned at random, so no direction is special
		o.Problems, o.Rate, o.GainsOnly, o.FullLoss = 8, 1e-2, true, true
	case "clustering":
		o.Iters, o.Unroll, o.Problems = 800, 10, 10
	default:
		o.Iters, o.Unroll, o.Problems = 600, 10, 6
	}
	return o
}

func specialistRecipe(task string) MetaOptions {
	o := MetaOptions{Iters: 400, Unroll: 10, Horizon: 100, Problems: 6, Rate: 2e-3, Gap: true}
	switch task {
	case "similarity": // general is near the floor by step 100, so the gain lies before
		o.Horizon = 40
	case "clustering": // what averaging gains shows only over many steps
		o.Unroll, o.Problems = 25, 10
	}
	return o
}

// Suited returns a with the settings that suit a task, which is named as for [Recipe].
func Suited(task string, a model.Architecture) model.Architecture {
	switch {
	case a.Name != model.Frame:
	case task == "nearness":
		a.Memory = 0.3 // it is well conditioned, so momentum should be short
	default:
		a.Bound = 3 // the optimum is far from I
	}
	return a
}

// PretrainingRecipe returns the settings that pretrain the general optimizer.
func PretrainingRecipe() MetaOptions {
	return MetaOptions{Iters: 3200, Unroll: 60, Horizon: 120, Longest: 1920, Problems: 66, Rate: 1.5e-3, FullLoss: true}
}

// SuitsFloat32 reports whether [MetaOptions.Float32] makes the training of an architecture faster on this processor.
func SuitsFloat32(a model.Architecture) bool {
	return a.Name != model.General && !a.Conventional && a.Dim >= 32 && strings.HasPrefix(batch.Kernel(), "avx")
}
