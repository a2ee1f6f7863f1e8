package covariance

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/internal/advice"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

var turnEpochs = fault.Remedy{Text: "swap the last two axes", Setting: "transpose"}

// The advice on methods, which a model that estimates its own covariances must put in other words.
var (
	TakeSample  = fault.Remedy{Text: "take the sample covariance", Setting: "method", Value: string(Sample)}
	ShrinkByOAS = fault.Remedy{Text: "shrink them", Setting: "method", Value: string(OAS)}
)

// layoutNotes doubts that the data are epochs with a row for each channel.
func (o Options) layoutNotes(epoch batch.Matrices) []fault.Note {
	// Tyler's estimate is in common use with somewhat fewer samples than channels.
	tall := epoch.Rows > o.parts()*epoch.Cols && (o.Method != Tyler || epoch.Rows > 10*epoch.Cols)
	switch {
	case tall:
		const text = "an epoch has %d channels and only %d samples, as if it lay the other way round"
		note := fault.Notef(fault.Warning, text, epoch.Rows/o.parts(), epoch.Cols)
		note.Remedy = turnEpochs
		return []fault.Note{note}
	case epoch.Rows == epoch.Cols && spd.Symmetrize(epoch.Clone()) == nil:
		const text = "the first epoch is square and symmetric, as if these were covariances already"
		return []fault.Note{fault.Notef(fault.Warning, text).Try("use them as they are", "", "")}
	}
	return nil
}

// shrinkageNotes warns of what shrinkage has made up, or drowned. It judges by the first epoch.
func (o Options) shrinkageNotes(ctx context.Context, epoch batch.Matrices, r Result, found []epochFacts) []fault.Note {
	if o.PerChannel || floats.Max(r.Amounts) == 0 || o.Filters.Rows > 0 {
		return nil
	}
	if i := slices.IndexFunc(found, func(f epochFacts) bool { return f.flat > 0 }); i >= 0 {
		const text = "channel %d is constant in epoch %d, and only shrinkage gives it a variance"
		note := fault.Notef(fault.Warning, text, found[i].flat, i+1)
		return []fault.Note{note.Try("remove the channel if it is dead", "", "")}
	}

	d := epoch.Rows
	variances := make([]float64, d/o.parts())
	for j := range d {
		variances[j/o.parts()] += stat.Variance(dense.Row(epoch, j), nil)
	}
	scale := fault.Remedy{Text: "scale the channels alike first", Setting: "per-channel"}
	notes := advice.Swamping(variances, r.Amounts[0], scale)
	if notes != nil || o.Shrinkage > 0 || o.Responses.Rows > 0 || epoch.Cols < 10*d {
		return notes
	}

	n := drowned(r.Matrices.Slice(0, 1), r.Amounts[0])
	if n <= d/10 || !MeasuresWell(ctx, epoch) {
		return nil
	}
	const text = "shrinkage swamps %d of the %d eigenvalues, which epochs this long measure well"
	note := fault.Notef(fault.Warning, text, n/o.parts(), d/o.parts())
	note.Remedy = TakeSample
	return []fault.Note{note}
}

// MeasuresWell reports whether an epoch has enough independent samples for its small eigenvalues. Its length does not
// tell, since a narrow band has few. So the covariances A and B of its halves are compared: with m independent samples
// in each, tr(A⁻¹B)/d is about m/(m − d).
func MeasuresWell(ctx context.Context, epoch batch.Matrices) bool {
	const mostRatio = 3 // from which on, as in a filter bank, shrinkage gives the better accuracy
	d, half := epoch.Rows, epoch.Cols/2
	halves, samples := batch.New(2, d, d), epoch.T().Clone()
	for k := range 2 {
		part := dense.Range(samples, k*half, (k+1)*half)
		copy(halves.At(k), dense.Scatter(part, dense.Mean(part)).Data)
	}

	halves, _, err := spd.Reduce(ctx, halves)
	if err != nil {
		return false
	}
	root, err := dense.InverseRoot(halves.Slice(0, 1))
	if err != nil {
		return false
	}
	whitened := batch.New(1, root.Rows, root.Rows)
	batch.Congruence(whitened, halves.Slice(1, 2), root.T())
	return whitened.Sym(0).Trace() < mostRatio*float64(root.Rows)
}

// drowned counts the eigenvalues of a covariance that its shrinkage has more than trebled, zeros aside.
func drowned(x batch.Matrices, amount float64) int {
	values := make([]float64, x.Rows)
	if batch.SymEig(values, batch.Matrices{}, x) != nil {
		return 0
	}
	added := amount * stat.Mean(values, nil)
	return floats.Count(func(v float64) bool { return v > added*(1+1e-6) && v-added < (1-amount)*added/2 }, values)
}

func repeatNotes(found []epochFacts) []fault.Note {
	i := slices.IndexFunc(found, func(f epochFacts) bool { return f.repeats > 0 })
	if i < 0 {
		return nil
	}
	return []fault.Note{fault.Notef(fault.Remark, "left out samples that repeat often enough to own a direction, "+
		"the first %d of them in epoch %d", found[i].repeats, i+1)}
}
