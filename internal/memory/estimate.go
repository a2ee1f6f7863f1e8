package memory

import "context"

// An estimate is the bytes that a piece of work needs beside its input. It is a float, so that no product of sizes
// wraps round. The function that does the work makes the estimate, and hands it to [Admit].

// Table is the bytes of n rows of d numbers.
func Table(n, d int) float64 { return 8 * float64(n) * float64(d) }

// Matrices is the bytes of n square matrices of size d.
func Matrices(n, d int) float64 { return Table(n, d) * float64(d) }

// Admit refuses work that does not fit in memory together with its input, which is nil if it lies elsewhere.
func Admit(ctx context.Context, work float64, input []float64) error {
	held := Table(len(input), 1)
	return Check(ctx, held+work, held)
}

// A Ledger tells [Check] what a program holds, so that the program need not repeat the library's estimates.
type Ledger struct {
	// Held is the bytes of all that the program has read. Work is taken to have its input among them.
	Held float64
	// Admitted, if set, hears of each need that has passed. It may be called from several goroutines.
	Admitted func(need float64)
}

type ledgerKey struct{}

// WithLedger returns a context under which work must fit beside what the ledger holds. Change the ledger only
// between pieces of work.
func WithLedger(ctx context.Context, l *Ledger) context.Context {
	return context.WithValue(ctx, ledgerKey{}, l)
}
