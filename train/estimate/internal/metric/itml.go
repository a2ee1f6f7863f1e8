package metric

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

// The settings of the paper and of metric-learn.
const (
	itmlGamma = 1  // the weight of the slack
	itmlPairs = 20 // of each kind, times the square of the number of classes
)

// fitITML minimises tr M − log det M + γ·Σ (r − log r − 1), over the pairs that break their bound, where r is a pair's
// squared distance over that bound. That is the authors' slack form with each slack at its best.
func (o Options) fitITML(ctx context.Context, e Examples, info *Choices) (*mat.SymDense, error) {
	classes, d := len(slices.Compact(slices.Sorted(slices.Values(e.Class)))), e.X.Cols
	most := itmlPairs * min(classes, 50) * min(classes, 50)
	similar, dissimilar := e.drawPairs(true, most, o.Seed), apart(e.X, e.drawPairs(false, most, o.Seed))
	near, far := itmlBounds(e.X, o.Seed)
	problem := distanceProblem(e.X, batch.Identity(1, d), slices.Concat(similar, dissimilar), func(squares, slopes []float64) (loss float64) {
		for i, square := range squares {
			bound, broken := near, square > near
			if i >= len(similar) {
				bound, broken = far, square < far
			}
			if broken {
				loss += itmlGamma * (square/bound - math.Log(square/bound) - 1)
				slopes[i] = itmlGamma * (1/bound - 1/square)
			}
		}
		return loss
	})
	pairs := problem.Full
	problem.Full = func(x, grad tasks.Point) float64 {
		loss := pairs(x, grad)
		root, err := dense.InverseRoot(x.Matrices)
		if err != nil {
			return math.NaN()
		}
		for i := range d {
			loss += 2*math.Log(dense.Row(root, i)[i]) - 1
		}
		if !grad.IsZero() {
			floats.Sub(grad.Matrices.Data, dense.Product(root.T(), root, batch.MulSym).Data)
		}
		return loss
	}
	m, err := settle(ctx, problem, batch.Identity(1, d), 1e-8, info)
	return m.Sym(0), err
}

// itmlBounds returns the 5th and 95th percentiles of the squared distances between rows that differ.
func itmlBounds(x batch.Matrices, seed uint64) (near, far float64) {
	var squares []float64
	for _, p := range apart(x, Examples{Class: make([]int, x.Rows)}.drawPairs(true, 200_000, seed)) {
		squares = append(squares, math.Pow(floats.Distance(dense.Row(x, p[0]), dense.Row(x, p[1]), 2), 2))
	}
	if slices.Sort(squares); squares == nil {
		return 1, 1
	}
	percentile := func(share float64) float64 { // as NumPy has it
		whole, part := math.Modf(share * float64(len(squares)-1))
		return (1-part)*squares[int(whole)] + part*squares[min(int(whole)+1, len(squares)-1)]
	}
	return percentile(0.05), percentile(0.95)
}
