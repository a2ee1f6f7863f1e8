package estimate_test

import (
	"math"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate"
)

func TestSavedClassifierOfFormat1(t *testing.T) {
	x, labels, sessions := gestures()
	c := must(estimate.Load(testdata("nearest-mean.safetensors"))).(*estimate.Classifier)
	assert.Equal(t, []string{"ok", "paper", "rock", "scissors"}, c.Classes())
	assert.Equal(t, 140, agreeing(labels, must(c.PredictRecordings(t.Context(), x, sessions))))
}

func TestSavedTangentSpaceOfFormat1(t *testing.T) {
	x, _, _ := gestures()
	m := must(estimate.Load(testdata("tangent-space.safetensors"))).(*estimate.Tangent)
	pyRiemann := []float64{0.5443141280779528, -0.09356302714398504, -0.30909305121807157}
	assert.InDeltaSlice(t, pyRiemann, must(m.Transform(t.Context(), x.Slice(0, 1), nil)).RawRowView(0)[:3], 1e-8)
}

func TestSavedMetricOfFormat1(t *testing.T) {
	iris := must(dataset.ReadTable(testdata("iris.csv"), ""))
	m := must(estimate.Load(testdata("metric.safetensors"))).(*estimate.Mahalanobis)
	assert.Equal(t, iris.Columns, m.Info().Columns)
	assert.Equal(t, 146, agreeing(iris.Labels.Strings(), must(m.Predict(t.Context(), iris))))
}

func TestLoadRefusesWhatItCannotUse(t *testing.T) {
	for _, c := range []struct {
		file, words string
		change      func(f *archive.File)
	}{
		{"metric", "not a fitted model", func(f *archive.File) { f.Kind = "optimizer" }},
		{"metric", "upgrade", func(f *archive.File) { f.Version = 99 }},
		{"metric", "class 3 among 3", func(f *archive.File) { f.Arrays["class"].Data[5] = 3 }},
		{"metric", "not finite", func(f *archive.File) { f.Arrays["factor"].Data[0] = math.NaN() }},
		{"nearest-mean", "positive definite", func(f *archive.File) { f.Arrays["means"].Data[0] = -1 }},
		{"tangent-space", "no array", func(f *archive.File) { delete(f.Arrays, "reference") }},
	} {
		f, path := must(archive.Read(testdata(c.file+".safetensors"))), filepath.Join(t.TempDir(), "changed")
		c.change(f)
		require.NoError(t, f.Write(path))
		refused(t, errOf(estimate.Load(path)), path, c.words)
	}
}

// A pickle saves what it has loaded, so an old model must survive the newest format.
func TestAnOldModelIsSavedInTheNewestVersionAndActsTheSame(t *testing.T) {
	x, _, _ := gestures()
	complexes := estimate.Input{Matrices: must(dataset.Reader{}.Stack(testdata("hermitian.npy"))), Probabilities: true}
	for file, c := range map[string]struct {
		version int
		in      estimate.Input
	}{
		"nearest-mean":     {4, estimate.Input{Matrices: x, Probabilities: true}},
		"lda":              {2, estimate.Input{Matrices: x, Probabilities: true}},
		"lda-complex-v1":   {2, complexes},
		"tangent-space":    {4, estimate.Input{Matrices: x}},
		"tangent-space-v3": {4, complexes},
		"metric":           {2, estimate.Input{Table: must(dataset.ReadTable(testdata("iris.csv"), ""))}},
	} {
		old, path := must(estimate.Load(testdata(file+".safetensors"))), filepath.Join(t.TempDir(), "model")
		require.NoError(t, old.Save(path))
		assert.Equal(t, c.version, must(archive.Read(path)).Version, file)

		want := must(old.(estimate.Predictor).Apply(t.Context(), c.in))
		assert.Equal(t, want, must(must(estimate.Load(path)).(estimate.Predictor).Apply(t.Context(), c.in)), file)
	}
}
