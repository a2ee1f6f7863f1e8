package paper

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/internal/splitmix"
)

// AllPairsRows is the most rows whose pairs are always all in the full loss.
const AllPairsRows = 2500

// A Table holds rows in order of class, so that in any ascending list of them the rows of other
// classes that precede a row are one range. They are centred, which changes no difference between rows
// and keeps their products accurate when the features have an offset.
type Table struct {
	Rows  batch.Matrices
	Class []int
}

// NewTable copies the rows of x.
func NewTable(x *mat.Dense, class []int) Table {
	n, d := x.Dims()
	order := num.Sequence(0, n)
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(class[i], class[j]) })
	t := Table{batch.New(1, n, d), make([]int, n)}

	// The centre is the median of a few rows, which an outlier cannot drag away from the rest.
	centre, column := make([]float64, d), make([]float64, min(n, 31))
	for j := range centre {
		for i := range column {
			column[i] = x.At(order[i*n/len(column)], j)
		}
		slices.Sort(column)
		centre[j] = column[len(column)/2]
	}

	for to, from := range order {
		floats.SubTo(row(t.Rows, to), x.RawRowView(from), centre)
		t.Class[to] = class[from]
	}
	return t
}

// All returns the loss on all pairs of rows.
func (t Table) All() Loss { return t.lossOf(num.Sequence(0, len(t.Class))) }

// Draw returns the loss on the n rows that a key draws.
func (t Table) Draw(n int, key uint64) Loss { return t.lossOf(t.draw(n, key)) }

// Start returns the metric that whitens the rows.
func (t Table) Start() batch.Matrices { return whiteningMetric(t.Rows) }

// draw returns the ascending list of n rows that a key draws.
func (t Table) draw(n int, key uint64) []int {
	index, random := make([]int, n), splitmix.Stream(splitmix.Key(key))
	for i := range index {
		index[i] = random.Below(len(t.Class))
	}
	slices.Sort(index)
	return index
}

// gather copies the listed rows of x into dst, and returns it.
func gather(dst, x batch.Matrices, index []int) batch.Matrices {
	for to, from := range index {
		copy(row(dst, to), row(x, from))
	}
	return dst
}

// classStarts returns, for each place in an ascending list of rows, the place where its class begins.
func (t Table) classStarts(index []int) []int {
	starts := make([]int, len(index))
	for i := 1; i < len(index); i++ {
		starts[i] = i
		if t.Class[index[i]] == t.Class[index[i-1]] {
			starts[i] = starts[i-1]
		}
	}
	return starts
}

// addBatch adds a share of the batch's mean same-class scatter to c, and returns its other pairs.
func (t Table) addBatch(c *contrast, index []int, share float64) pairSet {
	s := work.Borrow()
	defer s.Release()

	n, d := len(index), t.Rows.Cols
	set := pairSet{before: t.classStarts(index)}
	others := 0
	for _, before := range set.before {
		others += before
	}
	set.weight = share / float64(max(1, others))

	// The k rows of a class with mean μ have Σ_{i<j} (x_i − x_j)(x_i − x_j)' = k Σ_i (x_i − μ)(x_i − μ)'.
	spread, mean := gather(matricesFrom(s, 1, n, d), t.Rows, index), s.Floats(d)
	for to := n; to > 0; to = set.before[to-1] {
		from := set.before[to-1]
		k := float64(to - from)
		clear(mean)
		for i := from; i < to; i++ {
			floats.Add(mean, row(spread, i))
		}
		floats.Scale(1/k, mean)
		for i := from; i < to; i++ {
			floats.Sub(row(spread, i), mean)
		}
		floats.Scale(math.Sqrt(k), rowsOf(spread, from, to).Data)
	}

	if same := n*(n-1)/2 - others - repeats(index); same > 0 {
		scatter := matricesFrom(s, 1, d, d)
		batch.MulSym(scatter, spread.T(), spread)
		floats.AddScaled(c.scatter.Data, share/float64(same), scatter.Data)
	}
	return set
}

// repeats counts the pairs of places in an ascending list that hold the same row.
func repeats(index []int) (pairs int) {
	for i, run := 1, 0; i < len(index); i++ {
		run++
		if index[i] != index[i-1] {
			run = 0
		}
		pairs += run
	}
	return pairs
}

// newContrast returns a loss, as yet without pairs, on the listed rows.
func (t Table) newContrast(index []int) *contrast {
	d := t.Rows.Cols
	return &contrast{rows: gather(batch.New(1, len(index), d), t.Rows, index), scatter: batch.New(1, d, d)}
}

// lossOf returns the loss of one batch.
func (t Table) lossOf(index []int) *contrast {
	c := t.newContrast(index)
	c.sets = []pairSet{t.addBatch(c, index, 1)}
	return c
}

// MeanOf returns the mean loss of the batches of the first n keys. A row is held once however many have it.
func (t Table) MeanOf(n, batchSize int) Loss {
	batches := make([][]int, n)
	for key := range batches {
		batches[key] = t.draw(batchSize, uint64(key))
	}

	distinct := slices.Compact(slices.Sorted(slices.Values(slices.Concat(batches...))))
	c := t.newContrast(distinct)
	for _, index := range batches {
		set := t.addBatch(c, index, 1/float64(n))
		set.index = make([]int, len(index))
		for i, r := range index {
			set.index[i], _ = slices.BinarySearch(distinct, r)
		}
		c.sets = append(c.sets, set)
	}
	return c
}
