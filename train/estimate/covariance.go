package estimate

import (
	"context"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/covariance"
)

// A CovarianceMethod is a rule for the amount s by which the sample covariance C of an epoch is shrunk, to
// (1-s) C + s tr(C)/d I. C is centred and divided by the number of samples, as in scikit-learn. It is a string.
type CovarianceMethod = covariance.Method

const (
	// CovarianceOAS is the oracle approximating shrinkage of Chen et al., which is never zero.
	CovarianceOAS CovarianceMethod = covariance.OAS
	// CovarianceLedoitWolf is the rule of Ledoit and Wolf, which does not assume Gaussian samples.
	CovarianceLedoitWolf CovarianceMethod = covariance.LedoitWolf
	// CovarianceFixed shrinks by a given amount.
	CovarianceFixed CovarianceMethod = covariance.Fixed
	// CovarianceSample does not shrink.
	CovarianceSample CovarianceMethod = covariance.Sample
	// CovarianceUnbiased is CovarianceSample divided by one less than the number of samples, as by numpy.cov. It may be
	// singular.
	CovarianceUnbiased CovarianceMethod = covariance.Unbiased
	// CovarianceCorrelation gives the correlations, as numpy.corrcoef does. They may be singular.
	CovarianceCorrelation CovarianceMethod = covariance.Correlation
	// CovarianceTyler is not C but Tyler's robust estimate, in which every sample counts by its direction alone, from a
	// centre that is found with it. Its size makes it the covariance of Gaussian samples. With a Shrinkage, it needs no
	// more samples than channels.
	CovarianceTyler CovarianceMethod = covariance.Tyler
)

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
	Notes    []spd.Note
}

// Estimate is [Covariances], with its notes.
func (o CovarianceOptions) Estimate(ctx context.Context, epochs batch.Matrices) (CovarianceResult, error) {
	r, err := covariance.Options(o).Estimate(ctx, epochs)
	return CovarianceResult(r), err
}

// EstimateEach is Estimate for recordings of different lengths, each one matrix. If they differ in their rows and not
// in their columns, and have more of those rows, they are taken to be Transposed.
func (o CovarianceOptions) EstimateEach(ctx context.Context, recordings []batch.Matrices) (CovarianceResult, error) {
	r, err := covariance.Options(o).EstimateEach(ctx, recordings)
	return CovarianceResult(r), err
}
