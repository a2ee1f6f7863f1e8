package estimate

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

// Xdawn finds, for each class, the combinations of the channels in which its mean response is strongest beside the whole
// signal (Rivet, Souloumiac, Attina and Gibert, 2009). The channels may depend on each other.
type Xdawn struct {
	Filters  int              // for each class; by default 2, and at most as many as the channels are independent
	Classes  []string         // that get filters; by default all, in label order
	Method   CovarianceMethod // for the responses and the signal; by default CovarianceSample
	Baseline mat.Matrix       // if given, the signal's covariance
}

// XdawnFilters has three matrices, each with a row for each filter, class by class. The first two go into [CovarianceOptions].
type XdawnFilters struct {
	Filters   batch.Matrices // over the channels, of length 1
	Responses batch.Matrices // over time: the class's mean response, filtered
	Patterns  batch.Matrices // over the channels: how the filter's source shows in each
}

// Fit learns from a label for each epoch.
func (o Xdawn) Fit(ctx context.Context, epochs batch.Matrices, labels []string) (XdawnFilters, error) {
	classes, err := namesFor(epochs.N, labels, "labels")
	if err = cmp.Or(err, checkEpochs(epochs), memory.Check(ctx, 3*tableBytes(len(epochs.Data), 1), 0)); err != nil {
		return XdawnFilters{}, err
	}
	return o.fit(ctx, epochs, pick.UpTo(epochs.N), classes)
}

func (o Xdawn) fit(ctx context.Context, epochs batch.Matrices, index []int, classes dataset.Labels) (f XdawnFilters, err error) {
	if o.Filters < 0 {
		return f, fault.Inputf("the number of filters is %d; it must be 1 or more", o.Filters)
	}
	signal, err := o.signal(ctx, epochs, index)
	if err != nil {
		return f, err
	}
	whiten, err := whitener(signal)
	if err != nil {
		return f, err
	}
	d, r, means := epochs.Rows, whiten.Rows, meanResponses(epochs, index, classes)
	if o.Classes == nil {
		o.Classes = classes.Names
	}
	var filters, responses, patterns []float64
	for _, name := range o.Classes {
		k := slices.Index(classes.Names, name)
		if k < 0 {
			return f, fault.Inputf("no epoch has the class %.40q", name)
		}
		mean := dense.Range(means, k*d, (k+1)*d)
		response, err := o.covariance(ctx, mean)
		if err != nil {
			return f, fault.Inputf("the mean response of %.40q: %w", name, err)
		}
		vectors, strengths := batch.New(1, r, r), make([]float64, r)
		batch.Congruence(vectors, response, whiten.T())
		if err := batch.SymEig(strengths, vectors, vectors); err != nil {
			return f, err
		}
		for i := range min(cmp.Or(o.Filters, 2), r) {
			filter := dense.Product(dense.Range(vectors, r-1-i, r-i), whiten, batch.Mul)
			length := math.Copysign(floats.Norm(filter.Data, 2), floats.Max(filter.Data)+floats.Min(filter.Data)) // the largest entry is to be positive
			floats.Scale(1/length, filter.Data)
			pattern := dense.Product(filter, signal, batch.Mul).Data
			floats.Scale(length*length, pattern)
			filters, responses, patterns = append(filters, filter.Data...), append(responses, dense.Product(filter, mean, batch.Mul).Data...), append(patterns, pattern...)
		}
	}
	n := len(filters) / d
	if n == 0 {
		return f, fault.Inputf("no classes are named for the filters")
	}
	return XdawnFilters{batch.Of(filters, 1, n, d), batch.Of(responses, 1, n, epochs.Cols), batch.Of(patterns, 1, n, d)}, nil
}

func (o Xdawn) covariance(ctx context.Context, epoch batch.Matrices) (batch.Matrices, error) {
	c := batch.New(1, epoch.Rows, epoch.Rows)
	_, err := CovarianceOptions{Method: cmp.Or(o.Method, CovarianceSample)}.complete().estimateOne(ctx, c, epoch)
	return c, err
}

// signal is the covariance of the listed epochs, end to end.
func (o Xdawn) signal(ctx context.Context, epochs batch.Matrices, index []int) (batch.Matrices, error) {
	if o.Baseline != nil {
		if rows, _ := o.Baseline.Dims(); rows != epochs.Rows {
			return batch.Matrices{}, fault.Inputf("the baseline covariance has %d rows for %d channels", rows, epochs.Rows)
		}
		return spd.Stack(o.Baseline)
	}
	n := epochs.Cols
	all := batch.New(1, epochs.Rows, len(index)*n)
	for to, from := range index {
		for j := range epochs.Rows {
			copy(dense.Row(all, j)[to*n:][:n], epochs.At(from)[j*n:])
		}
	}
	return o.covariance(ctx, all)
}

// whitener returns the rows W with WCW' = I, one for each direction in which the channels vary by more than rounding.
func whitener(c batch.Matrices) (batch.Matrices, error) {
	vectors, values := c.Clone(), make([]float64, c.Rows)
	scales, err := spd.Standardize(vectors)
	if err != nil {
		return c, err
	}
	for j, deviation := range scales {
		if scales[j] = 1 / deviation; deviation == 0 {
			scales[j], vectors.Data[j*(c.Rows+1)] = 0, 0
		}
	}
	if err := batch.SymEig(values, vectors, vectors); err != nil || values[c.Rows-1] == 0 {
		return c, fault.Inputf("the signal's covariance is zero or not finite")
	}
	first, _ := slices.BinarySearch(values, 1e-10)
	for i := first; i < c.Rows; i++ {
		floats.Scale(1/math.Sqrt(values[i]), dense.Row(vectors, i))
	}
	dense.ScaleColumns(vectors, scales)
	return dense.Range(vectors, first, c.Rows), nil
}
