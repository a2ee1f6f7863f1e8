package spd

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
)

// A chunk is a run of a stack's matrices, small enough to stay in cache, with scratch of its shape.
type chunk struct {
	index, lo, hi int
	a, b, c       batch.Matrices
	values        []float64 // d for each matrix
	buffer        []float64
}

var chunkPool = sync.Pool{New: func() any { return new(chunk) }}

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

func (c *chunk) moveTo(index int, x batch.Matrices) {
	d := x.Rows
	c.index, c.lo = index, index*chunkSize(d)
	c.hi = min(c.lo+chunkSize(d), x.N)
	n := c.hi - c.lo
	size := n * d * d
	c.buffer = slices.Grow(c.buffer[:0], 3*size+n*d)[:3*size+n*d]
	c.a = batch.Of(c.buffer[:size], n, d, d)
	c.b = batch.Of(c.buffer[size:2*size], n, d, d)
	c.c = batch.Of(c.buffer[2*size:3*size], n, d, d)
	c.values = c.buffer[3*size:]
}

// eachChunk runs f on the chunks of x in parallel and returns the error of the first that fails.
func eachChunk(ctx context.Context, x batch.Matrices, f func(c *chunk) error) error {
	errs := make([]error, chunkCount(x))
	var next atomic.Int64
	work := func() {
		c := chunkPool.Get().(*chunk)
		defer chunkPool.Put(c)
		for ctx.Err() == nil {
			i := int(next.Add(1)) - 1
			if i >= len(errs) {
				return
			}
			c.moveTo(i, x)
			if errs[i] = f(c); errs[i] != nil {
				return
			}
		}
	}
	var wg sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(errs)) - 1 {
		wg.Go(work)
	}
	work()
	wg.Wait()
	return cmp.Or(ctx.Err(), cmp.Or(errs...))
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
