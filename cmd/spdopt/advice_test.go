package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheAdvisedLimitOnMemoryIsEnough(t *testing.T) {
	model := scratchPath(t, "model")
	features := scratchPath(t, "features.npy")
	out := scratchPath(t, "out.npy")
	rows := make([]float64, 8000*36)
	spdoptJSON(t, new(any), "tangent", fixture("emg.npy"), "--model", model, "--out", features)

	for _, args := range [][]string{
		{"predict", model, scratchArray(t, rows, 8000, 36), "--inverse", "--out", out},
		{"classify", fixture("epochs.npy"), "--labels", fixture("epochs_labels.csv"), "--epochs", "erp", "--no-eval"},
	} {
		refusal := spdopt(t, append(args, "--max-memory", "100KiB")...).Stderr
		spdoptJSON(t, new(any), append(args, advised(t, refusal)...)...)
	}
}

func TestAnIndefiniteCovarianceIsSolvedOrGetsAnAlphaThatWorks(t *testing.T) {
	args := []string{"sparse", scratchText(t, "1,.9,.9\n.9,1,0\n.9,0,1\n"), "--covariance", "--steps", "1e3"}
	spdoptJSON(t, new(any), append(args, "--alpha", "0.18")...)

	refusal := spdopt(t, append(args, "--alpha", "0.1")...).Stderr
	assert.Contains(t, refusal, "has no minimum")
	spdoptJSON(t, new(any), append(args, advised(t, refusal)...)...)
}
