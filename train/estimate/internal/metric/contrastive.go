package metric

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

// fitContrastive descends the loss of Hadsell, Chopra and LeCun (2006), for the pairs' distances r:
//
//	the mean of r² over the similar pairs + the mean of max(0, 1 − r)² over the dissimilar.
//
// It chooses when to stop. The least loss is at a singular matrix, which keeps a few directions and often finds worse
// neighbours than the matrices on the way to it.
func (o Options) fitContrastive(ctx context.Context, e Examples, info *Choices) (*mat.SymDense, error) {
	steps := []int{4, 8, 2, 16} // of those that score alike, the earlier is chosen
	if o.Steps > 0 {
		steps = []int{o.Steps}
	}
	best, err := o.choose(e, len(steps), func(tr trial, correct []float64) error {
		path, _, err := o.descend(ctx, tr.train, steps)
		if err != nil {
			return err
		}
		return tr.tryEach(ctx, path, correct)
	})
	if err != nil {
		return nil, err
	}

	m, taken, err := o.descend(ctx, e, steps[best:best+1])
	if err != nil {
		return nil, err
	}
	info.Steps = taken
	return m.Sym(0), nil
}

// descend returns the metric after each of the given numbers of steps, and how many it took in all.
func (o Options) descend(ctx context.Context, e Examples, steps []int) (path batch.Matrices, taken int, err error) {
	problem := pairProblem(e)
	if !e.Paired {
		family, err := tasks.Similarity(dense.Mat(e.X), e.Class, 128)
		if err != nil {
			return path, 0, err
		}
		problem = family.Problem()
	}

	// At the start, rows are 1 apart in the mean square, which is the margin.
	start, spread := batch.Identity(1, e.X.Cols), floats.Norm(dense.Centred(e.X, dense.Mean(e.X)).Data, 2)
	floats.Scale(float64(e.X.Rows)/2/cmp.Or(spread*spread, 1), start.Data)
	if o.Optimizer == nil {
		o.Optimizer = model.RLBFGS{}
	}

	path = batch.New(len(steps), e.X.Cols, e.X.Cols)
	r, err := train.Minimize(ctx, problem, train.Options{
		Optimizer: o.Optimizer, Steps: slices.Max(steps), Seed: o.Seed,
		Start: tasks.Point{Matrices: start}, NoRemaining: true,
		OnStep: func(it *model.Iterate) {
			if i := slices.Index(steps, it.Steps()); i >= 0 {
				copy(path.At(i), it.Point().Matrices.Data)
			}
		},
	})
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return path, 0, err
	}
	if r.Stop == model.Diverged {
		return path, 0, errors.New("the solver diverged; try the default one")
	}

	for i, n := range steps {
		if n >= r.Steps {
			copy(path.At(i), r.Point.Matrices.Data)
		}
	}
	return path, r.Steps, nil
}

// tryEach adds to correct the score of each metric. One that is singular scores nothing.
func (tr trial) tryEach(ctx context.Context, metrics batch.Matrices, correct []float64) error {
	lower := batch.New(1, metrics.Rows, metrics.Cols)
	for i := range metrics.N {
		if batch.Cholesky(lower, metrics.Slice(i, i+1)) != nil {
			continue
		}
		right, _, err := tr.judge(ctx, dense.Product(tr.rows, lower, batch.Mul))
		if err != nil {
			return err
		}
		correct[i] += float64(right)
	}
	return nil
}

// pairProblem is the loss of [tasks.Similarity] on listed pairs.
func pairProblem(e Examples) tasks.Problem {
	share := 1 / float64(max(1, len(e.Dissimilar)))
	return distanceProblem(e.X, pairScatter(e.X, e.Similar), e.Dissimilar, func(squares, slopes []float64) float64 {
		loss := 0.0
		for i, square := range squares {
			distance := math.Sqrt(square)
			short := max(0, 1-distance)
			loss += share * short * short
			if distance > 0 { // equal rows cannot be moved apart
				slopes[i] = -share * short / distance
			}
		}
		return loss
	})
}
