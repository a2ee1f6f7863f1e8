package spd

import (
	"cmp"
	"context"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/ops/batch"
)

// admit is the guard of every entry: it checks the shape and size of x, and that the bytes of the work are there.
func admit(ctx context.Context, x batch.Matrices, need float64) error {
	return cmp.Or(checkShape(x), memory.Admit(ctx, need, x.Data))
}

func checkSize(d int) error {
	if d > memory.MaxDim {
		return fault.Inputf("the matrices have size %d; the limit is %d", d, memory.MaxDim)
	}
	return nil
}
