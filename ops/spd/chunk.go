package spd

import (
	"context"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
)

// A chunk is a run of a stack's matrices, small enough to stay in cache, with scratch of its shape.
type chunk struct {
	ctx           context.Context
	index, lo, hi int
	a, b, c       batch.Matrices
	values        []float64 // d for each matrix
}

// chunkSize depends on d alone, so that sums are grouped alike on every machine.
func chunkSize(d int) int {
	if d > 64 {
		return 1
	}
	return 8 * min(max(1024/(d*d), 1), 32)
}

func chunkCount(x batch.Matrices) int { return (x.N + chunkSize(x.Rows) - 1) / chunkSize(x.Rows) }

// of returns the chunk's part of a stack.
func (c *chunk) of(x batch.Matrices) batch.Matrices { return x.Slice(c.lo, c.hi) }

// eachChunk runs f on the chunks of x in parallel and returns the error of the first that fails.
func eachChunk(ctx context.Context, x batch.Matrices, f func(c *chunk) error) error {
	d := x.Rows
	return work.Each(ctx, chunkCount(x), func(index int) error {
		s := work.Borrow()
		defer s.Release()

		lo := index * chunkSize(d)
		n := min(chunkSize(d), x.N-lo)
		stack := func() batch.Matrices { return batch.Of(s.Floats(n*d*d), n, d, d) }
		return f(&chunk{
			ctx: ctx, index: index, lo: lo, hi: lo + n,
			a: stack(), b: stack(), c: stack(), values: s.Floats(n * d),
		})
	})
}

// sumChunks adds up, in order, the matrices that f leaves in part, which starts at zero.
func sumChunks(ctx context.Context, x batch.Matrices, f func(c *chunk, part batch.Matrices)) (batch.Matrices, error) {
	parts := batch.New(chunkCount(x), x.Rows, x.Rows)
	err := eachChunk(ctx, x, func(c *chunk) error {
		f(c, parts.Slice(c.index, c.index+1))
		return nil
	})
	sum := parts.Slice(0, 1).Clone()
	for i := 1; i < parts.N; i++ {
		floats.Add(sum.Data, parts.At(i))
	}
	return sum, err
}
