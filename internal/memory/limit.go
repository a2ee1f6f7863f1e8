// Package memory has the limits on the size of input, and refuses work that would not fit in memory.
package memory

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spdopt/spdopt/internal/fault"
)

// The limits on input, which every package of this module shares.
const (
	// MaxDim is the largest size of a matrix.
	MaxDim = 4096
	// MaxBytes is the most that one array may hold, at eight bytes a number.
	MaxBytes int64 = 16 << 30
)

// ErrTooMuch matches the refusal of work that would need too much memory. Such an error matches fault.ErrInput too.
var ErrTooMuch = errors.New("make the problem smaller")

type limitKey struct{}

// WithLimit returns a context under which this module refuses work that is estimated to need more, its
// data included. The process's own limits hold in any case.
func WithLimit(ctx context.Context, limit Bytes) context.Context {
	return context.WithValue(ctx, limitKey{}, limit)
}

// Limit returns the least of the limits: that of [WithLimit], the machine's, its container's, and what is left
// under those of ulimit.
func Limit(ctx context.Context) Bytes {
	return min(given(ctx), machine(), allocatable())
}

func given(ctx context.Context) Bytes {
	if limit, ok := ctx.Value(limitKey{}).(Bytes); ok {
		return limit
	}
	return Bytes(math.Inf(1))
}

// Check refuses work that needs so many bytes, of which some are held already. Long work in this module calls it
// before it allocates, since Go cannot recover from running out of memory.
func Check(ctx context.Context, need, held float64) error {
	ledger, ok := ctx.Value(ledgerKey{}).(*Ledger)
	if !ok {
		return check(ctx, need, held)
	}

	others := max(0, ledger.Held-held)
	if err := check(ctx, need+others, held+others); err != nil {
		return err
	}
	if ledger.Admitted != nil {
		ledger.Admitted(need + others)
	}
	return nil
}

func check(ctx context.Context, need, held float64) error {
	const negligible = 1 << 20 // for which asking the system would take longer than the work
	if limit := given(ctx); !(Bytes(need) <= limit) {
		return overLimit(Bytes(need), limit, min(machine(), allocatable()+Bytes(held)))
	}
	if need < negligible {
		return nil
	}
	if limit := min(machine(), allocatable()+Bytes(held)); Bytes(need) > limit {
		return fault.Inputf("this needs about %v of memory, and the process can have %v; %w", Bytes(need), limit,
			ErrTooMuch)
	}
	return nil
}

// overLimit advises a limit with much room to spare. Work is checked step by step, as its sizes become known, so a
// limit that just meets this step's need would be refused at the next.
func overLimit(need, limit, available Bytes) error {
	const headroom = 16
	enough, where := max(Bytes(MaxBytes), headroom*need), ""
	if need <= available {
		enough = min(enough, available)
	} else {
		where = "on a machine with more memory "
	}

	mebibytes := fmt.Sprintf("%.0fMiB", math.Ceil(float64(enough)/(1<<20)))
	raise := fault.Remedy{Text: "raise the limit", Setting: "max-memory", Value: mebibytes}
	return fault.Inputf("this needs about %v of memory, and the limit is %v; later steps may need more, so %w, or %s%w",
		need, limit, ErrTooMuch, where, raise)
}
