package metric

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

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

// oneClass reports whether there are no dissimilar pairs to learn from.
func (e Examples) oneClass() bool { return !e.Paired && slices.Min(e.Class) == slices.Max(e.Class) }

// scatters returns the means of (x - y)(x - y)' over the similar and over the dissimilar pairs.
//
// With labels it lists no pairs. A class of k among n rows, with scatter W about its mean m, adds k W to the similar
// pairs' sum, and (n-k) W + n k (m - mean)(m - mean)' to that of the others.
func (e Examples) scatters() (s, d batch.Matrices) {
	if e.Paired {
		return pairScatter(e.X, e.Similar), pairScatter(e.X, e.Dissimilar)
	}
	n, dim := float64(e.X.Rows), e.X.Cols
	members := slices.DeleteFunc(pick.Members(e.Class, slices.Max(e.Class)+1), func(m []int) bool { return m == nil })
	offsets, mean := batch.New(1, len(members), dim), dense.Mean(e.X)

	s, d = batch.New(1, dim, dim), batch.New(1, dim, dim)
	similarPairs := 0.0
	for c, index := range members {
		k, rows := float64(len(index)), dense.Take(e.X, index)
		m := dense.Mean(rows)
		floats.Scale(math.Sqrt(n*k), floats.SubTo(dense.Row(offsets, c), m, mean))

		dense.Subtract(rows, m)
		within := dense.Product(rows.T(), rows, batch.MulSym)
		floats.AddScaled(s.Data, k, within.Data)
		floats.AddScaled(d.Data, n-k, within.Data)
		similarPairs += k * (k - 1) / 2
	}

	floats.Add(d.Data, dense.Product(offsets.T(), offsets, batch.MulSym).Data)
	floats.Scale(1/max(1, similarPairs), s.Data)
	floats.Scale(1/max(1, n*(n-1)/2-similarPairs), d.Data)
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

	e.X, e.Class = dense.Take(e.X, index), pick.From(e.Class, index)
	e.Similar, e.Dissimilar = within(e.Similar), within(e.Dissimilar)
	return e
}
