package main

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/tasks/dataset"
)

// The files in testdata/iterates are what the first release wrote for these commands.
func TestOptimizersOfFormat1GiveTheirOldIterates(t *testing.T) {
	const nearness = "--task nearness --dim 3 --kappa 100 --steps 20"
	for name, flags := range map[string]string{
		"nearness-paper": nearness, "nearness-frame": nearness, "nearness-general": nearness,
		"clustering-general": "--task clustering --batch 24 --steps 100",
	} {
		_, arch, _ := strings.Cut(name, "-")
		out := filepath.Join(t.TempDir(), "M.npy")
		spdoptJSON(t, new(any), append(strings.Fields("solve "+flags), "--solver",
			"../../testdata/optimizer-"+arch+".safetensors", "--out", out)...)
		want, err := dataset.ReadMatrices("../../testdata/iterates/" + name + ".npy")
		require.NoError(t, err)
		got, err := dataset.ReadMatrices(out)
		require.NoError(t, err)
		assert.InDeltaSlice(t, want.Data, got.Data, 1e-9*floats.Max(want.Data), name)
	}
}

// The two models were fitted to the average-referenced EMG matrices, and the mixture to a column of 7s and another.
func TestModelsOfFormat2KeepWhatItAdded(t *testing.T) {
	r, _ := accuracyOf(t, "predict", fixture("nearest-mean-v2.safetensors"), fixture("emg.npy"), "--labels",
		fixture("emg_labels.csv"))
	assert.Equal(t, 127, r.Correct)

	out := scratchPath(t, "features.npy")
	spdoptJSON(t, new(any), "predict", fixture("tangent-space-v2.safetensors"), fixture("emg.npy"), "--out", out)
	sum := make([]float64, 28)
	for row := range slices.Chunk(savedArray(t, out, 144, 28), 28) {
		floats.Add(sum, row)
	}
	assert.InDelta(t, 0, floats.Norm(sum, 2), 1e-6, "the reference is the mean")

	notes := spdoptJSON(t, new(any), "predict", fixture("mixture-v2.safetensors"),
		scratchArray(t, []float64{8, 0}, 1, 2)).Stderr
	assert.Contains(t, notes, "row 1 has 8 in column 1")
}

func TestSavedClassifiersAndMapsKeepTheirProbabilities(t *testing.T) {
	out := scratchPath(t, "probabilities.npy")
	for _, c := range []struct {
		model, data string
		rows        int
		first       []float64
	}{
		{"lda", "emg.npy", 144, []float64{2.670748e-13, 1.296808e-12, 1, 4.978260e-12}},
		{"kernel", "epochs.npy", 24, []float64{1.894463e-6, 1.942029e-6, 0.999994, 1.878727e-6}},
		{"nearest-mean-v3", "epochs.npy", 24, []float64{1.005972e-4, 1.061706e-4, 0.999785, 8.695346e-6}},
		{"nearest-mean-v4", "epochs.npy", 24, []float64{0.0003402932, 0.0001358844, 0.9993864, 0.0001374071}},
		{"lda-v2", "epochs.npy", 24, []float64{3.197056e-28, 2.048741e-25, 1, 5.394369e-22}},
		{"kernel-v2", "epochs.npy", 24, []float64{3.06118e-23, 8.399897e-24, 1, 1.36786e-23}},
		{"lda-complex-v1", "hermitian.npy", 12, []float64{1, 1.665924e-08}},
	} {
		spdoptJSON(t, new(any), "predict", fixture(c.model+".safetensors"), fixture(c.data), "--probabilities", out)
		assert.InEpsilonSlice(t, c.first, savedArray(t, out, c.rows, len(c.first))[:len(c.first)], 1e-5, c.model)
	}
	spdoptJSON(t, new(any), "predict", fixture("tangent-space-v4.safetensors"), fixture("hermitian.npy"), "--out", out)
	features, _, err := dataset.Reader{}.Parts(out)
	require.NoError(t, err)
	assert.Equal(t, []int{12, 6}, features.Shape)
	assert.InDelta(t, 0, floats.Sum(features.Data), 1e-8, "the reference is the mean")
	var r scored
	spdoptJSON(t, &r, "predict", fixture("metric-v2.safetensors"), fixture("wine.csv"))
	assert.Equal(t, 177, r.Correct)
	spdoptJSON(t, new(any), "predict", fixture("metric-v2.safetensors"), fixture("wine.csv"), "--transform", "--out",
		out)
	savedArray(t, out, 178, 2)
}
