package estimate

import (
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
)

var turnEpochs = fault.Remedy{Text: "swap the last two axes", Setting: "transpose"}

// layoutNotes doubts that the data are epochs with a row for each channel.
func (o CovarianceOptions) layoutNotes(epochs batch.Matrices) []fault.Note {
	switch {
	case epochs.Rows > o.parts()*epochs.Cols && (o.Method != CovarianceTyler || epochs.Rows > 10*epochs.Cols):
		note := fault.Notef(fault.Warning, "an epoch has %d channels and only %d samples, as if it lay the other way round", epochs.Rows/o.parts(), epochs.Cols)
		note.Remedy = turnEpochs
		return []fault.Note{note}
	case epochs.Rows == epochs.Cols && spd.Symmetrize(epochs.Slice(0, 1).Clone()) == nil:
		return []fault.Note{fault.Notef(fault.Warning, "the first epoch is square and symmetric, as if these were covariances already").
			Try("use them as they are", "", "")}
	}
	return nil
}

// shrinkageNotes warns of what shrinkage has made up, or drowned.
func (o CovarianceOptions) shrinkageNotes(epochs batch.Matrices, r CovarianceResult, found []epochFacts) []fault.Note {
	if o.PerChannel || floats.Max(r.Amounts) == 0 || o.Filters.Rows > 0 {
		return nil
	}
	if i := slices.IndexFunc(found, func(f epochFacts) bool { return f.flat > 0 }); i >= 0 {
		return []fault.Note{fault.Notef(fault.Warning, "channel %d is constant in epoch %d, and only shrinkage gives it a variance", found[i].flat, i+1).
			Try("remove the channel if it is dead", "", "")}
	}
	variances := make([]float64, epochs.Rows/o.parts())
	for j := range epochs.Rows {
		variances[j/o.parts()] += stat.Variance(epochs.Data[j*epochs.Cols:][:epochs.Cols], nil)
	}
	notes := spd.Swamping(variances, r.Amounts[0], fault.Remedy{Text: "scale the channels alike first", Setting: "per-channel"})
	if d := epochs.Rows; notes == nil && o.Shrinkage == 0 && o.Responses.Rows == 0 && epochs.Cols >= 10*d {
		if n := drowned(r.Matrices.Slice(0, 1), r.Amounts[0]); n > d/10 {
			return []fault.Note{fault.Notef(fault.Warning, "shrinkage swamps %d of the %d eigenvalues, which epochs this long measure well", n/o.parts(), d/o.parts()).
				Try("take the sample covariance", "method", string(CovarianceSample))}
		}
	}
	return notes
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
	return []fault.Note{fault.Notef(fault.Remark, "left out samples that repeat often enough to own a direction, the first %d of them in epoch %d", found[i].repeats, i+1)}
}
