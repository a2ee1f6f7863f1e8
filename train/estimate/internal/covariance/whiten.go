package covariance

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

// These variances are those of a direction among channels that are scaled to a variance of 1.
const (
	// weakVariance is that below which a direction may be only the rounding of dependent channels. A filter on such
	// noise would be huge, and fail on any data that were rounded otherwise.
	weakVariance = 1e-10
	// leastVariance is that below which our own arithmetic could pass for a response.
	leastVariance = 1e-22
	// clearResponse is how many times more than averaged noise a class's mean must vary, for a weak direction to be
	// kept.
	clearResponse = 4
)

// An xdawnSignal is some epochs end to end, with the mean of each class.
type xdawnSignal struct {
	all   batch.Matrices
	means batch.Matrices // one above the other
	sizes []int          // of the classes
}

func newXdawnSignal(epochs batch.Matrices, index []int, classes dataset.Labels) xdawnSignal {
	n := epochs.Cols
	s := xdawnSignal{all: batch.New(1, epochs.Rows, len(index)*n), means: MeanResponses(epochs, index, classes)}
	for to, from := range index {
		for j := range epochs.Rows {
			copy(dense.Row(s.all, j)[to*n:][:n], epochs.At(from)[j*n:])
		}
	}
	for _, members := range pick.Members(classes.Class, len(classes.Names)) {
		s.sizes = append(s.sizes, len(members))
	}
	return s
}

func (s xdawnSignal) mean(class int) batch.Matrices {
	return dense.Range(s.means, class*s.all.Rows, (class+1)*s.all.Rows)
}

// A whitening has a row for each direction that it keeps. For the covariance C, forward is a W with WCW' = I, and
// back is WC.
type whitening struct{ forward, back batch.Matrices }

// whitening keeps the directions in which the channels clearly vary, and those weak ones that hold a response.
func (s xdawnSignal) whitening(covariance batch.Matrices) (whitening, error) {
	d := covariance.Rows
	vectors, variances := covariance.Clone(), make([]float64, d)
	deviations, err := spd.Standardize(vectors)
	if err != nil {
		return whitening{}, err
	}
	scales := make([]float64, d)
	for j, deviation := range deviations {
		if deviation == 0 {
			vectors.Data[j*d+j] = 0
		} else {
			scales[j] = 1 / deviation
		}
	}
	if batch.SymEig(variances, vectors, vectors) != nil || variances[d-1] == 0 {
		return whitening{}, fault.Inputf("the signal's covariance is zero or not finite")
	}

	weak, _ := slices.BinarySearch(variances, weakVariance)
	if weak > 0 {
		if err := s.measure(dense.Range(vectors, 0, weak), variances[:weak], scales); err != nil {
			return whitening{}, err
		}
	}

	var forward, back []float64
	for i, variance := range variances {
		along := floats.MulTo(make([]float64, d), dense.Row(vectors, i), scales)
		if i < weak && !s.responds(along, variance) {
			continue
		}
		floats.Scale(1/math.Sqrt(variance), along)
		pattern := floats.MulTo(make([]float64, d), dense.Row(vectors, i), deviations)
		floats.Scale(math.Sqrt(variance), pattern)
		forward, back = append(forward, along...), append(back, pattern...)
	}
	return whitening{batch.Of(forward, 1, len(forward)/d, d), batch.Of(back, 1, len(back)/d, d)}, nil
}

// measure takes the variances of some directions anew from the samples, which have twice the digits of their covariance
// for them. It turns the directions among themselves, so that they are uncorrelated.
func (s xdawnSignal) measure(directions batch.Matrices, variances, scales []float64) error {
	filters := directions.Clone()
	dense.ScaleColumns(filters, scales)
	turn := rowCovariance(dense.Product(filters, s.all, batch.Mul))
	if err := batch.SymEig(variances, turn, turn); err != nil {
		return err
	}
	copy(directions.Data, dense.Product(turn, directions, batch.Mul).Data)
	return nil
}

// responds reports whether a class's mean varies along a filter by clearly more than the mean of noise would.
func (s xdawnSignal) responds(filter []float64, variance float64) bool {
	for k, size := range s.sizes {
		response := dense.Product(batch.Of(filter, 1, 1, len(filter)), s.mean(k), batch.Mul)
		if variance > leastVariance && stat.PopVariance(response.Data, nil) > clearResponse*variance/float64(size) {
			return true
		}
	}
	return false
}

// rowCovariance is the covariance of the rows of x, which it centres in place.
func rowCovariance(x batch.Matrices) batch.Matrices {
	for j := range x.Rows {
		floats.AddConst(-stat.Mean(dense.Row(x, j), nil), dense.Row(x, j))
	}
	c := dense.Product(x, x.T(), batch.MulSym)
	floats.Scale(1/float64(x.Cols), c.Data)
	return c
}
