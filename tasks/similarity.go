package tasks

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
)

const (
	// allPairsRows is the most rows whose pairs are always all in the full similarity loss.
	allPairsRows = 2500
	// fullBatches is the least number of mini-batches that stand in for all pairs beyond that.
	fullBatches = 200
	// maxPairBatch limits a similarity batch, whose cost is quadratic in its size.
	maxPairBatch = 4096
)

// Similarity returns the one problem of learning a Mahalanobis metric M from the labelled rows of x by
// a contrastive loss. With s = (x_i − x_j)' M (x_i − x_j), that is the mean of s over the pairs of rows of one class plus
// the mean of max(0, 1 − √s)² over the other pairs. The margin of 1 suits features of about unit spread.
//
// A mini-batch is batchSize rows, drawn with replacement; a row that is drawn twice is not paired with
// itself. Up to 2,500 rows the full loss is over all pairs of rows, and Samples counts the rows.
//
// Beyond that, unless all pairs are fewer, it is the mean over a fixed list of mini-batches: 200 of them, or
// as many as hold the number of rows if that is more. Draw then picks from that list, and Samples counts the
// rows in it.
func Similarity(x *mat.Dense, class []int, batchSize int) (Family, error) {
	if x == nil || x.IsEmpty() {
		return Family{}, fault.Inputf("the table has no rows")
	}
	n, d := x.Dims()
	if err := cmp.Or(validateDim(d), validateClasses(class, n, "rows"), validateBatch(batchSize, 2, maxPairBatch), validateRows(x)); err != nil {
		return Family{}, err
	}
	if slices.Min(class) == slices.Max(class) {
		return Family{}, fault.Inputf("all %d rows have the same label; a metric is learned from two classes or more", n)
	}
	t := newPairTable(x, class)
	batches := max(fullBatches, (n+batchSize-1)/batchSize)
	samples, pick := n, func(key uint64) uint64 { return key }
	full := sync.OnceValue(func() Sample { return t.lossOf(num.Sequence(0, n)) })
	if n > allPairsRows && float64(n)*float64(n) > float64(batches)*float64(batchSize*batchSize) {
		samples, pick = batches*batchSize, func(key uint64) uint64 { return key % uint64(batches) }
		full = sync.OnceValue(func() Sample { return t.meanOf(batches, batchSize) })
	}
	return Family{
		Name: "similarity", Dim: d, Members: 1, Samples: samples, Batch: batchSize,
		Fingerprint: fingerprint(t.rows.Data, "similarity", t.class, batchSize),
		Start:       func() Point { return Point{Matrices: whiteningMetric(t.rows)} },
		Full:        full,
		Draw:        func(key uint64) Sample { return t.lossOf(t.draw(batchSize, pick(key))) },
	}, nil
}

func validateRows(x *mat.Dense) error {
	n, _ := x.Dims()
	for i := range n {
		for j, v := range x.RawRowView(i) {
			if !(math.Abs(v) < 1e150) {
				return fault.Inputf("row %d, column %d is %g; features must be finite and below 1e150 in size", i+1, j+1, v)
			}
		}
	}
	return nil
}

// A pairTable holds rows in order of class, so that in any ascending list of them the rows of other
// classes that precede a row are one range. They are centred, which changes no difference between rows
// and keeps their products accurate when the features have an offset.
type pairTable struct {
	rows  batch.Matrices
	class []int
}

func newPairTable(x *mat.Dense, class []int) pairTable {
	n, d := x.Dims()
	order := num.Sequence(0, n)
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(class[i], class[j]) })
	t := pairTable{batch.New(1, n, d), make([]int, n)}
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
		floats.SubTo(row(t.rows, to), x.RawRowView(from), centre)
		t.class[to] = class[from]
	}
	return t
}

// draw returns the ascending list of n rows that a key draws.
func (t pairTable) draw(n int, key uint64) []int {
	index, random := make([]int, n), stream(Key(key))
	for i := range index {
		index[i] = random.below(len(t.class))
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
func (t pairTable) classStarts(index []int) []int {
	starts := make([]int, len(index))
	for i := 1; i < len(index); i++ {
		starts[i] = i
		if t.class[index[i]] == t.class[index[i-1]] {
			starts[i] = starts[i-1]
		}
	}
	return starts
}

// addBatch adds a share of the batch's mean same-class scatter to c, and returns its other pairs.
func (t pairTable) addBatch(c *contrast, index []int, share float64) pairSet {
	s := work.Borrow()
	defer s.Release()
	n, d := len(index), t.rows.Cols
	set := pairSet{before: t.classStarts(index)}
	others := 0
	for _, before := range set.before {
		others += before
	}
	set.weight = share / float64(max(1, others))

	// The k rows of a class with mean μ have Σ_{i<j} (x_i − x_j)(x_i − x_j)' = k Σ_i (x_i − μ)(x_i − μ)'.
	spread, mean := gather(matricesFrom(s, 1, n, d), t.rows, index), s.Floats(d)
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
		if run++; index[i] != index[i-1] {
			run = 0
		}
		pairs += run
	}
	return pairs
}

// newContrast returns a loss, as yet without pairs, on the listed rows.
func (t pairTable) newContrast(index []int) *contrast {
	d := t.rows.Cols
	return &contrast{rows: gather(batch.New(1, len(index), d), t.rows, index), scatter: batch.New(1, d, d)}
}

// lossOf returns the loss of one batch.
func (t pairTable) lossOf(index []int) *contrast {
	c := t.newContrast(index)
	c.sets = []pairSet{t.addBatch(c, index, 1)}
	return c
}

// meanOf returns the mean loss of the batches of the first n keys. A row is held once however many have it.
func (t pairTable) meanOf(n, batchSize int) *contrast {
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
