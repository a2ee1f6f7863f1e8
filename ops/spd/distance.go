package spd

import (
	"cmp"
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/num"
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
	if err := cmp.Or(metric.check(), admit(ctx, pair, memory.Matrices(12, pair.Rows))); err != nil {
		return 0, Subspace{}, err
	}
	stacks, space, err := factorsUnder(ctx, metric, pair)
	if err != nil {
		return 0, space, err
	}

	found, err := measureAll(ctx, metric, stacks[0].slice(1, 2), stacks[0].slice(0, 1))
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
	need := memory.Matrices(2*x.N+3*y.N+8*work.Threads(x.N), x.Rows) + memory.Table(x.N, y.N)
	if err := cmp.Or(metric.check(), admit(ctx, x, need), checkShape(y), checkSameSize(x, y)); err != nil {
		return nil, Subspace{}, err
	}

	given := []batch.Matrices{x, y}
	if sameStack(x.Data, y.Data) {
		given = given[:1]
	}
	stacks, space, err := factorsUnder(ctx, metric, given...)
	if err != nil {
		return nil, space, err
	}
	found, err := measureAll(ctx, metric, stacks[0], stacks[len(stacks)-1])
	return found, space, err
}

// measureAll fills the table of distances. For a stack with itself, it measures below the diagonal only.
func measureAll(ctx context.Context, metric Metric, x, y factored) (*mat.Dense, error) {
	measure, err := newRuler(ctx, metric, x, y)
	if err != nil {
		return nil, err
	}

	same := sameStack(x.x.Data, y.x.Data)
	distances := mat.NewDense(x.x.N, y.x.N, nil)
	err = eachChunk(ctx, x.x, func(c *chunk) error {
		out := make([]float64, c.hi-c.lo)
		columns := y.x.N
		if same {
			columns = c.hi - 1
		}

		for j := 0; j < columns && ctx.Err() == nil; j++ {
			measure(c, j, out)
			for i, v := range out {
				switch row := c.lo + i; {
				case !num.Finite(v):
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

// A ruler sets out to the distances from a chunk of one stack to matrix j of another.
type ruler func(c *chunk, j int, out []float64)

func newRuler(ctx context.Context, metric Metric, x, y factored) (ruler, error) {
	switch metric {
	case AffineInvariant, Stein:
		return spectralRuler(metric, x, y), nil
	case BuresWasserstein:
		return wassersteinRuler(ctx, x, y)
	case LogEuclidean:
		logX, errX := logarithms(ctx, x.l)
		logY, errY := logarithms(ctx, y.l)
		return flatRuler(logX, logY), cmp.Or(errX, errY)
	}
	return flatRuler(x.x, y.x), nil
}

// spectralRuler measures by the logarithms l of the eigenvalues of Y⁻¹X. The affine-invariant distance is |l|, and
// Stein's is √Σ log cosh(l/2).
func spectralRuler(metric Metric, x, y factored) ruler {
	const widest = 30 // range of l, beyond which the channels must be put in order for the small ones to be exact
	d, inverses := x.x.Rows, frameOf(y.l).w

	return func(c *chunk, j int, out []float64) {
		batch.Mul(c.a, inverses.Slice(j, j+1), c.of(x.l))
		spectrum(c.ctx, c.values, batch.Matrices{}, c.a, c.b, false)

		for i := range out {
			logs := c.values[i*d : (i+1)*d]
			if !(floats.Max(logs)-floats.Min(logs) < widest) {
				logs = spreadLogs(c.ctx, y.x.Slice(j, j+1), x.x.Slice(c.lo+i, c.lo+i+1))
			}
			if metric == Stein {
				out[i] = math.Sqrt(sDivergence(logs))
			} else {
				out[i] = norm(logs)
			}
		}
	}
}

// wassersteinRuler measures between factors that have been turned to face each other: see [chunk.align].
func wassersteinRuler(ctx context.Context, x, y factored) (ruler, error) {
	order := byFallingVariance(y.x)
	lx, errX := x.reordered(ctx, order)
	ly, errY := y.reordered(ctx, order)

	return func(c *chunk, j int, out []float64) {
		c.align(lx, ly.Slice(j, j+1))
		gaps(out, c.b, ly.At(j))
	}, cmp.Or(errX, errY)
}

// flatRuler measures |X − Y|.
func flatRuler(x, y batch.Matrices) ruler {
	return func(c *chunk, j int, out []float64) {
		copy(c.b.Data, c.of(x).Data)
		gaps(out, c.b, y.At(j))
	}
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
