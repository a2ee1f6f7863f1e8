package estimate_test

import (
	"math"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate"
)

// evoked has noise on 16 channels, to which class 1 adds a wave. The last channel is minus the sum of the others, and
// the first is dead.
func evoked(n int, strength float64) (batch.Matrices, []string) {
	x, labels, random := batch.New(n, 16, 40), make([]string, n), rand.New(rand.NewPCG(1, 1))
	for i := range n {
		labels[i] = strconv.Itoa(i % 2)
		for k := 40; k < 15*40; k++ {
			x.At(i)[k] = float64(k/40)*random.NormFloat64() + float64(i%2)*strength*math.Sin(float64(k%40)/4)
			x.At(i)[15*40+k%40] -= x.At(i)[k]
		}
	}
	return x, labels
}

func TestXdawnFindsAResponseOnDependentChannels(t *testing.T) {
	x, labels := evoked(400, 0.8)
	for _, filters := range []int{0, 9} {
		o := estimate.Classification{Method: estimate.ClassLDA, Epochs: estimate.EpochsXdawn, Filters: filters}
		c, path := must(o.Fit(t.Context(), x.Slice(0, 300), labels[:300])), filepath.Join(t.TempDir(), "model")
		require.NoError(t, c.Save(path))
		out := must(must(estimate.Load(path)).(estimate.Predictor).Apply(t.Context(),
			estimate.Input{Matrices: x.Slice(300, 400)}))
		assert.Greater(t, must(estimate.Evaluate(out, labels[300:])).Accuracy(), 0.75)
		refused(t, errOf(c.Predict(t.Context(), batch.New(1, 15, 40))), "15 channels")
	}
	erp := must(estimate.Classification{Method: estimate.ClassLDA,
		Epochs: estimate.EpochsERP}.Fit(t.Context(), x.Slice(0, 20), labels[:20]))
	assert.ErrorContains(t, erp.Advice()[len(erp.Advice())-1], "xDAWN")
}

// Filters that had seen the held-out epochs would tell noise apart.
func TestXdawnIsFittedInsideEachFold(t *testing.T) {
	x, labels := evoked(60, 0)
	o := estimate.Classification{Method: estimate.ClassLDA, Epochs: estimate.EpochsXdawn}
	assert.Less(t, must(o.CrossValidate(t.Context(), x, labels, estimate.Folds{})).Accuracy(), 0.7)
	assert.Equal(t, labels, must(must(o.Fit(t.Context(), x, labels)).Predict(t.Context(), x)))
}

func TestXdawnOnAP300Recording(t *testing.T) {
	a := must(dataset.Reader{}.Array(external(t, "restricted/bi2012_p300/x.npy")))
	labels := names(external(t, "restricted/bi2012_p300/y.npy"))
	x := batch.Of(a.Data, a.Shape[0], a.Shape[1], a.Shape[2])
	c := must(estimate.Classification{Epochs: estimate.EpochsXdawn}.Fit(t.Context(), x.Slice(0, 512), labels[:512]))
	e := must(estimate.Evaluate(must(c.Apply(t.Context(),
		estimate.Input{Matrices: x.Slice(512, 768), Truth: labels[512:]})), labels[512:]))
	assert.Greater(t, e.AUC, 0.89)
	assert.Greater(t, e.BalancedAccuracy, 0.78)
}

func TestTylerWithShrinkageOnFewSamples(t *testing.T) {
	const d, n, s = 30, 20, 0.3
	x, random := batch.New(1, d, n), rand.New(rand.NewPCG(1, 1))
	for k := range x.Data {
		if x.Data[k] = 3 * random.NormFloat64(); k%2 == 1 { // in opposite pairs, about a known centre
			x.Data[k] = -x.Data[k-1]
		}
	}
	o := estimate.CovarianceOptions{Method: estimate.CovarianceTyler, Shrinkage: s}
	c := must(o.Estimate(t.Context(), x)).Matrices.Sym(0)
	assert.InEpsilon(t, 9, c.Trace()/d, 0.2)
	var inverse mat.Dense
	require.NoError(t, inverse.Inverse(c))
	again := mat.NewSymDense(d, nil)
	for i := range n {
		sample := mat.NewDense(d, n, x.Data).ColView(i)
		again.SymRankOne(again, (1-s)*d/n/mat.Inner(sample, &inverse, sample), sample)
	}
	for j := range d {
		again.SetSym(j, j, again.At(j, j)+s*c.Trace()/d)
	}
	again.ScaleSym(c.Trace()/again.Trace(), again)
	assert.True(t, mat.EqualApprox(c, again, 1e-8), "it is the fixed point")

	for j := range d {
		floats.Scale(1e4, x.Data[j*n:][:2])
	}
	assert.True(t, mat.EqualApprox(c, must(o.Estimate(t.Context(), x)).Matrices.Sym(0), 2), "wild samples do no harm")
}
