// Package recipe has the settings with which each architecture trains well on each task.
package recipe

import (
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/train"
)

// NearnessMembers is the number of random problems that an optimizer for nearness is trained on.
const NearnessMembers = 256

// For returns the settings for training an architecture on a task, which for general is fine-tuning.
func For(task, arch string) train.MetaOptions {
	if arch == model.General {
		return train.MetaOptions{Iters: 200, Unroll: 20, Horizon: 100, Problems: 8, Rate: 3e-4}
	}
	o := train.MetaOptions{Iters: 1500, Unroll: 5, Horizon: 100, Problems: 12, Rate: 3e-3}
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

// Architecture returns a with the settings that suit a task.
func Architecture(task string, a model.Architecture) model.Architecture {
	switch {
	case a.Name != model.Frame:
	case task == "nearness":
		a.Memory = 0.3 // it is well conditioned, so momentum should be short
	default:
		a.Bound = 3 // the optimum is far from I
	}
	return a
}

// Pretraining returns the settings that make the shipped general optimizer.
func Pretraining() train.MetaOptions {
	return train.MetaOptions{Iters: 3200, Unroll: 30, Horizon: 120, Longest: 1920, Problems: 66, Rate: 2e-3, FullLoss: true}
}

// Memory estimates the bytes that meta-training needs at matrix size d, the data aside.
func Memory(a model.Architecture, d, threads int, o train.MetaOptions) float64 {
	const (
		stepValues = 48   // matrices that the backward pass keeps of one step of one problem
		poolValues = 60   // of one problem: its pool entries, and two copies while they are saved
		shardCells = 8192 // the entries in a shard's stack of small matrices
	)
	matrix, problems := float64(d)*float64(d), float64(o.Problems)
	weights := 17 * matrix
	if a.Conventional {
		weights = 16 * matrix * matrix
	} else if a.Name == model.General {
		weights = 1e4
	}
	shard := max(matrix, shardCells)
	worker := (float64(o.Unroll)+2)*stepValues*shard + 4*weights
	return 8 * (min(float64(threads), problems)*worker + problems*poolValues*matrix + (problems*matrix/shard+16)*weights)
}
