package metric

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

// drawPairs returns the pairs of rows of one class, or those of different classes: all of them, or most if there are more.
// Without labels it returns those that were listed.
func (e Examples) drawPairs(similar bool, most int, seed uint64) [][2]int {
	if e.Paired {
		return map[bool][][2]int{true: e.Similar, false: e.Dissimilar}[similar]
	}
	// In order of class, the partners that come after a row are one range.
	order := slices.Concat(pick.Members(e.Class, slices.Max(e.Class)+1)...)
	lasts, ends, total := make([]int, len(order)), make([]int64, len(order)), int64(0)
	for i, next := 0, 0; i < len(order); i++ {
		for next < len(order) && e.Class[order[next]] == e.Class[order[i]] {
			next++
		}
		from, to := next, len(order)
		if similar {
			from, to = i+1, next
		}
		total += int64(to - from)
		lasts[i], ends[i] = to, total
	}
	var pairs [][2]int
	random, stride := rand.New(rand.NewPCG(seed, 0)), max(1, total/int64(most))
	for k := int64(0); k < min(total, int64(most)); k++ {
		number := k*total/min(total, int64(most)) + random.Int64N(stride) // one from each stretch, so none twice
		i, _ := slices.BinarySearch(ends, number+1)
		pairs = append(pairs, [2]int{order[i], order[lasts[i]-int(ends[i]-number)]})
	}
	return pairs
}

// apart leaves out the pairs of equal rows, which no metric can move.
func apart(x batch.Matrices, pairs [][2]int) [][2]int {
	return slices.DeleteFunc(slices.Clone(pairs), func(p [2]int) bool { return slices.Equal(dense.Row(x, p[0]), dense.Row(x, p[1])) })
}

// distanceProblem has the loss ⟨M, linear⟩ + f(the pairs' squared distances). Given zeros, f sets its derivatives.
func distanceProblem(x, linear batch.Matrices, pairs [][2]int, f func(squares, slopes []float64) float64) tasks.Problem {
	var used []int // only those rows are mapped
	place, d := map[int]int{}, x.Cols
	pairs = slices.Clone(pairs)
	for k := range pairs {
		for side, row := range pairs[k] {
			if _, seen := place[row]; !seen {
				place[row], used = len(used), append(used, row)
			}
			pairs[k][side] = place[row]
		}
	}
	x = dense.Take(x, used)
	return tasks.Func(d, func(m, grad *mat.SymDense) float64 {
		metric := batch.Of(m.RawSymmetric().Data, 1, d, d)
		images, squares, slopes := dense.Product(x, metric, batch.Mul), make([]float64, len(pairs)), make([]float64, len(pairs))
		for k, p := range pairs {
			a, b, imageA, imageB, sum := dense.Row(x, p[0]), dense.Row(x, p[1]), dense.Row(images, p[0]), dense.Row(images, p[1]), 0.0
			for j, v := range a {
				sum += (v - b[j]) * (imageA[j] - imageB[j])
			}
			squares[k] = max(0, sum)
		}
		loss := floats.Dot(metric.Data, linear.Data) + f(squares, slopes)
		if grad == nil {
			return loss
		}
		pulls, gap := images, make([]float64, d)
		clear(pulls.Data)
		for k, p := range pairs {
			if slopes[k] != 0 {
				floats.SubTo(gap, dense.Row(x, p[0]), dense.Row(x, p[1]))
				batch.AddScaled(dense.Row(pulls, p[0]), slopes[k], gap)
				batch.AddScaled(dense.Row(pulls, p[1]), -slopes[k], gap)
			}
		}
		sum := dense.Product(x.T(), pulls, batch.Mul)
		floats.Add(sum.Data, linear.Data)
		batch.Symmetrize(batch.Of(grad.RawSymmetric().Data, 1, d, d), sum)
		return loss
	})
}

// settle runs L-BFGS from m until twenty steps gain less than the given share of the loss, and counts the steps.
func settle(ctx context.Context, p tasks.Problem, m batch.Matrices, share float64, info *Choices) (batch.Matrices, error) {
	const patience, mostSteps = 20, 5000
	running, stop := context.WithCancel(ctx)
	defer stop()
	var losses []float64
	r, err := train.Minimize(running, p, train.Options{
		Optimizer: model.RLBFGS{}, Steps: mostSteps, Start: tasks.Point{Matrices: m}, NoRemaining: true, Tolerance: 1e-300,
		OnStep: func(it *model.Iterate) {
			if losses = append(losses, it.Loss()); len(losses) > patience && losses[len(losses)-1-patience] <= it.Loss()+share*math.Abs(it.Loss()) {
				stop()
			}
		},
	})
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return m, err
	}
	if info.Steps += r.Steps; r.Stop == model.Diverged {
		return m, errors.New("the solver diverged; try another method")
	}
	return r.Point.Matrices, nil
}

// whitened returns the rows in coordinates where S, made regular, is I, and a function that takes a metric back from those.
func whitened(x, s, d batch.Matrices) (z batch.Matrices, back func(m batch.Matrices) *mat.SymDense, err error) {
	r, err := regularize(s, d, 0)
	if err != nil {
		return z, nil, err
	}
	whitener := batch.New(1, x.Cols, x.Cols)
	batch.InvertLower(whitener, r.factor)
	floats.Scale(1/math.Sqrt(r.level), whitener.Data)
	return dense.Product(x, whitener.T(), batch.Mul), func(m batch.Matrices) *mat.SymDense {
		original := m.Clone()
		batch.Congruence(original, m, whitener)
		dense.AddDiagonal(original, 1e-13*floats.Max(original.Data)) // the optimum is often singular
		return original.Sym(0)
	}, nil
}
