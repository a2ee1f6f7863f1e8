package spd

import (
	"cmp"
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
)

// Distance returns the distance between a and b.
func Distance(metric Metric, a, b mat.Symmetric) (float64, error) {
	pair, err := Stack(a, b)
	if err != nil {
		return 0, err
	}
	found, _, err := distance(context.Background(), metric, pair)
	return found, err
}

func distance(ctx context.Context, metric Metric, pair batch.Matrices) (float64, Subspace, error) {
	stacks := []batch.Matrices{pair}
	if err := cmp.Or(metric.check(), admit(ctx, pair, memory.Matrices(12, pair.Rows))); err != nil {
		return 0, Subspace{}, err
	}
	l, space, err := factorsUnder(ctx, metric, stacks)
	if err != nil {
		return 0, space, err
	}
	found, err := measureAll(ctx, metric, stacks[0].Slice(1, 2), stacks[0].Slice(0, 1), l[0].Slice(1, 2), l[0].Slice(0, 1))
	if err != nil {
		return 0, space, err
	}
	return found.At(0, 0), space, nil
}

// Distances returns the distance from each matrix of x, in rows, to each matrix of y, in columns.
// It is fastest with the longer stack as x, and takes half the time if y is x. A null space that all the
// matrices share is projected out, as by [Reduce]. See also [Metric.AllowsSingular].
func Distances(ctx context.Context, metric Metric, x, y batch.Matrices) (*mat.Dense, error) {
	found, _, err := distances(ctx, metric, x, y)
	return found, err
}

func distances(ctx context.Context, metric Metric, x, y batch.Matrices) (*mat.Dense, Subspace, error) {
	need := memory.Matrices(2*x.N+3*y.N+8*work.Threads(x.N), x.Rows) + 8*float64(x.N)*float64(y.N)
	if err := cmp.Or(metric.check(), admit(ctx, x, need), checkShape(y), checkSameSize(x, y)); err != nil {
		return nil, Subspace{}, err
	}
	stacks := []batch.Matrices{x, y}
	if sameStack(x.Data, y.Data) {
		stacks = stacks[:1]
	}
	l, space, err := factorsUnder(ctx, metric, stacks)
	if err != nil {
		return nil, space, err
	}
	found, err := measureAll(ctx, metric, stacks[0], stacks[len(l)-1], l[0], l[len(l)-1])
	return found, space, err
}

// measureAll is given valid matrices, and their factors.
func measureAll(ctx context.Context, metric Metric, x, y, lx, ly batch.Matrices) (*mat.Dense, error) {
	same := sameStack(x.Data, y.Data)
	var measure func(c *chunk, j int, out []float64) // from the chunk's matrices to matrix j of y
	switch metric {
	case AffineInvariant, Stein:
		inverses := frameOf(ly).w
		measure = func(c *chunk, j int, out []float64) {
			batch.Mul(c.a, inverses.Slice(j, j+1), c.of(lx))
			spectrum(c.ctx, c.values, batch.Matrices{}, c.a, c.b, false)
			for i := range out {
				logs := c.values[i*x.Rows : (i+1)*x.Rows]
				if !(floats.Max(logs)-floats.Min(logs) < 30) {
					logs = spreadLogs(ctx, y.Slice(j, j+1), x.Slice(c.lo+i, c.lo+i+1))
				}
				if out[i] = norm(logs); metric == Stein {
					out[i] = math.Sqrt(sDivergence(logs))
				}
			}
		}
	case BuresWasserstein:
		order := byFallingVariance(y)
		var errX, errY error
		lx, errX = reordered(ctx, x, lx, order)
		if ly, errY = reordered(ctx, y, ly, order); errX != nil || errY != nil {
			return nil, cmp.Or(errX, errY)
		}
		measure = func(c *chunk, j int, out []float64) {
			c.align(lx, ly.Slice(j, j+1))
			gaps(out, c.b, ly.At(j))
		}
	default:
		if metric == LogEuclidean {
			// The only error is the context's, which the pass below reports.
			x, _ = logarithms(ctx, lx)
			y, _ = logarithms(ctx, ly)
		}
		measure = func(c *chunk, j int, out []float64) {
			copy(c.b.Data, c.of(x).Data)
			gaps(out, c.b, y.At(j))
		}
	}
	distances := mat.NewDense(x.N, y.N, nil)
	err := eachChunk(ctx, x, func(c *chunk) error {
		out, columns := make([]float64, c.hi-c.lo), y.N
		if same {
			columns = c.hi - 1
		}
		for j := 0; j < columns && ctx.Err() == nil; j++ {
			measure(c, j, out)
			for i, v := range out {
				switch row := c.lo + i; {
				case v-v != 0:
					return errTooFar
				case !same:
					distances.Set(row, j, v)
				case j < row:
					distances.Set(row, j, v)
					distances.Set(j, row, v)
				}
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return distances, nil
}

func sameStack[T any](a, b []T) bool { return len(a) == len(b) && &a[0] == &b[0] }

// gaps sets out to the Frobenius distances from the matrices of x, which it overwrites, to y.
func gaps(out []float64, x batch.Matrices, y []float64) {
	for i := range out {
		floats.Sub(x.At(i), y)
		out[i] = norm(x.At(i))
	}
}

// spreadLogs returns the logarithms of the eigenvalues of a⁻¹b, however widely they are spread.
func spreadLogs(ctx context.Context, a, b batch.Matrices) []float64 {
	_, log, err := relative(ctx, a, b)
	if err != nil {
		return []float64{math.NaN()}
	}
	return log.values
}
