package tasks

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/tasks/internal/paper"
)

const (
	// fullBatches is the least number of mini-batches that stand in for all pairs beyond that.
	fullBatches = 200
	// maxPairBatch limits a similarity batch, whose cost is quadratic in its size.
	maxPairBatch = 4096
)

// Similarity returns the one problem of learning a Mahalanobis metric M from the labelled rows of x by
// a contrastive loss. With s = (x_i − x_j)' M (x_i − x_j), that is the mean of s over the pairs of rows of one class
// plus the mean of max(0, 1 − √s)² over the other pairs. The margin of 1 suits features of about unit spread.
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
	err := cmp.Or(validateDim(d), validateClasses(class, n, "rows"), validateBatch(batchSize, 2, maxPairBatch))
	if err = cmp.Or(err, validateRows(x)); err != nil {
		return Family{}, err
	}
	if slices.Min(class) == slices.Max(class) {
		return Family{}, fault.Inputf("all %d rows have the same label; a metric is learned from two classes or more",
			n)
	}

	t := paper.NewTable(x, class)
	f := Family{
		Name: "similarity", Dim: d, Members: 1, Samples: n, Batch: batchSize,
		Fingerprint: fingerprint(t.Rows.Data, "similarity", t.Class, batchSize),
		Start:       func() Point { return Point{Matrices: t.Start()} },
		Full:        sync.OnceValue(func() Sample { return builtIn{t.All()} }),
		Draw:        func(key uint64) Sample { return builtIn{t.Draw(batchSize, key)} },
	}

	batches := max(fullBatches, (n+batchSize-1)/batchSize)
	if n > paper.AllPairsRows && float64(n)*float64(n) > float64(batches)*float64(batchSize*batchSize) {
		f.Samples = batches * batchSize
		f.Full = sync.OnceValue(func() Sample { return builtIn{t.MeanOf(batches, batchSize)} })
		f.Draw = func(key uint64) Sample { return builtIn{t.Draw(batchSize, key%uint64(batches))} }
	}
	return f, nil
}

func validateRows(x *mat.Dense) error {
	n, _ := x.Dims()
	for i := range n {
		for j, v := range x.RawRowView(i) {
			if !(math.Abs(v) < 1e150) {
				return fault.Inputf("row %d, column %d is %g; features must be finite and below 1e150 in size",
					i+1, j+1, v)
			}
		}
	}
	return nil
}
