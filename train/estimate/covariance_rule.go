package estimate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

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

func (o CovarianceOptions) estimateOne(ctx context.Context, c, epoch batch.Matrices) (found epochFacts, err error) {
	if err := o.check(epoch); err != nil {
		return found, err
	}
	s, d, n := work.Borrow(), c.Rows, epoch.Cols
	defer s.Release()
	if o.Responses.Rows+o.Filters.Rows > 0 {
		stacked := batch.Of(s.Floats(d*n), 1, d, n)
		if copy(stacked.Data[copy(stacked.Data, o.Responses.Data):], epoch.Data); o.Filters.Rows > 0 {
			batch.Mul(dense.Range(stacked, o.Responses.Rows, d), o.Filters, epoch)
		}
		epoch = stacked
	}
	if found, err = o.estimate(c, batch.Of(s.Floats(d*n), 1, d, n), epoch.Data); err == nil && o.Method == CovarianceTyler {
		found.repeats, err = o.tyler(ctx, c, epoch)
	}
	if err != nil {
		return found, err
	}
	if o.Complex {
		floats.ScaleTo(c.Data, 4, spd.HermitianOf(c).RealGradient().Data) // which is half of the real form of the parts' mean
	}
	switch o.Method {
	case CovarianceUnbiased:
		floats.Scale(float64(n)/float64(n-1), c.Data)
	case CovarianceCorrelation:
		_, err = spd.Standardize(c)
	}
	return found, err
}

// estimate works on the epoch scaled to a mean variance of 1, so that fourth powers stay in range.
func (o CovarianceOptions) estimate(c, x batch.Matrices, epoch []float64) (found epochFacts, err error) {
	d, n := x.Rows, x.Cols
	deviation, err := centre(x, epoch, o.parts())
	if err != nil {
		return found, err
	}
	for j := 0; o.Complex && j < d; j += 2 { // a channel's two parts have one scale
		deviation[j] = math.Hypot(deviation[j], deviation[j+1]) / math.Sqrt2
		deviation[j+1] = deviation[j]
	}
	level := floats.Norm(deviation, 2) / math.Sqrt(float64(d))
	if flat := slices.Index(deviation[o.Responses.Rows:], 0); flat >= 0 {
		found.flat = flat/o.parts() + 1
	}
	switch flat := slices.Index(deviation, 0); {
	case level == 0:
		return found, errors.New("every channel is constant; remove the epoch")
	case !(level > 1e-150 && level < 1e150):
		return found, fmt.Errorf("values of about %.0e have a covariance out of float64's range; rescale them", level)
	case o.Method == CovarianceCorrelation && flat >= 0:
		return found, fmt.Errorf("channel %d is constant, so it has no correlations; remove it", flat/o.parts()+1)
	case o.PerChannel && flat >= 0:
		return found, fmt.Errorf("channel %d is constant; remove it, or do not shrink per channel", flat/o.parts()+1)
	}
	energy := make([]float64, n) // of each sample
	for j := range d {
		if !o.PerChannel {
			deviation[j] = level
		}
		channel := x.Data[j*n : (j+1)*n]
		floats.Scale(1/deviation[j], channel)
		if o.Method == CovarianceLedoitWolf {
			for k, v := range channel {
				energy[k] += v * v
			}
		}
	}
	batch.MulSym(c, x, x.T())
	floats.Scale(1/float64(n), c.Data)
	amount := o.amount(floats.Dot(c.Data, c.Data), floats.Dot(energy, energy), float64(d), float64(n))
	for j, a := range deviation {
		for k, b := range deviation {
			c.Data[j*d+k] *= (1 - amount) * (a * b)
		}
		c.Data[j*d+j] += amount * a * a
	}
	found.amount = amount
	return found, nil
}

// centre sets x to the epoch less each row's mean, and returns the rows' standard deviations. A channel has so many parts, each a row.
func centre(x batch.Matrices, epoch []float64, parts int) ([]float64, error) {
	n, deviation := x.Cols, make([]float64, x.Rows)
	for k, v := range epoch {
		if v-v != 0 {
			return nil, fmt.Errorf("channel %d has %v at sample %d; remove or repair the epoch", k/n/parts+1, v, k%n+1)
		}
	}
	copy(x.Data, epoch)
	for j := range deviation {
		channel := x.Data[j*n : (j+1)*n]
		floats.AddConst(-channel[0], channel) // exact for a constant channel or a large offset
		floats.AddConst(-floats.Sum(channel)/float64(n), channel)
		if deviation[j] = math.Sqrt(floats.Dot(channel, channel)); !(deviation[j] > 1e-140 && deviation[j] < 1e140) {
			deviation[j] = floats.Norm(channel, 2)
		}
		deviation[j] /= math.Sqrt(float64(n))
	}
	return deviation, nil
}

// amount takes |C|² and Σ|x|⁴ for a covariance C of trace d from n samples x.
func (o CovarianceOptions) amount(squares, fourths, d, n float64) float64 {
	var noise float64
	switch o.Method {
	case CovarianceOAS:
		noise = (squares + d*d) / (n + 1)
	case CovarianceLedoitWolf:
		noise = (fourths/n - squares) / n
	default:
		return o.Shrinkage
	}
	if d == 1 || noise <= 0 {
		return 0
	}
	return noise / max(noise, squares-d) // squares-d is |C - I|²
}
