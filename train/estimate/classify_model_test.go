package estimate_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate"
)

func TestClassifierIgnoresUnitsAndSurvivesSaving(t *testing.T) {
	x, labels, _ := gestures()
	before := x.Clone()
	for _, metric := range allMetrics {
		o := estimate.NearestMean{Metric: metric, Shrinkage: 0.05}
		want := must(must(o.Fit(t.Context(), x, labels)).Predict(t.Context(), x))
		assert.Greater(t, agreeing(want, labels), 72, metric)
		for _, unit := range []float64{1e-26, 1e200} {
			c := reloaded(t, must(o.Fit(t.Context(), rescaled(x, unit), labels)))
			assert.Equal(t, want, must(c.Predict(t.Context(), rescaled(x, unit))), "%v at %g", metric, unit)
		}
	}
	assert.Equal(t, before, x)
}

func TestRecentringRemovesAChangeOfGain(t *testing.T) {
	x, labels, sessions := gestures()
	louder := x.Clone()
	for i := range x.N {
		if sessions[i] == sessions[0] {
			copy(louder.At(i), rescaled(x.Slice(i, i+1), 1e4).Data)
		}
	}
	folds, o := estimate.Folds{Groups: sessions}, estimate.NearestMean{Recenter: true, Recordings: sessions}
	score := must(o.CrossValidate(t.Context(), louder, labels, folds))
	assert.Equal(t, must(o.CrossValidate(t.Context(), x, labels, folds)), score)
	assert.Greater(t, score.Accuracy(), 0.9)
	assert.Less(t, must(estimate.NearestMean{}.CrossValidate(t.Context(), louder, labels, folds)).Accuracy(), 0.5)

	c := must(o.Fit(t.Context(), x, labels))
	one, _ := where(louder, labels, func(i int) bool { return sessions[i] == sessions[0] })
	calibrated := must(c.Calibrate(t.Context(), one))
	for i, want := range must(c.Predict(t.Context(), one)) {
		assert.Equal(t, []string{want}, must(calibrated.Predict(t.Context(), one.Slice(i, i+1))))
	}
	refused(t, errOf(c.Predict(t.Context(), one.Slice(0, 1))), "alone", "calibrate")
}

func TestCrossValidationKeepsGroupsTogether(t *testing.T) {
	// Each group is a class of its own, so a right answer shows a leak.
	x, labels, _ := gestures()
	score := must(estimate.NearestMean{}.CrossValidate(t.Context(), x, labels, estimate.Folds{Groups: labels}))
	assert.Equal(t, estimate.Score{Total: 144, Folds: make([]float64, 4)}, score)
	for words, folds := range map[string]estimate.Folds{
		"5 folds of 4 groups": {Count: 5, Groups: labels}, "of 1 groups": {Groups: make([]string, 144)},
		"3 group names": {Groups: labels[:3]},
	} {
		refused(t, errOf(estimate.NearestMean{}.CrossValidate(t.Context(), x, labels, folds)), words)
	}
}

func TestSingularMatrixIsNamedByItsPlaceInTheStack(t *testing.T) {
	x, labels, _ := gestures()
	good := must(estimate.NearestMean{}.Fit(t.Context(), x, labels))
	copy(x.At(99), slices.Repeat([]float64{1}, 64))
	for _, err := range []error{
		errOf(estimate.NearestMean{}.Fit(t.Context(), x, labels)), errOf(good.Predict(t.Context(), x)),
		errOf(estimate.NearestMean{Recenter: true}.CrossValidate(t.Context(), x, labels, estimate.Folds{})),
		errOf(estimate.KMeans{Clusters: 2}.Fit(t.Context(), x)), errOf(estimate.TangentSpace{}.Fit(t.Context(), x)),
	} {
		refused(t, err, "matrix 100 has rank 1 of 8", "shrinkage")
	}
	assert.Len(t, must(must(estimate.NearestMean{Shrinkage: 0.1}.Fit(t.Context(), x, labels)).Predict(t.Context(), x)),
		144)
	refused(t, errOf(good.Predict(t.Context(), batch.Identity(1, 3))), "fitted to 8×8")
	refused(t, errOf(estimate.NearestMean{}.Fit(t.Context(), x, labels[1:])), "143 labels")
	refused(t, errOf(estimate.NearestMean{}.Fit(t.Context(), x, make([]string, 144))), "two classes")
}

func TestKMeansReachesAFixedPointInAnyUnits(t *testing.T) {
	x, _, _ := gestures()
	for _, metric := range allMetrics {
		o := estimate.KMeans{Clusters: 3, Metric: metric, Restarts: 2}
		k := must(o.Fit(t.Context(), x))
		require.True(t, k.Converged)
		assert.Equal(t, k.Labels, must(reloaded(t, k.Classifier).Predict(t.Context(), x)))
		assert.Equal(t, k.Labels, must(o.Fit(t.Context(), rescaled(x, 1e-200))).Labels, metric)
		members, _ := where(x, k.Labels, func(i int) bool { return k.Labels[i] == "1" })
		mean := must(spd.Mean(t.Context(), members, spd.MeanOptions{Metric: metric})).Matrix
		assert.Less(t, must(spd.Distance(spd.AffineInvariant, mean, k.Means().Sym(1))), 1e-8)
	}
}

func TestKMeansFindsSeparatedClusters(t *testing.T) {
	x, _, _ := gestures()
	var want []string
	for i := range x.N {
		copy(x.At(i), rescaled(x.Slice(i, i+1), math.Pow(1e4, float64(i%6))).Data)
		want = append(want, fmt.Sprint(i%6))
	}
	for seed := range uint64(3) {
		assert.Equal(t, want, must(estimate.KMeans{Clusters: 6, Seed: seed}.Fit(t.Context(), x)).Labels)
	}
}

func TestKMeansOnRepeatedMatrices(t *testing.T) {
	x := batch.Of([]float64{4, 4, 4, 9, 9, 4, 1}, 7, 1, 1)
	for seed := range uint64(10) {
		k := must(estimate.KMeans{Clusters: 3, Seed: seed}.Fit(t.Context(), x))
		assert.Equal(t, []string{"0", "0", "0", "1", "1", "0", "2"}, k.Labels)
		assert.InDelta(t, 0, k.Radius, 1e-14)
	}
	refused(t, errOf(estimate.KMeans{Clusters: 4}.Fit(t.Context(), x)), "3 different matrices")
}

func TestTangentFeaturesAreCentredInEachRecording(t *testing.T) {
	x, _, sessions := gestures()
	m := reloaded(t, must(estimate.TangentSpace{Recenter: true}.Fit(t.Context(), x)))
	features, sum := must(m.Transform(t.Context(), x, sessions)), mat.NewVecDense(36, nil)
	for i := range x.N {
		if sessions[i] == sessions[0] {
			sum.AddVec(sum, features.RowView(i))
		}
	}
	assert.Less(t, sum.Norm(2), 1e-8)
	assert.Greater(t, features.Norm(2), 1.0)
}
