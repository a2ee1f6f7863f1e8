package metric

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

var skipFolds = fault.Remedy{Text: "fit without cross-validation", Setting: "no-eval"}

// A trial is one fold. A metric is learned from train, and judged by what it makes of rows.
type trial struct {
	train   Examples
	rows    batch.Matrices
	queries []int // the classes of the last rows, which are held out; nil without labels
	judge   judge
}

// A judge counts the right answers that a trial's rows give, once a metric has transformed them.
type judge func(ctx context.Context, transformed batch.Matrices) (correct, total int, err error)

// A judging has the neighbours that vote, and limits the cost of a trial, which is the known rows times the queries.
type judging struct{ neighbors, known, queries int }

// trials returns a function to make each fold, so that only one at a time takes memory.
func (e Examples) trials(folds pick.Folds, j judging) ([]func() trial, error) {
	if e.Class == nil {
		return e.pairTrials(folds, j.queries)
	}
	splits, err := folds.Split(e.Class)
	trials := make([]func() trial, len(splits))
	for i, s := range splits {
		trials[i] = func() trial { return e.trial(s, j) }
	}
	return trials, err
}

func (e Examples) trial(s pick.Split, j judging) trial {
	known, queries := pick.AtMost(s.Train, j.known), pick.AtMost(s.Test, j.queries)
	truth := pick.From(e.Class, queries)
	return trial{
		train:   e.take(s.Train),
		rows:    dense.Take(e.X, slices.Concat(known, queries)),
		queries: truth,
		judge:   byNeighbors(pick.From(e.Class, known), truth, j.neighbors),
	}
}

// byNeighbors judges rows that are the known ones and then the queries.
func byNeighbors(known, truth []int, k int) judge {
	return func(ctx context.Context, z batch.Matrices) (int, int, error) {
		voters := NewNeighbors(dense.Range(z, 0, len(known)), known, k)
		class, err := voters.Vote(ctx, dense.Range(z, len(known), z.Rows), nil)
		return pick.Matches(class, truth), len(truth), err
	}
}

// pairTrials holds out pairs, in place of rows.
func (e Examples) pairTrials(folds pick.Folds, limit int) ([]func() trial, error) {
	if folds.Groups != nil {
		return nil, fault.Inputf("cross-validation by group needs labels; with pairs alone, leave the groups out")
	}
	if folds.Count == 0 {
		folds.Count = max(2, min(5, len(e.Similar), len(e.Dissimilar)))
	}
	similar, errS := folds.Split(make([]int, len(e.Similar)))
	dissimilar, errD := folds.Split(make([]int, len(e.Dissimilar)))
	if errS != nil || errD != nil {
		return nil, fault.Inputf("cannot make %d folds of %d similar and %d dissimilar pairs; give more pairs, or %w",
			folds.Count, len(e.Similar), len(e.Dissimilar), skipFolds)
	}

	trials := make([]func() trial, len(similar))
	for i := range trials {
		trials[i] = func() trial { return e.pairTrial(similar[i], dissimilar[i], limit) }
	}
	return trials, nil
}

func (e Examples) pairTrial(similar, dissimilar pick.Split, limit int) trial {
	near := pick.From(e.Similar, pick.AtMost(similar.Test, limit))
	far := pick.From(e.Dissimilar, pick.AtMost(dissimilar.Test, limit))
	var index []int
	for _, p := range slices.Concat(near, far) {
		index = append(index, p[:]...)
	}

	train := Examples{
		X:          e.X,
		Paired:     true,
		Similar:    pick.From(e.Similar, similar.Train),
		Dissimilar: pick.From(e.Dissimilar, dissimilar.Train),
	}
	return trial{train: train, rows: dense.Take(e.X, index), judge: byPairs(len(near))}
}

// byPairs judges rows that come two by two, the similar pairs first. It counts the ways to choose a similar
// and a dissimilar pair of which the first is the closer.
func byPairs(similar int) judge {
	return func(ctx context.Context, z batch.Matrices) (correct, total int, err error) {
		gaps := make([]float64, z.Rows/2)
		for i := range gaps {
			gaps[i] = floats.Distance(dense.Row(z, 2*i), dense.Row(z, 2*i+1), 2)
		}

		slices.Sort(gaps[:similar])
		for _, gap := range gaps[similar:] {
			closer, _ := slices.BinarySearch(gaps[:similar], gap)
			correct += closer
			total += similar
		}
		return correct, total, ctx.Err()
	}
}
