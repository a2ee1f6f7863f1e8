package covariance

import (
	"cmp"
	"context"
	"math"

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

// DefaultFilters is the number for each class.
const DefaultFilters = 2

// Xdawn is estimate.Xdawn (Rivet, Souloumiac, Attina and Gibert, 2009).
type Xdawn struct {
	Filters  int
	Classes  []string
	Method   Method
	Baseline mat.Matrix
}

// Filters is estimate.XdawnFilters.
type Filters struct {
	Filters   batch.Matrices
	Responses batch.Matrices
	Patterns  batch.Matrices
}

// XdawnMemory estimates the work of a fit, which lays the epochs end to end and centres them.
func XdawnMemory(epochs batch.Matrices) float64 { return 2 * memory.Table(len(epochs.Data), 1) }

// Fit learns from the listed epochs. It takes, for each class, the leading eigenvectors v of W·R·W', where R is the
// covariance of its mean response and W whitens the signal. The filter is v'W.
func (o Xdawn) Fit(ctx context.Context, epochs batch.Matrices, index []int, classes dataset.Labels) (Filters, error) {
	if o.Filters < 0 {
		return Filters{}, fault.Inputf("the number of filters is %d; it must be 1 or more", o.Filters)
	}
	wanted, err := o.wanted(classes)
	if err != nil {
		return Filters{}, err
	}

	signal := newXdawnSignal(epochs, index, classes)
	covariance, err := o.baseline(ctx, signal.all)
	if err != nil {
		return Filters{}, err
	}
	w, err := signal.whitening(covariance)
	if err != nil {
		return Filters{}, err
	}

	var filters, responses, patterns []float64
	for _, k := range wanted {
		vectors, err := o.directions(ctx, signal.mean(k), w.forward)
		if err != nil {
			return Filters{}, fault.Inputf("the mean response of %.40q: %w", classes.Names[k], err)
		}
		for i := range min(cmp.Or(o.Filters, DefaultFilters), vectors.Rows) {
			v := dense.Range(vectors, vectors.Rows-1-i, vectors.Rows-i)
			filter, pattern := dense.Product(v, w.forward, batch.Mul), dense.Product(v, w.back, batch.Mul)

			// The filter gets the length 1, and the sign that makes its largest entry positive.
			length := math.Copysign(floats.Norm(filter.Data, 2), floats.Max(filter.Data)+floats.Min(filter.Data))
			floats.Scale(1/length, filter.Data)
			floats.Scale(length, pattern.Data)

			filters, patterns = append(filters, filter.Data...), append(patterns, pattern.Data...)
			responses = append(responses, dense.Product(filter, signal.mean(k), batch.Mul).Data...)
		}
	}

	n := len(filters) / epochs.Rows
	return Filters{
		Filters:   batch.Of(filters, 1, n, epochs.Rows),
		Responses: batch.Of(responses, 1, n, epochs.Cols),
		Patterns:  batch.Of(patterns, 1, n, epochs.Rows),
	}, nil
}

// wanted lists the classes that get filters.
func (o Xdawn) wanted(classes dataset.Labels) ([]int, error) {
	if o.Classes == nil {
		return pick.UpTo(len(classes.Names)), nil
	}
	if len(o.Classes) == 0 {
		return nil, fault.Inputf("no classes are named for the filters")
	}

	var wanted []int
	for _, name := range o.Classes {
		found, err := dataset.NewLabels([]string{name}).In(classes.Names)
		if err != nil {
			return nil, fault.Inputf("no epoch has the class %.40q", name)
		}
		wanted = append(wanted, found.Class[0])
	}
	return wanted, nil
}

// directions returns the eigenvectors of W·R·W' as rows, the strongest last.
func (o Xdawn) directions(ctx context.Context, mean, whiten batch.Matrices) (batch.Matrices, error) {
	response, err := o.covariance(ctx, mean)
	if err != nil {
		return response, err
	}

	vectors := batch.New(1, whiten.Rows, whiten.Rows)
	if (Options{Method: cmp.Or(o.Method, Sample)}).complete().Method == Sample {
		vectors = rowCovariance(dense.Product(whiten, mean, batch.Mul)) // R itself rounds a weak direction away
	} else {
		batch.Congruence(vectors, response, whiten.T())
	}
	return vectors, batch.SymEig(make([]float64, whiten.Rows), vectors, vectors)
}

func (o Xdawn) covariance(ctx context.Context, epoch batch.Matrices) (batch.Matrices, error) {
	c := batch.New(1, epoch.Rows, epoch.Rows)
	_, err := Options{Method: cmp.Or(o.Method, Sample)}.complete().estimateOne(ctx, c, epoch)
	return c, err
}

// baseline is the covariance beside which a response is strong: the one given, or else that of the whole signal.
func (o Xdawn) baseline(ctx context.Context, signal batch.Matrices) (batch.Matrices, error) {
	if o.Baseline == nil {
		return o.covariance(ctx, signal)
	}
	if rows, _ := o.Baseline.Dims(); rows != signal.Rows {
		return batch.Matrices{}, fault.Inputf("the baseline covariance has %d rows for %d channels", rows, signal.Rows)
	}
	return spd.Stack(o.Baseline)
}
