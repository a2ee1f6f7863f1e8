package metric

import (
	"cmp"
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

const (
	lmnnTargets = 3   // the nearest rows of its own class that a row draws closer, as in the paper
	lmnnPush    = 0.5 // μ, likewise

	mostLMNNRows = 4000 // its cost is quadratic in them
	newImpostors = 10   // the most that a row's list first gains in a round
)

// margins is LMNN's problem (Weinberger and Saul, 2005). For the squared distances q from each row to its targets t and
// to the rows o of other classes, the loss is
//
//	(1 − μ)·Σ q_t + μ·Σ max(0, 1 + q_t − q_o).
//
// Few rows of other classes ever come within a row's margin, so only those impostors are listed.
type margins struct {
	z                  batch.Matrices
	class              []int
	targets, impostors [][]int // of each row
}

// Each stage rounds the hinge within a width, and solves to a share of the loss.
var lmnnStages = []struct{ rounding, share float64 }{{0.3, 1e-2}, {0.03, 1e-3}, {0.003, 1e-4}, {0.0003, 1e-5}}

// fitLMNN rounds off the hinge, less and less, and solves on the impostors found so far until there are no more.
func (o Options) fitLMNN(ctx context.Context, e Examples, info *Choices) (*mat.SymDense, error) {
	e = e.take(pick.AtMost(pick.UpTo(e.X.Rows), mostLMNNRows))
	targets, err := e.targets(ctx)
	if err != nil {
		return nil, err
	}
	_, d := e.scatters()
	z, back, err := whitened(e.X, pairScatter(e.X, pairsOf(targets)), d)
	if err != nil {
		return nil, err
	}
	l := margins{z: z, class: e.Class, targets: targets, impostors: make([][]int, e.X.Rows)}

	m := batch.Identity(1, z.Cols)
	floats.Scale(2/float64(z.Cols), m.Data) // the targets are then about as far as the margin is wide
	most := newImpostors
	for _, stage := range lmnnStages {
		for round := 0; ; round++ {
			missed, err := l.search(ctx, m, most)
			if err != nil {
				return nil, err
			}
			if round > 0 && missed < stage.share {
				break
			}

			if m, err = settle(ctx, l.problem(stage.rounding).BuresWasserstein(0), m, stage.share, info); err != nil {
				return nil, err
			}
			most += newImpostors
		}
	}
	return back(m), nil
}

func pairsOf(partners [][]int) (pairs [][2]int) {
	for i, list := range partners {
		for _, j := range list {
			pairs = append(pairs, [2]int{i, j})
		}
	}
	return pairs
}

// nearestWhere returns the k nearest of the rows that are wanted.
func nearestWhere(squares []float64, k int, wanted func(j int) bool) (rows []int) {
	for j := range squares {
		if wanted(j) {
			rows = append(rows, j)
		}
	}
	slices.SortFunc(rows, func(a, b int) int { return cmp.Or(cmp.Compare(squares[a], squares[b]), a-b) })
	return slices.Clone(rows[:min(k, len(rows))])
}

// targets lists each row's nearest of its own class.
func (e Examples) targets(ctx context.Context) ([][]int, error) {
	targets := make([][]int, e.X.Rows)
	err := eachRowsDistances(ctx, e.X, func(i int, squares []float64) {
		targets[i] = nearestWhere(squares, lmnnTargets, func(j int) bool { return e.Class[j] == e.Class[i] && j != i })
	})
	if err == nil && len(pairsOf(targets)) == 0 {
		err = fault.Inputf("no two rows that it learns from have the same label, " +
			"so lmnn has no neighbours to draw closer")
	}
	return targets, err
}

// search lists up to so many more impostors for each row. It returns the share of the loss that the lists had missed.
func (l margins) search(ctx context.Context, m batch.Matrices, most int) (float64, error) {
	lower := batch.New(1, m.Rows, m.Cols)
	if err := batch.Cholesky(lower, m); err != nil {
		return 0, err
	}

	missed, total := make([]float64, l.z.Rows), make([]float64, l.z.Rows)
	err := eachRowsDistances(ctx, dense.Product(l.z, lower, batch.Mul), func(i int, squares []float64) {
		if l.targets[i] != nil {
			missed[i], total[i] = l.searchRow(i, squares, most)
		}
	})
	return floats.Sum(missed) / cmp.Or(floats.Sum(total), 1), err
}

// searchRow takes the nearest impostors first, and some rows that are not far from being one. It returns the row's loss
// that its list had missed, and all of it.
func (l margins) searchRow(i int, squares []float64, most int) (missed, total float64) {
	own, listed := pick.From(squares, l.targets[i]), l.impostors[i]
	reach := 1.1 * (floats.Max(own) + 1)
	total = (1 - lmnnPush) * floats.Sum(own)

	found := nearestWhere(squares, most, func(j int) bool {
		if squares[j] >= reach || l.class[j] == l.class[i] {
			return false
		}
		_, known := slices.BinarySearch(listed, j)
		for _, square := range own {
			hinge := lmnnPush * max(0, 1+square-squares[j])
			total += hinge
			if !known {
				missed += hinge
			}
		}
		return !known
	})

	if len(found)+len(listed) == 0 { // if no row had one, the least loss would be at M = 0
		found = nearestWhere(squares, 1, func(j int) bool { return l.class[j] != l.class[i] })
	}
	l.impostors[i] = slices.Sorted(slices.Values(append(found, listed...)))
	return missed, total
}

// problem has the hinge as a parabola within rounding of its kink.
func (l margins) problem(rounding float64) tasks.Problem {
	targets := pairsOf(l.targets)
	pull := pairScatter(l.z, targets) // near I, but in any direction in which the targets do not differ
	floats.Scale((1-lmnnPush)*float64(len(targets)), pull.Data)

	hinges := func(squares, slopes []float64) (loss float64) {
		own, other := 0, len(targets) // where row i's pairs of each kind begin
		for i := range l.targets {
			for t := own; t < own+len(l.targets[i]); t++ {
				for o := other; o < other+len(l.impostors[i]); o++ {
					if excess := 1 + squares[t] - squares[o] + rounding/2; excess > 0 {
						slope := min(1, excess/rounding)
						loss += lmnnPush * slope * (excess - slope*rounding/2)
						slopes[t] += lmnnPush * slope
						slopes[o] -= lmnnPush * slope
					}
				}
			}
			own += len(l.targets[i])
			other += len(l.impostors[i])
		}
		return loss
	}
	return distanceProblem(l.z, pull, slices.Concat(targets, pairsOf(l.impostors)), hinges)
}
