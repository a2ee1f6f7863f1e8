package estimate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/ops/work"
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
	// CovarianceTyler does not shrink either, and is not C but Tyler's robust estimate, in which every sample counts by
	// its direction alone, from a centre that is found with it. Its size makes it the covariance of Gaussian samples.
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
	o = o.complete()
	d := o.Responses.Rows + epochs.Rows
	if err := cmp.Or(o.check(epochs), spd.CheckMemory(ctx, o.Memory(epochs.N, epochs.Rows, epochs.Cols), 8*float64(len(epochs.Data)))); err != nil {
		return CovarianceResult{}, err
	}
	r, repeats := CovarianceResult{Matrices: batch.New(epochs.N, d, d), Amounts: make([]float64, epochs.N)}, make([]int, epochs.N)
	err := work.Each(ctx, (epochs.N+epochChunk-1)/epochChunk, func(c int) (err error) {
		scratch, stacked := batch.New(1, d, epochs.Cols), slices.Clone(o.Responses.Data)
		for i := c * epochChunk; i < min((c+1)*epochChunk, epochs.N); i++ {
			epoch := epochs.At(i)
			if o.Responses.Rows > 0 {
				stacked = append(stacked[:len(o.Responses.Data)], epoch...)
				epoch = stacked
			}
			r.Amounts[i], err = o.estimate(r.Matrices.Slice(i, i+1), scratch, epoch)
			if err == nil && o.Method == CovarianceTyler {
				repeats[i], err = tyler(ctx, r.Matrices.Slice(i, i+1), batch.Of(epoch, 1, d, epochs.Cols))
			}
			if err != nil {
				return spd.Inputf("epoch %d: %w", i+1, err)
			}
		}
		return nil
	})
	if err == nil {
		_, _, err = spd.Reduce(ctx, r.Matrices) // a null space that all share is no fault
	}
	if err != nil {
		return CovarianceResult{}, err
	}
	r.Notes = slices.Concat(layoutNotes(epochs), o.shrinkageNotes(epochs, r), repeatNotes(repeats))
	return r, nil
}

// epochChunk is the number of epochs that share one thread's scratch.
const epochChunk = 16

// complete fills in the method.
func (o CovarianceOptions) complete() CovarianceOptions {
	o.Method = cmp.Or(covarianceAliases[o.Method], o.Method)
	if o.Shrinkage != 0 && (o.Method == "" || o.Method == CovarianceSample) {
		o.Method = CovarianceFixed
	}
	o.Method = cmp.Or(o.Method, CovarianceOAS)
	return o
}

func (o CovarianceOptions) check(epochs batch.Matrices) error {
	switch methods := []CovarianceMethod{CovarianceOAS, CovarianceLedoitWolf, CovarianceFixed, CovarianceSample, CovarianceTyler}; {
	case !slices.Contains(methods, o.Method):
		return spd.Inputf("unknown method %q; choose from %v", o.Method, methods)
	case !(o.Shrinkage >= 0 && o.Shrinkage <= 1):
		return spd.Inputf("shrinkage must be from 0 to 1, not %g", o.Shrinkage)
	case o.Shrinkage != 0 && o.Method != CovarianceFixed:
		return spd.Inputf("a shrinkage goes with the method %s, not %s; leave one of them out", CovarianceFixed, o.Method)
	case epochs.N < 1 || epochs.Rows < 1 || epochs.Cols < 2 || len(epochs.Data) != epochs.N*epochs.Rows*epochs.Cols:
		return spd.Inputf("there are %d epochs of %d channels and %d samples; a covariance needs two samples or more", epochs.N, epochs.Rows, epochs.Cols)
	case len(o.Responses.Data) != o.Responses.Rows*epochs.Cols:
		return spd.Inputf("the epochs have %d samples, but the mean responses have %d", epochs.Cols, o.Responses.Cols)
	case epochs.Rows > spd.MaxDim:
		return spd.Inputf("an epoch has %d channels, and the limit is %d; %w", epochs.Rows, spd.MaxDim, turnEpochs)
	case o.Responses.Rows+epochs.Rows > spd.MaxDim:
		return spd.Inputf("with the classes' mean responses an epoch has %d rows, and the limit is %d; check that the labels are classes", o.Responses.Rows+epochs.Rows, spd.MaxDim)
	}
	return nil
}

// estimate works on the epoch scaled to a mean variance of 1, so that fourth powers stay in range.
func (o CovarianceOptions) estimate(c, x batch.Matrices, epoch []float64) (amount float64, err error) {
	d, n := x.Rows, x.Cols
	deviation, err := centre(x, epoch)
	if err != nil {
		return 0, err
	}
	level := floats.Norm(deviation, 2) / math.Sqrt(float64(d))
	switch flat := slices.Index(deviation, 0); {
	case level == 0:
		return 0, errors.New("every channel is constant; remove the epoch")
	case !(level > 1e-150 && level < 1e150):
		return 0, fmt.Errorf("values of about %.0e have a covariance out of float64's range; rescale them", level)
	case o.PerChannel && flat >= 0:
		return 0, fmt.Errorf("channel %d is constant; remove it, or do not shrink per channel", flat+1)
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
	amount = o.amount(floats.Dot(c.Data, c.Data), floats.Dot(energy, energy), float64(d), float64(n))
	for j, a := range deviation {
		for k, b := range deviation {
			c.Data[j*d+k] *= (1 - amount) * (a * b)
		}
		c.Data[j*d+j] += amount * a * a
	}
	return amount, nil
}

// centre sets x to the epoch less each channel's mean, and returns the channels' standard deviations.
func centre(x batch.Matrices, epoch []float64) ([]float64, error) {
	n, deviation := x.Cols, make([]float64, x.Rows)
	for k, v := range epoch {
		if v-v != 0 {
			return nil, fmt.Errorf("channel %d has %v at sample %d; remove or repair the epoch", k/n+1, v, k%n+1)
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
