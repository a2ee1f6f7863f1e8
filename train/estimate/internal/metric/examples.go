package metric

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

// Examples are what a metric is learned from: the listed pairs of rows if paired is set, and else every
// pair, told apart by class.
type Examples struct {
	X                   batch.Matrices
	Class               []int // nil without labels
	Paired              bool
	Similar, Dissimilar [][2]int
}

var skipFolds = fault.Remedy{Text: "fit without cross-validation", Setting: "no-eval"}

// oneClass reports whether there are no dissimilar pairs to learn from.
func (e Examples) oneClass() bool { return !e.Paired && slices.Min(e.Class) == slices.Max(e.Class) }

// scatters returns the means of (x - y)(x - y)' over the similar and over the dissimilar pairs.
func (e Examples) scatters() (s, d batch.Matrices) {
	if e.Paired {
		return pairScatter(e.X, e.Similar), pairScatter(e.X, e.Dissimilar)
	}
	// A class of k among n rows, with scatter W about its mean m, adds k W to the similar pairs' sum, and
	// (n-k) W + n k (m - mean)(m - mean)' to that of the others.
	n, dim := float64(e.X.Rows), e.X.Cols
	s, d = batch.New(1, dim, dim), batch.New(1, dim, dim)
	members := slices.DeleteFunc(pick.Members(e.Class, slices.Max(e.Class)+1), func(m []int) bool { return m == nil })
	means, mean, same := batch.New(1, len(members), dim), dense.Mean(e.X), 0.0
	for c, index := range members {
		k, rows := float64(len(index)), dense.Take(e.X, index)
		m := dense.Mean(rows)
		floats.ScaleTo(dense.Row(means, c), math.Sqrt(n*k), floats.SubTo(dense.Row(means, c), m, mean))
		rows = dense.Centred(rows, m)
		within := dense.Product(rows.T(), rows, batch.MulSym)
		floats.AddScaled(s.Data, k, within.Data)
		floats.AddScaled(d.Data, n-k, within.Data)
		same += k * (k - 1) / 2
	}
	floats.Add(d.Data, dense.Product(means.T(), means, batch.MulSym).Data)
	floats.Scale(1/max(1, same), s.Data)
	floats.Scale(1/max(1, n*(n-1)/2-same), d.Data)
	return s, d
}

func differences(x batch.Matrices, pairs [][2]int) batch.Matrices {
	gaps := batch.New(1, len(pairs), x.Cols)
	for i, p := range pairs {
		floats.SubTo(dense.Row(gaps, i), dense.Row(x, p[0]), dense.Row(x, p[1]))
	}
	return gaps
}

// pairBlock is the number of pairs whose differences are held at once.
const pairBlock = 1024

func pairScatter(x batch.Matrices, pairs [][2]int) batch.Matrices {
	sum := batch.New(1, x.Cols, x.Cols)
	for block := range slices.Chunk(pairs, pairBlock) {
		gaps := differences(x, block)
		floats.AddScaled(sum.Data, 1/float64(len(pairs)), dense.Product(gaps.T(), gaps, batch.MulSym).Data)
	}
	return sum
}

// take keeps the listed rows, and the pairs within them.
func (e Examples) take(index []int) Examples {
	place := slices.Repeat([]int{-1}, e.X.Rows)
	for to, from := range index {
		place[from] = to
	}
	within := func(pairs [][2]int) (kept [][2]int) {
		for _, p := range pairs {
			if i, j := place[p[0]], place[p[1]]; i >= 0 && j >= 0 {
				kept = append(kept, [2]int{i, j})
			}
		}
		return kept
	}
	return Examples{dense.Take(e.X, index), pick.From(e.Class, index), e.Paired, within(e.Similar), within(e.Dissimilar)}
}

// A trial is one fold. A metric is learned from train, and judged by what it makes of rows.
type trial struct {
	train   Examples
	rows    batch.Matrices
	queries []int // the classes of the last rows, which are held out; nil without labels
	judge   func(ctx context.Context, transformed batch.Matrices) (correct, total int, err error)
}

// A judging limits the cost of a trial, which is the product of the two.
type judging struct{ neighbors, known, queries int }

// trials returns a function to make each fold, so that only one at a time takes memory.
func (e Examples) trials(folds pick.Folds, j judging) ([]func() trial, error) {
	if e.Class == nil {
		return e.pairTrials(folds, j.queries)
	}
	splits, err := folds.Split(e.Class)
	trials := make([]func() trial, len(splits))
	for i, s := range splits {
		trials[i] = func() trial {
			known, queries := pick.AtMost(s.Train, j.known), pick.AtMost(s.Test, j.queries)
			rows := dense.Take(e.X, slices.Concat(known, queries))
			return trial{e.take(s.Train), rows, pick.From(e.Class, queries), byNeighbors(pick.From(e.Class, known), pick.From(e.Class, queries), j.neighbors)}
		}
	}
	return trials, err
}

// byNeighbors judges rows that are the known ones and then the queries.
func byNeighbors(known, truth []int, k int) func(context.Context, batch.Matrices) (int, int, error) {
	return func(ctx context.Context, z batch.Matrices) (int, int, error) {
		class, err := NewNeighbors(dense.Range(z, 0, len(known)), known, k).Vote(ctx, dense.Range(z, len(known), z.Rows), nil)
		return pick.Matches(class, truth), len(truth), err
	}
}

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
		trials[i] = func() trial {
			train := Examples{e.X, nil, true, pick.From(e.Similar, similar[i].Train), pick.From(e.Dissimilar, dissimilar[i].Train)}
			near, far := pick.From(e.Similar, pick.AtMost(similar[i].Test, limit)), pick.From(e.Dissimilar, pick.AtMost(dissimilar[i].Test, limit))
			var index []int
			for _, p := range slices.Concat(near, far) {
				index = append(index, p[:]...)
			}
			return trial{train, dense.Take(e.X, index), nil, byPairs(len(near))}
		}
	}
	return trials, nil
}

// byPairs judges rows that come two by two, the similar pairs first. It counts the ways to choose a similar
// and a dissimilar pair of which the first is the closer.
func byPairs(similar int) func(context.Context, batch.Matrices) (int, int, error) {
	return func(ctx context.Context, z batch.Matrices) (correct, total int, err error) {
		gaps := make([]float64, z.Rows/2)
		for i := range gaps {
			gaps[i] = floats.Distance(dense.Row(z, 2*i), dense.Row(z, 2*i+1), 2)
		}
		slices.Sort(gaps[:similar])
		for _, gap := range gaps[similar:] {
			closer, _ := slices.BinarySearch(gaps[:similar], gap)
			correct, total = correct+closer, total+similar
		}
		return correct, total, ctx.Err()
	}
}
