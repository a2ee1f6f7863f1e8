// Package covariance estimates the covariances of epochs, and the spatial filters that go before them.
//
// An epoch has a row for each channel and a column for each sample. Package estimate documents the settings.
package covariance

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

// A Method is a rule for an epoch's covariance.
type Method string

// The methods.
const (
	OAS         Method = "oas"
	LedoitWolf  Method = "ledoit-wolf"
	Fixed       Method = "fixed"
	Sample      Method = "sample"
	Unbiased    Method = "cov"
	Correlation Method = "corr"
	Tyler       Method = "tyler"
)

var methods = []Method{OAS, LedoitWolf, Fixed, Sample, Unbiased, Correlation, Tyler}

// aliases are pyRiemann's names.
var aliases = map[Method]Method{"scm": Sample, "lwf": LedoitWolf}

func (m Method) findsItsShrinkage() bool { return m == OAS || m == LedoitWolf }

// mayBeSingular holds for the methods that stand for NumPy's functions, which refuse nothing.
func (m Method) mayBeSingular() bool { return m == Unbiased || m == Correlation }

// Options is estimate.CovarianceOptions.
type Options struct {
	Method     Method
	Shrinkage  float64
	PerChannel bool
	Responses  batch.Matrices
	Filters    batch.Matrices
	Complex    bool
	Transposed bool
}

// Result is estimate.CovarianceResult.
type Result struct {
	Matrices batch.Matrices
	Amounts  []float64
	Notes    []fault.Note
}

// Estimate takes epochs of one length.
func (o Options) Estimate(ctx context.Context, epochs batch.Matrices) (Result, error) {
	if epochs.N < 1 || len(epochs.Data) != epochs.N*epochs.Rows*epochs.Cols {
		return Result{}, o.complete().check(epochs)
	}
	return o.complete().estimateAll(ctx, epochs.N, func(i int) batch.Matrices { return epochs.Slice(i, i+1) })
}

// EstimateEach takes recordings of any lengths.
func (o Options) EstimateEach(ctx context.Context, recordings []batch.Matrices) (Result, error) {
	if len(recordings) == 0 {
		return Result{}, fault.Inputf("there are no recordings")
	}
	first := recordings[0]
	otherRows := slices.IndexFunc(recordings, func(r batch.Matrices) bool { return r.Rows != first.Rows })
	otherCols := slices.IndexFunc(recordings, func(r batch.Matrices) bool { return r.Cols != first.Cols })

	// The axis whose length varies is time.
	if otherRows >= 0 && otherCols < 0 && first.Rows > first.Cols {
		o.Transposed = true
	}
	otherChannels := otherRows
	if o.Transposed {
		otherChannels = otherCols
	}
	if otherChannels >= 0 {
		return Result{}, fault.Inputf("recording %d has another number of channels than the first", otherChannels+1)
	}
	return o.complete().estimateAll(ctx, len(recordings), func(i int) batch.Matrices { return recordings[i] })
}

// parts is the number of rows that a channel has once it is laid out.
func (o Options) parts() int {
	if o.Complex {
		return 2
	}
	return 1
}

// laidOut returns an epoch with a column for each sample, and a row for each part of each channel.
func (o Options) laidOut(epoch batch.Matrices) batch.Matrices {
	switch {
	case o.Transposed:
		return epoch.T().Clone()
	case o.Complex:
		parts := batch.Of(epoch.Data, epoch.Rows, epoch.Cols/2, 2).T().Clone()
		return batch.Of(parts.Data, 1, 2*epoch.Rows, epoch.Cols/2)
	}
	return epoch
}

// epochChunk is the number of epochs that a thread takes at once.
const epochChunk = 16

func (o Options) estimateAll(ctx context.Context, n int, given func(i int) batch.Matrices) (Result, error) {
	first := given(0)
	if o.Complex && (first.Cols%2 != 0 || o.Responses.Rows+o.Filters.Rows > 0) {
		return Result{}, fault.Inputf("complex epochs need two columns for each sample, " +
			"and take no responses or filters")
	}
	first = o.laidOut(first)
	held := memory.Table(n, len(first.Data))
	if err := cmp.Or(o.check(first), memory.Check(ctx, held+o.memory(n, first), held)); err != nil {
		return Result{}, err
	}

	d := o.Responses.Rows + cmp.Or(o.Filters.Rows, first.Rows)
	r := Result{Matrices: batch.New(n, d, d), Amounts: make([]float64, n)}
	found := make([]epochFacts, n)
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
		return Result{}, err
	}

	singular, err := o.checkRank(ctx, r.Matrices, first.Cols)
	if err != nil {
		return Result{}, err
	}
	r.Notes = slices.Concat(o.layoutNotes(first), singular, o.shrinkageNotes(ctx, first, r, found), repeatNotes(found))
	return r, nil
}

// memory estimates the work on n such epochs: the results, and each thread's copies of one epoch.
func (o Options) memory(n int, epoch batch.Matrices) float64 {
	d := epoch.Rows + o.Responses.Rows
	copies := 1 + min(1, o.Responses.Rows)
	if o.Transposed || o.Complex {
		copies += 2
	}
	scratch := memory.Table(copies*d+1, epoch.Cols)
	if o.Method == Tyler {
		scratch += memory.Table(4*d+4, epoch.Cols)
	}
	return float64(work.Threads(1+n/epochChunk))*scratch + memory.Matrices(n+3, d)
}

// checkRank refuses singular covariances, or warns of them. A null space that all share is no fault.
func (o Options) checkRank(ctx context.Context, covariances batch.Matrices, samples int) ([]fault.Note, error) {
	_, _, err := spd.Reduce(ctx, covariances)
	if err == nil {
		return nil, nil
	}
	if ctx.Err() != nil || !o.Method.mayBeSingular() {
		return nil, o.whySingular(err, covariances.Rows, samples)
	}
	const text = "some covariances are singular, and only the Bures-Wasserstein and Euclidean metrics take those"
	return []fault.Note{fault.Notef(fault.Warning, text).Try("shrink them", "shrinkage", "0.1")}, nil
}

// whySingular blames the epochs' length, in place of one matrix, if they are too short for any to have full rank.
func (o Options) whySingular(err error, rows, samples int) error {
	_, ofMatrix := errors.AsType[*fault.MatrixError](err)
	switch {
	case !ofMatrix || rows < samples || o.Shrinkage > 0 || o.Method.findsItsShrinkage():
		return err
	case o.Filters.Rows > 0:
		return fault.Inputf("the filtered epochs and responses have %d rows but %d samples, so every covariance "+
			"is singular; take fewer filters, or %w", rows, samples, ShrinkByOAS)
	}
	return fault.Inputf("an epoch has %d rows but %d samples, so every covariance is singular; %w",
		rows/o.parts(), samples, ShrinkByOAS)
}

// complete fills in the method.
func (o Options) complete() Options {
	o.Method = cmp.Or(aliases[o.Method], o.Method)
	if o.Shrinkage != 0 && (o.Method == "" || o.Method == Sample) {
		o.Method = Fixed
	}
	o.Method = cmp.Or(o.Method, OAS)
	o.PerChannel = o.PerChannel || o.Method == Correlation
	return o
}

func (o Options) check(epochs batch.Matrices) error {
	switch {
	case !slices.Contains(methods, o.Method):
		return fault.Inputf("unknown method %q; choose from %v", o.Method, methods)
	case !(o.Shrinkage >= 0 && o.Shrinkage <= 1):
		return fault.Inputf("shrinkage must be from 0 to 1, not %g", o.Shrinkage)
	case o.Shrinkage != 0 && o.Method.findsItsShrinkage():
		return fault.Inputf("a shrinkage goes with the method %s, not %s, which finds its own; leave one of them out",
			Fixed, o.Method)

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
