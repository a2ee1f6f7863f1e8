package estimate

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
)

// A CovarianceMethod is a rule for the amount s by which the sample covariance C of an epoch is shrunk, to
// (1-s) C + s tr(C)/d I. C is centred and divided by the number of samples, as in scikit-learn.
type CovarianceMethod string

const (
	// CovarianceOAS is the oracle approximating shrinkage of Chen et al., which is never zero.
	CovarianceOAS CovarianceMethod = "oas"
	// CovarianceLedoitWolf is the rule of Ledoit and Wolf, which does not assume Gaussian samples.
	CovarianceLedoitWolf CovarianceMethod = "ledoit-wolf"
	// CovarianceFixed shrinks by a given amount.
	CovarianceFixed CovarianceMethod = "fixed"
	// CovarianceSample does not shrink.
	CovarianceSample CovarianceMethod = "sample"
	// CovarianceUnbiased is CovarianceSample divided by one less than the number of samples, as by numpy.cov. It may be
	// singular.
	CovarianceUnbiased CovarianceMethod = "cov"
	// CovarianceCorrelation gives the correlations, as numpy.corrcoef does. They may be singular.
	CovarianceCorrelation CovarianceMethod = "corr"
	// CovarianceTyler is not C but Tyler's robust estimate, in which every sample counts by its direction alone, from a
	// centre that is found with it. Its size makes it the covariance of Gaussian samples. With a Shrinkage, it needs no
	// more samples than channels.
	CovarianceTyler CovarianceMethod = "tyler"
)

// covarianceAliases are pyRiemann's names.
var covarianceAliases = map[CovarianceMethod]CovarianceMethod{"scm": CovarianceSample, "lwf": CovarianceLedoitWolf}

// CovarianceOptions are the settings of [Covariances].
type CovarianceOptions struct {
	Method    CovarianceMethod // by default CovarianceOAS, or CovarianceFixed if there is a Shrinkage
	Shrinkage float64          // from 0 to 1; it makes CovarianceSample CovarianceFixed
	// PerChannel shrinks the correlations and keeps the variances, for channels in different units.
	PerChannel bool
	// Responses, if given, is one matrix whose rows are stacked above every epoch. See [MeanResponses].
	Responses batch.Matrices
	// Filters, if given, is one matrix whose rows combine the channels first. See [Xdawn].
	Filters batch.Matrices
	// Complex says that each sample is two columns, a real and an imaginary part. The estimate is then that of those
	// parts, recombined, and is given as a real form: see [spd.Hermitian].
	Complex bool
	// Transposed says that an epoch has a row for each sample and a column for each channel, as a table has.
	Transposed bool
}

// Covariances returns a positive definite covariance for each epoch, and the amount by which it was shrunk.
// An epoch has a row for each channel and a column for each sample.
func Covariances(ctx context.Context, epochs batch.Matrices, o CovarianceOptions) (batch.Matrices, []float64, error) {
	r, err := o.Estimate(ctx, epochs)
	return r.Matrices, r.Amounts, err
}

// A CovarianceResult has a covariance for each epoch, and the amount by which it was shrunk.
type CovarianceResult struct {
	Matrices batch.Matrices
	Amounts  []float64
	Notes    []fault.Note
}

// Estimate is [Covariances], with its notes.
func (o CovarianceOptions) Estimate(ctx context.Context, epochs batch.Matrices) (CovarianceResult, error) {
	if epochs.N < 1 || len(epochs.Data) != epochs.N*epochs.Rows*epochs.Cols {
		return CovarianceResult{}, o.complete().check(epochs)
	}
	return o.estimateAll(ctx, epochs.N, func(i int) batch.Matrices { return epochs.Slice(i, i+1) })
}

// EstimateEach is Estimate for recordings of different lengths, each one matrix. If they differ in their rows and not
// in their columns, and have more of those rows, they are taken to be Transposed.
func (o CovarianceOptions) EstimateEach(ctx context.Context, recordings []batch.Matrices) (CovarianceResult, error) {
	if len(recordings) == 0 {
		return CovarianceResult{}, fault.Inputf("there are no recordings")
	}
	rows := slices.IndexFunc(recordings, func(r batch.Matrices) bool { return r.Rows != recordings[0].Rows })
	cols := slices.IndexFunc(recordings, func(r batch.Matrices) bool { return r.Cols != recordings[0].Cols })
	o.Transposed = o.Transposed || rows >= 0 && cols < 0 && recordings[0].Rows > recordings[0].Cols
	if o.Transposed {
		rows = cols
	}
	if rows >= 0 {
		return CovarianceResult{}, fault.Inputf("recording %d has another number of channels than the first", rows+1)
	}
	return o.estimateAll(ctx, len(recordings), func(i int) batch.Matrices { return recordings[i] })
}

// parts is the number of rows that a channel has once it is laid out.
func (o CovarianceOptions) parts() int {
	if o.Complex {
		return 2
	}
	return 1
}

// laidOut returns an epoch with a column for each sample, and a row for each part of each channel.
func (o CovarianceOptions) laidOut(epoch batch.Matrices) batch.Matrices {
	switch {
	case o.Transposed:
		return epoch.T().Clone()
	case o.Complex:
		parts := batch.Of(epoch.Data, epoch.Rows, epoch.Cols/2, 2).T().Clone()
		return batch.Of(parts.Data, 1, 2*epoch.Rows, epoch.Cols/2)
	}
	return epoch
}

func (o CovarianceOptions) estimateAll(
	ctx context.Context, n int, given func(i int) batch.Matrices,
) (CovarianceResult, error) {
	o, first := o.complete(), given(0)
	if o.Complex && (first.Cols%2 != 0 || o.Responses.Rows+o.Filters.Rows > 0) {
		return CovarianceResult{}, fault.Inputf("complex epochs need two columns for each sample, " +
			"and take no responses or filters")
	}
	first = o.laidOut(first)
	d, held := o.Responses.Rows+cmp.Or(o.Filters.Rows, first.Rows), 8*float64(n)*float64(len(first.Data))
	if err := cmp.Or(o.check(first), memory.Check(ctx, held+o.memory(n, first.Rows, first.Cols), held)); err != nil {
		return CovarianceResult{}, err
	}
	r, found := CovarianceResult{Matrices: batch.New(n, d, d), Amounts: make([]float64, n)}, make([]epochFacts, n)
	err := work.Each(ctx, (n+epochChunk-1)/epochChunk, func(c int) (err error) {
		for i := c * epochChunk; i < min((c+1)*epochChunk, n); i++ {
			if found[i], err = o.estimateOne(ctx, r.Matrices.Slice(i, i+1), o.laidOut(given(i))); err != nil {
				return fault.Inputf("epoch %d: %w", i+1, err)
			}
			r.Amounts[i] = found[i].amount
		}
		return nil
	})
	if err != nil {
		return CovarianceResult{}, err
	}
	// A null space that all share is no fault.
	if _, _, err = spd.Reduce(ctx, r.Matrices); err != nil {
		if ctx.Err() != nil || o.Method != CovarianceUnbiased && o.Method != CovarianceCorrelation {
			return CovarianceResult{}, o.whySingular(err, d, first.Cols)
		}
		r.Notes = []fault.Note{fault.Notef(fault.Warning, "some covariances are singular, "+
			"and only the Bures-Wasserstein and Euclidean metrics take those").
			Try("shrink them", "shrinkage", "0.1")}
	}
	r.Notes = slices.Concat(o.layoutNotes(first), r.Notes, o.shrinkageNotes(ctx, first, r, found), repeatNotes(found))
	return r, nil
}

// whySingular blames the epochs' length, in place of one matrix, if they are too short for any to have full rank.
func (o CovarianceOptions) whySingular(err error, rows, samples int) error {
	if _, ofMatrix := errors.AsType[*fault.MatrixError](err); !ofMatrix || rows < samples || o.Shrinkage > 0 {
		return err
	}
	switch {
	case o.Method == CovarianceOAS || o.Method == CovarianceLedoitWolf:
		return err
	case o.Filters.Rows > 0:
		return fault.Inputf("the filtered epochs and responses have %d rows but %d samples, so every covariance "+
			"is singular; take fewer filters, or %w", rows, samples, shrinkByOAS)
	}
	return fault.Inputf("an epoch has %d rows but %d samples, so every covariance is singular; %w",
		rows/o.parts(), samples, shrinkByOAS)
}

// epochChunk is the number of epochs that a thread takes at once.
const epochChunk = 16

// complete fills in the method.
func (o CovarianceOptions) complete() CovarianceOptions {
	o.Method = cmp.Or(covarianceAliases[o.Method], o.Method)
	if o.Shrinkage != 0 && (o.Method == "" || o.Method == CovarianceSample) {
		o.Method = CovarianceFixed
	}
	o.Method = cmp.Or(o.Method, CovarianceOAS)
	o.PerChannel = o.PerChannel || o.Method == CovarianceCorrelation
	return o
}

func (o CovarianceOptions) check(epochs batch.Matrices) error {
	methods := []CovarianceMethod{
		CovarianceOAS, CovarianceLedoitWolf, CovarianceFixed, CovarianceSample,
		CovarianceUnbiased, CovarianceCorrelation, CovarianceTyler,
	}
	switch {
	case !slices.Contains(methods, o.Method):
		return fault.Inputf("unknown method %q; choose from %v", o.Method, methods)
	case !(o.Shrinkage >= 0 && o.Shrinkage <= 1):
		return fault.Inputf("shrinkage must be from 0 to 1, not %g", o.Shrinkage)
	case o.Shrinkage != 0 && (o.Method == CovarianceOAS || o.Method == CovarianceLedoitWolf):
		return fault.Inputf("a shrinkage goes with the method %s, not %s, which finds its own; leave one of them out",
			CovarianceFixed, o.Method)
	case epochs.N < 1 || epochs.Rows < 1 || epochs.Cols < 2 || len(epochs.Data) != epochs.N*epochs.Rows*epochs.Cols:
		return fault.Inputf("there are %d epochs of %d channels and %d samples; a covariance needs two samples or more",
			epochs.N, epochs.Rows, epochs.Cols)
	case len(o.Responses.Data) != o.Responses.Rows*epochs.Cols:
		return fault.Inputf("the epochs have %d samples, but the mean responses have %d", epochs.Cols, o.Responses.Cols)
	case o.Filters.Rows > 0 && o.Filters.Cols != epochs.Rows:
		return fault.Inputf("the epochs have %d channels, but the filters were fitted to %d",
			epochs.Rows, o.Filters.Cols)
	case epochs.Rows > memory.MaxDim:
		return fault.Inputf("an epoch has %d channels, and the limit is %d; %w", epochs.Rows, memory.MaxDim, turnEpochs)
	case o.Responses.Rows+epochs.Rows > memory.MaxDim:
		return fault.Inputf("with the classes' mean responses an epoch has %d rows, and the limit is %d; "+
			"check that the labels are classes", o.Responses.Rows+epochs.Rows, memory.MaxDim)
	}
	return nil
}
