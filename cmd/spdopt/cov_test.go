package main

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/spdopt/spdopt/tasks/dataset"
)

func TestCovFromEpochs(t *testing.T) {
	out := scratchPath(t, "C.npy")
	spdoptJSON(t, new(any), "cov", fixture("epochs.npy"), "--out", out)
	assert.InDelta(t, 6.104784488949834, savedArray(t, out, 24, 8, 8)[0], 1e-12) // scikit-learn's OAS

	mirrored := scratchText(t, "left,right\n1,-1\n-1,1\n1,-1\n-1,1\n")
	spdoptJSON(t, new(any), "cov", mirrored, "--transpose", "--shrinkage", "0.1", "--out", out)
	assert.InDeltaSlice(t, []float64{1, -0.9, -0.9, 1}, savedArray(t, out, 1, 2, 2), 1e-14)
	spdoptJSON(t, new(any), "cov", mirrored, "--transpose", "--method", "sample", "--out", out)
	assert.InDeltaSlice(t, []float64{1, -1, -1, 1}, savedArray(t, out, 1, 2, 2), 1e-14)
	assertRefused(t, "matrix 2 has rank 1 of 2", "cov",
		scratchArray(t, []float64{1, 2, 4, 3, 1, 2, 1, 2, 4, 2, 4, 8}, 2, 2, 3), "--method", "sample", "--out", out)
	assertRefused(t, "needs --shrinkage", "cov", mirrored, "--method", "fixed", "--out", out)
	assert.Contains(t, spdoptJSON(t, new(any), "cov", mirrored, "--out", out).Stderr, "--transpose")

	mixedUnits := scratchArray(t, []float64{1, 2, 4, 3e-6, 1e-6, 2e-6}, 2, 3)
	assert.Contains(t, spdoptJSON(t, new(any), "cov", mixedUnits, "--out", out).Stderr, "swamps channel 2")
	assert.Empty(t, spdoptJSON(t, new(any), "cov", mixedUnits, "--per-channel", "--out", out).Stderr)
}

func TestCovFromImages(t *testing.T) {
	out, labels := scratchPath(t, "C.npy"), scratchPath(t, "labels.csv")
	brick, grass := fixture("textures/brick.png"), fixture("textures/grass.png")
	spdoptJSON(t, new(any), "cov", brick, grass, "--out", out, "--labels-out", labels)
	train, _ := dataset.Textures()
	assert.InDeltaSlice(t, train.Matrices.At(0), savedArray(t, out, 450, 5, 5)[:25], 1e-12)
	assert.Equal(t, []string{brick, grass}, slices.Compact(savedLabels(t, labels)))
	assertRefused(t, "are for epochs", "cov", brick, "--method", "oas", "--out", out)
	assertRefused(t, "size 5", "cov", brick, fixture("epochs.npy"), "--out", out)
}
