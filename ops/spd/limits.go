package spd

import (
	"cmp"
	"context"

	"github.com/spdopt/spdopt/ops/batch"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
)

// MeanMemory estimates the bytes that [Mean] needs for n matrices of size d, those included.
func MeanMemory(n, d int) float64 {
	return stackBytes(n, d) + 4*stackBytes(InHand(n, d), d) + stackBytes(30, d)
}

// SqrtMemory estimates the bytes that [Sqrt] needs for a matrix of size d, that included.
func SqrtMemory(d int) float64 { return stackBytes(12, d) }

func stackBytes(n, d int) float64 { return 8 * float64(n) * float64(d) * float64(d) }

// admit is the guard of every entry: it checks the shape and size of x, and that the bytes of the work are there.
func admit(ctx context.Context, x batch.Matrices, need float64) error {
	return cmp.Or(checkShape(x), memory.Check(ctx, need, 8*float64(len(x.Data))))
}

func checkSize(d int) error {
	if d > memory.MaxDim {
		return fault.Inputf("the matrices have size %d; the limit is %d", d, memory.MaxDim)
	}
	return nil
}
