package metric

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
)

const mostMMCPairs = 20_000 // of dissimilar rows; the similar ones all count

// fitMMC minimises
//
//	tr(MS) − 2·log(the mean distance of the dissimilar pairs).
//
// Xing, Ng, Jordan and Russell (2002) minimise the first term while those distances add up to 1. Scaling M scales both
// their objective and their constraint, so the two problems have the same solution but for its size.
func (o Options) fitMMC(ctx context.Context, e Examples, info *Choices) (*mat.SymDense, error) {
	pairs := apart(e.X, e.drawPairs(false, mostMMCPairs, o.Seed))
	if len(pairs) == 0 {
		return nil, fault.Inputf("every dissimilar pair is of equal rows, so there is nothing to learn from")
	}
	s, d := e.scatters()
	z, back, err := whitened(e.X, s, d)
	if err != nil {
		return nil, err
	}

	var total float64 // of the distances, at the last evaluation
	problem := distanceProblem(z, batch.Identity(1, z.Cols), pairs, func(squares, slopes []float64) float64 {
		total = 0
		for i, square := range squares {
			slopes[i] = math.Sqrt(square)
			total += slopes[i]
		}
		for i, distance := range slopes { // a distance of zero would have an infinite slope
			slopes[i] = -1 / (total * max(distance, 1e-12*total/float64(len(pairs))))
		}
		return -2 * math.Log(total/float64(len(pairs)))
	})

	start := batch.Identity(1, z.Cols)
	floats.Scale(1/float64(z.Cols), start.Data)
	m, err := settle(ctx, problem.BuresWasserstein(0), start, 1e-7, info)
	if err != nil {
		return nil, err
	}

	// This size makes the distances add up to 1.
	problem.Full(tasks.Point{Matrices: m}, tasks.Point{})
	floats.Scale(1/(total*total), m.Data)
	return back(m), nil
}
