package spd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spdopt/spdopt/ops/batch"
)

// The limits on input, which every package of this module shares.
const (
	// MaxDim is the largest size of a matrix.
	MaxDim = 4096
	// MaxBytes is the most that one array may hold, at eight bytes a number.
	MaxBytes int64 = 16 << 30
)

// ErrMemory matches the refusal of work that would need too much memory. Such an error matches ErrInput too.
var ErrMemory = errors.New("make the problem smaller")

type memoryKey struct{}

// WithMaxMemory returns a context under which this module refuses work that is estimated to need more, its
// data included. The process's own limits hold in any case.
func WithMaxMemory(ctx context.Context, limit Bytes) context.Context {
	return context.WithValue(ctx, memoryKey{}, limit)
}

// MaxMemory returns the least of the limits: that of [WithMaxMemory], the machine's, its container's, and what is left
// under those of ulimit.
func MaxMemory(ctx context.Context) Bytes {
	return min(givenMemory(ctx), machineMemory(), memoryLeft())
}

func givenMemory(ctx context.Context) Bytes {
	if limit, ok := ctx.Value(memoryKey{}).(Bytes); ok {
		return limit
	}
	return Bytes(math.Inf(1))
}

// CheckMemory refuses work that needs so many bytes, of which some are held already. Long work in this module calls it
// before it allocates, since Go cannot recover from running out of memory.
func CheckMemory(ctx context.Context, need, held float64) error {
	const negligible = 1 << 20 // for which asking the system would take longer than the work
	if limit := givenMemory(ctx); !(Bytes(need) <= limit) {
		enough := fmt.Sprintf("%.0fMiB", math.Ceil(1.1*need/(1<<20)))
		return Inputf("this needs about %v of memory, and the limit is %v; %w, or %w", Bytes(need), limit, ErrMemory,
			Remedy{Text: "raise the limit", Setting: "max-memory", Value: enough})
	}
	if need < negligible {
		return nil
	}
	if limit := min(machineMemory(), memoryLeft()+Bytes(held)); Bytes(need) > limit {
		return Inputf("this needs about %v of memory, and the process can have %v; %w", Bytes(need), limit, ErrMemory)
	}
	return nil
}

// MeanMemory estimates the bytes that [Mean] needs for n matrices of size d, those included.
func MeanMemory(n, d int) float64 {
	return stackBytes(n, d) + 4*stackBytes(InHand(n, d), d) + stackBytes(30, d)
}

// SqrtMemory estimates the bytes that [Sqrt] needs for a matrix of size d, that included.
func SqrtMemory(d int) float64 { return stackBytes(12, d) }

func stackBytes(n, d int) float64 { return 8 * float64(n) * float64(d) * float64(d) }

// admit is the guard of every entry: it checks the shape and size of x, and that the bytes of the work are there.
func admit(ctx context.Context, x batch.Matrices, need float64) error {
	return cmp.Or(checkShape(x), CheckMemory(ctx, need, 8*float64(len(x.Data))))
}

func checkSize(d int) error {
	if d > MaxDim {
		return Inputf("the matrices have size %d; the limit is %d", d, MaxDim)
	}
	return nil
}
