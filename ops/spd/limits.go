package spd

import (
	"cmp"
	"context"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/ops/batch"
)

// admit is the guard of every entry: it checks the shape and size of x, and that there is room for the work beside it.
func admit(ctx context.Context, x batch.Matrices, need float64) error {
	return cmp.Or(checkShape(x), memory.Admit(ctx, need, x.Data))
}

// checkIteration refuses the settings of an iteration that are out of range.
func checkIteration(tolerance float64, maxSteps int) error {
	if !(tolerance >= 0) || maxSteps < 0 {
		return fault.Inputf("the tolerance (%g) and the step limit (%d) must not be negative", tolerance, maxSteps)
	}
	return nil
}

func checkSize(d int) error {
	if d > memory.MaxDim {
		return fault.Inputf("the matrices have size %d; the limit is %d", d, memory.MaxDim)
	}
	return nil
}
