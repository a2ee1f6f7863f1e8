package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/internal/export"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
)

func TestFeaturesGoBackToMatrices(t *testing.T) {
	for _, name := range []string{"emg.npy", "hermitian.npy"} {
		features := scratchPath(t, "f.npy")
		model := scratchPath(t, "model")
		back := scratchPath(t, "x.npy")
		spdoptJSON(t, new(any), "tangent", fixture(name), "--out", features, "--model", model)
		spdoptJSON(t, new(any), "predict", model, features, "--inverse", "--out", back)
		want, _ := dataset.Reader{}.Stack(fixture(name))
		got, err := dataset.Reader{}.Stack(back)
		require.NoError(t, err)
		assert.InDeltaSlice(t, want.Forms().Data, got.Forms().Data, 1e-10)
	}
}

func TestInspectSavesAndDrawsPatterns(t *testing.T) {
	patterns, plot := scratchPath(t, "W.npy"), scratchPath(t, "W.svg")
	spdoptJSON(t, new(any), "inspect", fixture("lda.safetensors"), "--patterns", patterns, "--plot", plot)
	savedArray(t, patterns, 4, 8, 8)
	drawn, err := os.ReadFile(plot)
	require.NoError(t, err)
	assert.Contains(t, string(drawn), ">rock<")
	assertRefused(t, "only lda has", "inspect", fixture("kernel.safetensors"), "--plot", plot)
}

func TestCovariancesOfComplexEpochs(t *testing.T) {
	in, out := scratchPath(t, "z.npy"), scratchPath(t, "c.npy")
	require.NoError(t, export.Complex(in, []complex128{1, -1, 1, -1, 1i, -1i, 1, -1}, 2, 4))
	spdoptJSON(t, new(any), "cov", in, "--method", "sample", "--out", out)
	x, err := dataset.Reader{}.Stack(out)
	require.NoError(t, err)
	assert.InDeltaSlice(t, []float64{1, 0, 0.5, 0.5}, x.Forms().Data[:4], 1e-15, spd.HermitianOf(x.Forms()))
}
