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

// drawPairs returns the pairs of rows of one class, or those of different classes: all of them, or most if there are
// more. Without labels it returns those that were listed.
func (e Examples) drawPairs(similar bool, most int, seed uint64) [][2]int {
	switch {
	case e.Paired && similar:
		return e.Similar
	case e.Paired:
		return e.Dissimilar
	}
	all := numberPairs(e.Class, similar)
	n := min(all.total, int64(most))

	// One is drawn from each of n equal stretches, so none twice.
	random, stride := rand.New(rand.NewPCG(seed, 0)), max(1, all.total/int64(most))
	var pairs [][2]int
	for k := range n {
		pairs = append(pairs, all.at(k*all.total/n+random.Int64N(stride)))
	}
	return pairs
}

// A pairNumbering counts the pairs of one kind without listing them. With the rows in order of class, the partners that
// come after a row are one range.
type pairNumbering struct {
	order  []int
	ends   []int   // of each row's range
	totals []int64 // of the pairs up to each row's last
	total  int64
}

func numberPairs(class []int, similar bool) pairNumbering {
	order := slices.Concat(pick.Members(class, slices.Max(class)+1)...)
	p := pairNumbering{order: order, ends: make([]int, len(order)), totals: make([]int64, len(order))}

	nextClass := 0
	for i, row := range order {
		for nextClass < len(order) && class[order[nextClass]] == class[row] {
			nextClass++
		}
		from, to := nextClass, len(order)
		if similar {
			from, to = i+1, nextClass
		}
		p.total += int64(to - from)
		p.ends[i], p.totals[i] = to, p.total
	}
	return p
}

func (p pairNumbering) at(number int64) [2]int {
	i, _ := slices.BinarySearch(p.totals, number+1)
	return [2]int{p.order[i], p.order[p.ends[i]-int(p.totals[i]-number)]}
}

// apart leaves out the pairs of equal rows, which no metric can move.
func apart(x batch.Matrices, pairs [][2]int) [][2]int {
	equal := func(p [2]int) bool { return slices.Equal(dense.Row(x, p[0]), dense.Row(x, p[1])) }
	return slices.DeleteFunc(slices.Clone(pairs), equal)
}

// A pairLoss is a function of some pairs' squared distances. It is given zeros for slopes, and sets its derivatives.
type pairLoss func(squares, slopes []float64) float64

// distanceProblem has the loss ⟨M, linear⟩ + f(the squares (x − y)'M(x − y) of the pairs). Its gradient is
//
//	linear + Σ slope·(x − y)(x − y)'.
//
// Both take one product for each row, and not for each pair.
func distanceProblem(x, linear batch.Matrices, pairs [][2]int, f pairLoss) tasks.Problem {
	x, pairs = usedRows(x, pairs)
	return tasks.Func(x.Cols, func(m, grad *mat.SymDense) float64 {
		metric := dense.OfSym(m)
		images := dense.Product(x, metric, batch.Mul)
		slopes := make([]float64, len(pairs))
		loss := floats.Dot(metric.Data, linear.Data) + f(pairSquares(x, images, pairs), slopes)
		if grad == nil {
			return loss
		}

		pulls, gap := images, make([]float64, x.Cols) // on each row, from all its pairs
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
		batch.Symmetrize(dense.OfSym(grad), sum)
		return loss
	})
}

// usedRows keeps the rows that are in a pair, and renumbers the pairs.
func usedRows(x batch.Matrices, pairs [][2]int) (batch.Matrices, [][2]int) {
	var used []int
	place, renumbered := map[int]int{}, make([][2]int, len(pairs))
	for k, p := range pairs {
		for side, row := range p {
			if _, seen := place[row]; !seen {
				place[row] = len(used)
				used = append(used, row)
			}
			renumbered[k][side] = place[row]
		}
	}
	return dense.Take(x, used), renumbered
}

// pairSquares is given the image Mx of each row.
func pairSquares(x, images batch.Matrices, pairs [][2]int) []float64 {
	d, squares := x.Cols, make([]float64, len(pairs))
	for k, p := range pairs {
		a, b := x.Data[p[0]*d:][:d], x.Data[p[1]*d:][:d] // one length for all four spares the loop its checks
		imageA, imageB := images.Data[p[0]*d:][:d], images.Data[p[1]*d:][:d]
		sum := 0.0
		for j, v := range a {
			sum += (v - b[j]) * (imageA[j] - imageB[j])
		}
		squares[k] = max(0, sum)
	}
	return squares
}

// settle runs L-BFGS from m until twenty steps gain less than the given share of the loss, and counts the steps.
func settle(
	ctx context.Context, p tasks.Problem, m batch.Matrices, share float64, info *Choices,
) (batch.Matrices, error) {
	const patience, mostSteps = 20, 5000
	running, stop := context.WithCancel(ctx)
	defer stop()

	var losses []float64
	r, err := train.Minimize(running, p, train.Options{
		Optimizer: model.RLBFGS{}, Steps: mostSteps, Start: tasks.Point{Matrices: m}, NoRemaining: true,
		Tolerance: 1e-300, // the gradient is no guide where the optimum is singular
		OnStep: func(it *model.Iterate) {
			loss := it.Loss()
			losses = append(losses, loss)
			if len(losses) > patience && losses[len(losses)-1-patience] <= loss+share*math.Abs(loss) {
				stop()
			}
		},
	})
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return m, err
	}

	info.Steps += r.Steps
	if r.Stop == model.Diverged {
		return m, errors.New("the solver diverged; try another method")
	}
	return r.Point.Matrices, nil
}

// whitened returns the rows in coordinates where S, made regular, is I, and a function that takes a metric back from
// those.
func whitened(x, s, d batch.Matrices) (z batch.Matrices, back func(m batch.Matrices) *mat.SymDense, err error) {
	r, err := regularize(s, d, 0)
	if err != nil {
		return z, nil, err
	}

	w := r.whitener()
	return dense.Product(x, w.T(), batch.Mul), func(m batch.Matrices) *mat.SymDense {
		original := m.Clone()
		batch.Congruence(original, m, w)
		dense.AddDiagonal(original, 1e-13*floats.Max(original.Data)) // the optimum is often singular
		return original.Sym(0)
	}, nil
}
