package estimate_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate"
)

// averageReferenced takes the mean of the channels out of each matrix.
func averageReferenced(x batch.Matrices) batch.Matrices {
	h, out := batch.Identity(1, x.Rows), x.Clone()
	floats.AddConst(-1/float64(x.Rows), h.Data)
	batch.Congruence(out, x, h)
	return out
}

func TestThePartOfAMatrixInTheNullSpaceCountsOrIsWarnedOf(t *testing.T) {
	x, labels, _ := gestures()
	x = averageReferenced(x)
	shifted := x.Slice(0, 3).Clone()
	floats.AddConst(100, shifted.At(1))

	for _, metric := range allMetrics {
		c := reloaded(t, must(estimate.NearestMean{Metric: metric}.Fit(t.Context(), x, labels)))
		assert.Empty(t, must(c.Apply(t.Context(), estimate.Input{Matrices: x, Transform: true})).Advice, metric)

		out := must(c.Apply(t.Context(), estimate.Input{Matrices: shifted, Transform: true}))
		if metric.AllowsSingular() {
			want := must(spd.Distance(metric, shifted.Sym(1), c.Means().Sym(2)))
			assert.InEpsilon(t, want, out.Features.At(1, 2), 1e-9, metric)
			assert.Empty(t, out.Advice, metric)
		} else if assert.Len(t, out.Advice, 1, metric) {
			assert.ErrorContains(t, out.Advice[0], "matrix 2 has variance in the null space")
		}
	}
}

// Each half of the channels has its own average reference, and one half is 1e8 times weaker. The last channel is dead.
func TestALeakIsSeenInAnyUnits(t *testing.T) {
	emg, _, _ := gestures()
	half := averageReferenced(emg)
	x := batch.New(72, 17, 17)
	for i := range x.N {
		for k := range 64 {
			x.At(i)[k/8*17+k%8] = half.At(i)[k]
			x.At(i)[(8+k/8)*17+8+k%8] = 1e-16 * half.At(72 + i)[k]
		}
	}
	space := must(estimate.TangentSpace{}.Fit(t.Context(), x))
	require.Equal(t, 3, space.Removed())
	assert.Empty(t, must(space.Apply(t.Context(), estimate.Input{Matrices: x})).Advice)

	for channel, variance := range map[int]float64{0: 100, 9: 1e-14, 16: 1e-14} {
		leaky := x.Slice(0, 1).Clone()
		leaky.Data[channel*18] += variance
		assert.Len(t, must(space.Apply(t.Context(), estimate.Input{Matrices: leaky})).Advice, 1, channel)
	}
}

// weaklyEvoked has mixed noise on eight channels, whose mean is a source of that amplitude. Class 1 adds a wave to it.
func weaklyEvoked(amplitude float64) (batch.Matrices, []string) {
	const n, d, samples = 120, 8, 40
	x, labels, random := batch.New(n, d, samples), make([]string, n), rand.New(rand.NewPCG(1, 1))
	for i := range n {
		labels[i] = strconv.Itoa(i % 2)
		for k := range samples {
			var column [d]float64
			for j := range column {
				column[j] = random.NormFloat64()
			}
			source := amplitude * (random.NormFloat64() + float64(i%2)*math.Sin(float64(k)/4))
			for j, v := range column {
				x.At(i)[j*samples+k] = v - floats.Sum(column[:])/d + source
			}
		}
	}
	return x, labels
}

func TestXdawnKeepsAWeakDirectionThatHoldsTheResponse(t *testing.T) {
	for _, amplitude := range []float64{1e-3, 3e-6, 1e-7, 1e-9} {
		x, labels := weaklyEvoked(amplitude)
		o := estimate.Classification{Method: estimate.ClassLDA, Epochs: estimate.EpochsXdawn, Filters: 1}
		c := must(o.Fit(t.Context(), x.Slice(0, 80), labels[:80]))
		assert.Greater(t, agreeing(labels[80:], must(c.Predict(t.Context(), x.Slice(80, 120)))), 36, amplitude)

		f := must(estimate.Xdawn{Filters: 1, Classes: []string{"1"}}.Fit(t.Context(), x, labels))
		assert.InDelta(t, 1, floats.Dot(f.Filters.Data, f.Patterns.Data), 1e-5, amplitude)
	}
}

func TestXdawnLeavesOutADirectionThatIsOnlyRounding(t *testing.T) {
	x, labels := weaklyEvoked(0)
	for k, v := range x.Data {
		x.Data[k] = 1e-6 * float64(float32(v))
	}
	assert.Equal(t, 2*7, must(estimate.Xdawn{Filters: 8}.Fit(t.Context(), x, labels)).Filters.Rows)
}

// bands has two seconds of four strongly correlated channels, in three bands of that width in Hz.
func bands(width float64) batch.Matrices {
	const channels, samples, rate, tones = 4, 512, 256, 100
	x, random := batch.New(2, 3*channels, samples), rand.New(rand.NewPCG(1, 1))
	for row := range x.N * x.Rows {
		signal, centre := x.Data[row*samples:][:samples], 13+4*float64(row/channels%3)
		for range tones {
			frequency, phase := centre+width*(random.Float64()-0.5), 2*math.Pi*random.Float64()
			for k := range signal {
				signal[k] += math.Sin(2*math.Pi*frequency*float64(k)/rate + phase)
			}
		}
		if row%channels > 0 {
			floats.AddScaled(signal, 50, x.Data[(row-row%channels)*samples:][:samples])
			floats.Scale(1.0/50, signal)
		}
	}
	return x
}

func TestTheSampleCovarianceIsNotAdvisedForNarrowBands(t *testing.T) {
	for width, advised := range map[float64]int{1: 0, 25: 2} {
		o := estimate.Classification{Method: estimate.ClassNearestMean, Epochs: estimate.EpochsPlain}
		notes := slices.Concat(
			must(estimate.CovarianceOptions{}.Estimate(t.Context(), bands(width))).Notes,
			must(o.Fit(t.Context(), bands(width), []string{"a", "b"})).Advice())
		sample := slices.DeleteFunc(notes, func(n fault.Note) bool { return n.Remedy.Value != "sample" })
		assert.Len(t, sample, advised, width)
	}
}
