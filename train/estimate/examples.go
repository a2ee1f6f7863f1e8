package estimate

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
)

// examples are what a metric is learned from: the listed pairs of rows if paired is set, and else every
// pair, told apart by class.
type examples struct {
	x                   batch.Matrices
	class               []int // nil without labels
	paired              bool
	similar, dissimilar [][2]int
}

var skipFolds = spd.Remedy{Text: "fit without cross-validation", Setting: "no-eval"}

// oneClass reports whether there are no dissimilar pairs to learn from.
func (e examples) oneClass() bool { return !e.paired && slices.Min(e.class) == slices.Max(e.class) }

// scatters returns the means of (x - y)(x - y)' over the similar and over the dissimilar pairs.
func (e examples) scatters() (s, d batch.Matrices) {
	if e.paired {
		return pairScatter(e.x, e.similar), pairScatter(e.x, e.dissimilar)
	}
	// A class of k among n rows, with scatter W about its mean m, adds k W to the similar pairs' sum, and
	// (n-k) W + n k (m - mean)(m - mean)' to that of the others.
	n, dim := float64(e.x.Rows), e.x.Cols
	s, d = batch.New(1, dim, dim), batch.New(1, dim, dim)
	members := slices.DeleteFunc(membersOf(e.class, slices.Max(e.class)+1), func(m []int) bool { return m == nil })
	means, mean, same := batch.New(1, len(members), dim), meanRow(e.x), 0.0
	for c, index := range members {
		k, rows := float64(len(index)), pickRows(e.x, index)
		m := meanRow(rows)
		floats.ScaleTo(rowAt(means, c), math.Sqrt(n*k), floats.SubTo(rowAt(means, c), m, mean))
		rows = centred(rows, m)
		within := product(rows.T(), rows, batch.MulSym)
		floats.AddScaled(s.Data, k, within.Data)
		floats.AddScaled(d.Data, n-k, within.Data)
		same += k * (k - 1) / 2
	}
	floats.Add(d.Data, product(means.T(), means, batch.MulSym).Data)
	floats.Scale(1/max(1, same), s.Data)
	floats.Scale(1/max(1, n*(n-1)/2-same), d.Data)
	return s, d
}

func differences(x batch.Matrices, pairs [][2]int) batch.Matrices {
	gaps := batch.New(1, len(pairs), x.Cols)
	for i, p := range pairs {
		floats.SubTo(rowAt(gaps, i), rowAt(x, p[0]), rowAt(x, p[1]))
	}
	return gaps
}

// pairBlock is the number of pairs whose differences are held at once.
const pairBlock = 1024

func pairScatter(x batch.Matrices, pairs [][2]int) batch.Matrices {
	sum := batch.New(1, x.Cols, x.Cols)
	for block := range slices.Chunk(pairs, pairBlock) {
		gaps := differences(x, block)
		floats.AddScaled(sum.Data, 1/float64(len(pairs)), product(gaps.T(), gaps, batch.MulSym).Data)
	}
	return sum
}

// take keeps the listed rows, and the pairs within them.
func (e examples) take(index []int) examples {
	place := slices.Repeat([]int{-1}, e.x.Rows)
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
	return examples{pickRows(e.x, index), pick(e.class, index), e.paired, within(e.similar), within(e.dissimilar)}
}

// A trial is one fold. A metric is learned from train, and judged by what it makes of rows.
type trial struct {
	train   examples
	rows    batch.Matrices
	queries []int // the classes of the last rows, which are held out; nil without labels
	judge   func(ctx context.Context, transformed batch.Matrices) (correct, total int, err error)
}

// A judging limits the cost of a trial, which is the product of the two.
type judging struct{ neighbors, known, queries int }

// trials returns a function to make each fold, so that only one at a time takes memory.
func (e examples) trials(folds Folds, j judging) ([]func() trial, error) {
	if e.class == nil {
		return e.pairTrials(folds, j.queries)
	}
	splits, err := folds.split(e.class)
	trials := make([]func() trial, len(splits))
	for i, s := range splits {
		trials[i] = func() trial {
			known, queries := thin(s.train, j.known), thin(s.test, j.queries)
			rows := pickRows(e.x, slices.Concat(known, queries))
			return trial{e.take(s.train), rows, pick(e.class, queries), byNeighbors(pick(e.class, known), pick(e.class, queries), j.neighbors)}
		}
	}
	return trials, err
}

// thin keeps at most limit of the values, the same ones every time.
func thin[T any](values []T, limit int) []T {
	if len(values) <= limit {
		return values
	}
	return pick(values, rand.New(rand.NewPCG(0, 0)).Perm(len(values))[:limit])
}

// byNeighbors judges rows that are the known ones and then the queries.
func byNeighbors(known, truth []int, k int) func(context.Context, batch.Matrices) (int, int, error) {
	return func(ctx context.Context, z batch.Matrices) (int, int, error) {
		class, err := newNeighbors(rowRange(z, 0, len(known)), known, k).vote(ctx, rowRange(z, len(known), z.Rows), nil)
		return matches(class, truth), len(truth), err
	}
}

func (e examples) pairTrials(folds Folds, limit int) ([]func() trial, error) {
	if folds.Groups != nil {
		return nil, spd.Inputf("cross-validation by group needs labels; with pairs alone, leave the groups out")
	}
	if folds.Count == 0 {
		folds.Count = max(2, min(5, len(e.similar), len(e.dissimilar)))
	}
	similar, errS := folds.split(make([]int, len(e.similar)))
	dissimilar, errD := folds.split(make([]int, len(e.dissimilar)))
	if errS != nil || errD != nil {
		return nil, spd.Inputf("cannot make %d folds of %d similar and %d dissimilar pairs; give more pairs, or %w",
			folds.Count, len(e.similar), len(e.dissimilar), skipFolds)
	}
	trials := make([]func() trial, len(similar))
	for i := range trials {
		trials[i] = func() trial {
			train := examples{e.x, nil, true, pick(e.similar, similar[i].train), pick(e.dissimilar, dissimilar[i].train)}
			near, far := pick(e.similar, thin(similar[i].test, limit)), pick(e.dissimilar, thin(dissimilar[i].test, limit))
			var index []int
			for _, p := range slices.Concat(near, far) {
				index = append(index, p[:]...)
			}
			return trial{train, pickRows(e.x, index), nil, byPairs(len(near))}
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
			gaps[i] = floats.Distance(rowAt(z, 2*i), rowAt(z, 2*i+1), 2)
		}
		slices.Sort(gaps[:similar])
		for _, gap := range gaps[similar:] {
			closer, _ := slices.BinarySearch(gaps[:similar], gap)
			correct, total = correct+closer, total+similar
		}
		return correct, total, ctx.Err()
	}
}
