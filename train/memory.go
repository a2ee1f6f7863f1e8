package train

import (
	"context"

	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
	"github.com/spdopt/spdopt/train/internal/meta"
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
	return meta.Memory(a, d, threads, meta.Options(o))
}

// afford refuses so many runs at once on p, unless it is valid and there is room.
func afford(ctx context.Context, p tasks.Problem, runs int) error {
	if err := p.Validate(); err != nil {
		return err
	}
	return memory.Check(ctx, float64(runs)*RunMemory(p), 0)
}
