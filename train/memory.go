package train

import (
	"context"

	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// RunMemory estimates the bytes that [Minimize] needs on a valid problem, the data aside. [Compare] needs that
// for each thread.
func RunMemory(p tasks.Problem) float64 {
	const points = 96 // L-BFGS holds the most, and model.Auto has a second run beside it
	value, _, _ := geometry.Sizes(p.Space())
	return points * 8 * float64(value)
}

// MetaMemory estimates the bytes that [Meta] needs at matrix size d, the data aside.
func MetaMemory(a model.Architecture, d, threads int, o MetaOptions) float64 {
	const shardCells = 8192  // the entries in a shard's stack of small matrices
	const smallWeights = 1e4 // of general's cell
	matrix, problems, holds := float64(d)*float64(d), float64(o.Problems), a.Traits().Footprint
	weights := holds.Weights*matrix + smallWeights
	if a.Conventional {
		weights = 16 * matrix * matrix
	}
	shard := max(matrix, shardCells)
	worker := (float64(o.Unroll)+2)*holds.Step*shard + 4*weights
	return 8 * (min(float64(threads), problems)*worker + problems*holds.Pool*matrix + (problems*matrix/shard+16)*weights)
}

// afford refuses so many runs at once on p, unless it is valid and there is room.
func afford(ctx context.Context, p tasks.Problem, runs int) error {
	if err := p.Validate(); err != nil {
		return err
	}
	return memory.Check(ctx, float64(runs)*RunMemory(p), 0)
}
