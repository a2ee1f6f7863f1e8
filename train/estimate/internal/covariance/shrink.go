package covariance

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

// epochFacts are what an estimate found in its epoch.
type epochFacts struct {
	amount  float64
	repeats int // of samples, left out
	flat    int // the first constant channel, from 1, or 0
}

// estimateOne sets c to the covariance of an epoch that has been laid out.
func (o Options) estimateOne(ctx context.Context, c, epoch batch.Matrices) (found epochFacts, err error) {
	if err := o.check(epoch); err != nil {
		return found, err
	}
	s := work.Borrow()
	defer s.Release()
	d, n := c.Rows, epoch.Cols
	if o.Responses.Rows+o.Filters.Rows > 0 {
		epoch = o.stacked(batch.Of(s.Floats(d*n), 1, d, n), epoch)
	}

	if found, err = o.shrunk(c, batch.Of(s.Floats(d*n), 1, d, n), epoch); err != nil {
		return found, err
	}
	if o.Method == Tyler {
		if found.repeats, err = o.tyler(ctx, c, epoch); err != nil {
			return found, err
		}
	}

	// The complex covariance is twice the mean of each block's parts, and RealGradient is half of that mean's form.
	if o.Complex {
		floats.ScaleTo(c.Data, 4, spd.HermitianOf(c).RealGradient().Data)
	}
	switch o.Method {
	case Unbiased:
		floats.Scale(float64(n)/float64(n-1), c.Data)
	case Correlation:
		_, err = spd.Standardize(c)
	}
	return found, err
}

// stacked sets dst to the responses above the epoch, which is filtered if there are filters.
func (o Options) stacked(dst, epoch batch.Matrices) batch.Matrices {
	copy(dst.Data, o.Responses.Data)
	below := dense.Range(dst, o.Responses.Rows, dst.Rows)
	if o.Filters.Rows > 0 {
		batch.Mul(below, o.Filters, epoch)
	} else {
		copy(below.Data, epoch.Data)
	}
	return dst
}

// shrunk sets c to D·((1−s)·C + s·I)·D. D has the scales of the channels, and C is the covariance of the epoch divided
// by those, whose mean variance of 1 keeps fourth powers in range. x is scratch of the epoch's shape.
func (o Options) shrunk(c, x, epoch batch.Matrices) (found epochFacts, err error) {
	if err := checkFinite(epoch, o.parts()); err != nil {
		return found, err
	}
	deviations := o.centre(x, epoch)
	if flat := slices.Index(deviations[o.Responses.Rows:], 0); flat >= 0 {
		found.flat = flat/o.parts() + 1
	}
	scales, err := o.scales(deviations)
	if err != nil {
		return found, err
	}

	d, n := x.Rows, float64(x.Cols)
	for j, scale := range scales {
		floats.Scale(1/scale, dense.Row(x, j))
	}
	batch.MulSym(c, x, x.T())
	floats.Scale(1/n, c.Data)

	switch squares := floats.Dot(c.Data, c.Data); o.Method {
	case OAS:
		found.amount = oasAmount(squares, float64(d), n)
	case LedoitWolf:
		found.amount = LedoitWolfAmount(squares, fourthPowers(x), float64(d), n)
	default:
		found.amount = o.Shrinkage
	}

	for j, a := range scales {
		for k, b := range scales {
			c.Data[j*d+k] *= (1 - found.amount) * (a * b)
		}
		c.Data[j*d+j] += found.amount * a * a
	}
	return found, nil
}

// checkFinite is told the number of rows that a channel has.
func checkFinite(epoch batch.Matrices, parts int) error {
	k := num.FirstNotFinite(epoch.Data)
	if k < 0 {
		return nil
	}
	return fmt.Errorf("channel %d has %v at sample %d; remove or repair the epoch",
		k/epoch.Cols/parts+1, epoch.Data[k], k%epoch.Cols+1)
}

// centre sets x to the epoch less each row's mean, and returns the rows' standard deviations.
func (o Options) centre(x, epoch batch.Matrices) []float64 {
	n, deviations := float64(x.Cols), make([]float64, x.Rows)
	copy(x.Data, epoch.Data)
	for j := range deviations {
		row := dense.Row(x, j)
		floats.AddConst(-row[0], row) // exact for a constant channel or a large offset
		floats.AddConst(-floats.Sum(row)/n, row)

		length := math.Sqrt(floats.Dot(row, row))
		if !(length > 1e-140 && length < 1e140) { // the squares may be out of range, which the slower way allows for
			length = floats.Norm(row, 2)
		}
		deviations[j] = length / math.Sqrt(n)
	}

	if o.Complex { // a channel's two parts have one scale
		for parts := range slices.Chunk(deviations, 2) {
			both := math.Hypot(parts[0], parts[1]) / math.Sqrt2
			parts[0], parts[1] = both, both
		}
	}
	return deviations
}

// scales returns each channel's own deviation if they are shrunk apart, and else the root mean square of all.
func (o Options) scales(deviations []float64) ([]float64, error) {
	level := floats.Norm(deviations, 2) / math.Sqrt(float64(len(deviations)))
	switch flat := slices.Index(deviations, 0); {
	case level == 0:
		return nil, errors.New("every channel is constant; remove the epoch")
	case !(level > 1e-150 && level < 1e150):
		return nil, fmt.Errorf("values of about %.0e have a covariance out of float64's range; rescale them", level)
	case o.Method == Correlation && flat >= 0:
		return nil, fmt.Errorf("channel %d is constant, so it has no correlations; remove it", flat/o.parts()+1)
	case o.PerChannel && flat >= 0:
		return nil, fmt.Errorf("channel %d is constant; remove it, or do not shrink per channel", flat/o.parts()+1)
	case o.PerChannel:
		return deviations, nil
	}
	return slices.Repeat([]float64{level}, len(deviations)), nil
}

// fourthPowers is Σ|x|⁴ over the samples.
func fourthPowers(epoch batch.Matrices) float64 {
	energy := make([]float64, epoch.Cols)
	for j := range epoch.Rows {
		for k, v := range dense.Row(epoch, j) {
			energy[k] += v * v
		}
	}
	return floats.Dot(energy, energy)
}

// The rules below are for a covariance C of trace d, from n samples x, and are given |C|². Each estimates the squared
// error of C, and shrinks by its share of |C − I|².

// oasAmount has the error (|C|² + d²)/(n + 1) (Chen, Wiesel, Eldar and Hero, 2010, as scikit-learn has it).
func oasAmount(squares, d, n float64) float64 { return errorShare((squares+d*d)/(n+1), squares, d) }

// LedoitWolfAmount has the error (Σ|x|⁴/n − |C|²)/n (Ledoit and Wolf, 2004).
func LedoitWolfAmount(squares, fourths, d, n float64) float64 {
	return errorShare((fourths/n-squares)/n, squares, d)
}

func errorShare(noise, squares, d float64) float64 {
	if d == 1 || noise <= 0 {
		return 0
	}
	return noise / max(noise, squares-d)
}
