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

// fitITML minimises
//
//	tr M − log det M + γ·Σ (r − log r − 1)
//
// over the pairs that break their bound, where r is a pair's squared distance over that bound. That is the slack form
// of Davis, Kulis, Jain, Sra and Dhillon (2007), with each slack at its best.
func (o Options) fitITML(ctx context.Context, e Examples, info *Choices) (*mat.SymDense, error) {
	classes := min(len(slices.Compact(slices.Sorted(slices.Values(e.Class)))), 50)
	most := itmlPairs * classes * classes
	similar := e.drawPairs(true, most, o.Seed)
	dissimilar := apart(e.X, e.drawPairs(false, most, o.Seed))

	near, far := itmlBounds(e.X, o.Seed)
	slack := func(squares, slopes []float64) (loss float64) {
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
	}

	problem := distanceProblem(e.X, batch.Identity(1, e.X.Cols), slices.Concat(similar, dissimilar), slack)
	m, err := settle(ctx, lessLogDet(problem), batch.Identity(1, e.X.Cols), 1e-8, info)
	return m.Sym(0), err
}

// lessLogDet takes log det M + d from a loss. With tr M, that makes a divergence from I.
func lessLogDet(p tasks.Problem) tasks.Problem {
	rest := p.Full
	p.Full = func(x, grad tasks.Point) float64 {
		loss := rest(x, grad)
		root, err := dense.InverseRoot(x.Matrices)
		if err != nil {
			return math.NaN()
		}

		for i := range root.Rows {
			loss += 2*math.Log(dense.Row(root, i)[i]) - 1
		}
		if !grad.IsZero() {
			floats.Sub(grad.Matrices.Data, dense.Product(root.T(), root, batch.MulSym).Data)
		}
		return loss
	}
	return p
}

// itmlBounds returns the 5th and 95th percentiles of the squared distances between rows that differ.
func itmlBounds(x batch.Matrices, seed uint64) (near, far float64) {
	oneClass := Examples{Class: make([]int, x.Rows)}
	var squares []float64
	for _, p := range apart(x, oneClass.drawPairs(true, 200_000, seed)) {
		squares = append(squares, math.Pow(floats.Distance(dense.Row(x, p[0]), dense.Row(x, p[1]), 2), 2))
	}
	if squares == nil {
		return 1, 1
	}

	slices.Sort(squares)
	percentile := func(share float64) float64 { // as NumPy has it
		whole, part := math.Modf(share * float64(len(squares)-1))
		return (1-part)*squares[int(whole)] + part*squares[min(int(whole)+1, len(squares)-1)]
	}
	return percentile(0.05), percentile(0.95)
}
