package estimate_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate"
)

func readEpochs() batch.Matrices {
	return batch.Of(must(dataset.Reader{}.Array(testdata("epochs.npy"))).Data, 24, 8, 50)
}

func epochOf(x batch.Matrices, i int) *mat.Dense { return mat.NewDense(x.Rows, x.Cols, x.At(i)) }

func covariances(t *testing.T, epochs batch.Matrices, o estimate.CovarianceOptions) (batch.Matrices, error) {
	c, _, err := estimate.Covariances(t.Context(), epochs, o)
	return c, err
}

func TestCovariancesMatchScikitLearn(t *testing.T) {
	epochs := readEpochs()
	short := batch.Of(mat.DenseCopyOf(epochOf(epochs, 23).Slice(0, 8, 0, 5)).RawMatrix().Data, 1, 8, 5)
	// From oas and ledoit_wolf of scikit-learn 1.9: the shrinkage, and entries (0, 0) and (2, 5).
	for _, c := range []struct {
		method estimate.CovarianceMethod
		epochs batch.Matrices
		want   []float64
	}{
		{"", epochs, []float64{0.22691863655477446, 6.104784488949834, -0.08788117991497793}},
		{estimate.CovarianceOAS, short, []float64{0.7205267066720633, 4.939665803074918, 0.028618402708579016}},
		{estimate.CovarianceLedoitWolf, epochs, []float64{0.2465370487851842, 6.04015606794383, -0.08565102757087864}},
		{estimate.CovarianceLedoitWolf, short, []float64{0.6166599263524655, 5.279760862919659, 0.03925448643534069}},
	} {
		for _, unit := range []float64{1, 1e-13, 1e-120, 1e120} {
			x, amounts, err := estimate.Covariances(t.Context(), rescaled(c.epochs, unit),
				estimate.CovarianceOptions{Method: c.method})
			assert.NoError(t, err)
			assert.InEpsilonSlice(t, c.want, []float64{amounts[0], x.Data[0] / unit / unit,
				x.Data[2*8+5] / unit / unit}, 1e-11, "%s at %g", c.method, unit)
		}
	}
}

func TestSampleAndFixedCovariancesIgnoreAnOffset(t *testing.T) {
	epochs := readEpochs()
	var want mat.SymDense
	stat.CovarianceMatrix(&want, epochOf(epochs, 20).T(), nil)
	want.ScaleSym(49.0/50, &want)
	floats.AddConst(1e8, epochs.Data)
	sample := must(covariances(t, epochs, estimate.CovarianceOptions{Method: estimate.CovarianceSample}))
	assert.True(t, mat.EqualApprox(&want, sample.Sym(20), 1e-7))
	fixed := must(covariances(t, epochs, estimate.CovarianceOptions{Shrinkage: 0.1}))
	assert.InDeltaSlice(t, must(spd.Shrink(sample, 0.1)).Data, fixed.Data, 1e-11)
}

func TestShrinkagePerChannelIgnoresEachChannelsUnit(t *testing.T) {
	epochs, o := readEpochs().Slice(0, 1), estimate.CovarianceOptions{PerChannel: true}
	want := must(covariances(t, epochs, o)).Sym(0)
	floats.Scale(1e-9, epochOf(epochs, 0).RawRowView(2))
	got := must(covariances(t, epochs, o)).Sym(0)
	assert.InEpsilonSlice(t, []float64{want.At(0, 0), 1e-9 * want.At(2, 5), 1e-18 * want.At(2, 2)},
		[]float64{got.At(0, 0), got.At(2, 5), got.At(2, 2)}, 1e-11)
}

func TestAverageReferenceAndFlatChannels(t *testing.T) {
	sample := estimate.CovarianceOptions{Method: estimate.CovarianceSample}
	referenced, flat := readEpochs(), readEpochs()
	for e, k := epochOf(referenced, 16), 0; k < 50; k++ {
		column := mat.Col(nil, k, e)
		floats.AddConst(-stat.Mean(column, nil), column)
		for j, v := range column {
			e.Set(j, k, float64(float32(v)))
		}
		epochOf(flat, 2).Set(4, k, 0.1)
	}
	refused(t, errOf(covariances(t, referenced, sample)), "matrix 17 has rank 7 of 8", "shrinkage")
	refused(t, errOf(covariances(t, flat, sample)), "matrix 3", "channel 5")
	refused(t, errOf(covariances(t, flat, estimate.CovarianceOptions{PerChannel: true})), "epoch 3", "channel 5")
	for _, epochs := range []batch.Matrices{referenced, flat} {
		assert.NoError(t, spd.Validate(must(covariances(t, epochs, estimate.CovarianceOptions{}))))
	}
}

func TestCovarianceOfOneChannel(t *testing.T) {
	for _, method := range []estimate.CovarianceMethod{"oas", "ledoit-wolf", "sample"} {
		c := must(covariances(t, batch.Of([]float64{9999, 10000, 10001}, 1, 1, 3),
			estimate.CovarianceOptions{Method: method}))
		assert.InEpsilon(t, 2.0/3, c.Data[0], 1e-14)
	}
}

func TestFaultyEpochsAreRefused(t *testing.T) {
	epochs, o := readEpochs(), estimate.CovarianceOptions{}
	refused(t, errOf(covariances(t, rescaled(epochs, 1e200), o)), "epoch 1", "range")
	refused(t, errOf(covariances(t, rescaled(epochs, 1e-200), o)), "epoch 1", "range")
	refused(t, errOf(covariances(t, rescaled(epochs, 0), o)), "every channel is constant")
	refused(t, errOf(covariances(t, batch.New(2, 3, 1), o)), "two samples")
	refused(t, errOf(covariances(t, epochs, estimate.CovarianceOptions{Method: "oas", Shrinkage: 0.1})), "fixed")
	epochOf(epochs, 19).Set(1, 6, math.NaN())
	refused(t, errOf(covariances(t, epochs, o)), "epoch 20: channel 2 has NaN at sample 7")
}

func TestTylerSatisfiesItsEquationAndResistsWildSamples(t *testing.T) {
	const d, n = 4, 2000
	random, epoch := rand.New(rand.NewPCG(1, 2)), batch.New(1, d, n)
	for i := 0; i < len(epoch.Data); i += 2 { // mirrored, so that the mean is 0
		v := random.NormFloat64() * math.Pow(100, float64(i/n))
		if i%n < 10 {
			v *= 1e4
		}
		epoch.Data[i], epoch.Data[i+1] = v, -v
	}
	c, _, err := estimate.Covariances(t.Context(), epoch, estimate.CovarianceOptions{Method: estimate.CovarianceTyler})
	require.NoError(t, err)
	var factor mat.Cholesky
	require.True(t, factor.Factorize(c.Sym(0)))
	sum, samples := mat.NewSymDense(d, nil), mat.NewDense(d, n, epoch.Data)
	for i := range n {
		sum.SymRankOne(sum, float64(d)/n/math.Pow(stat.Mahalanobis(samples.ColView(i),
			mat.NewVecDense(d, nil), &factor), 2), samples.ColView(i))
	}
	assert.Less(t, must(spd.Distance(spd.AffineInvariant, sum, c.Sym(0))), 1e-8)
	assert.Less(t, must(spd.Distance(spd.AffineInvariant, mat.NewDiagDense(d, []float64{1, 1e4, 1e8, 1e12}), c.Sym(0))),
		0.3)
}
