package main

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/tasks/dataset"
)

func TestInspectShowsWhatAFileHolds(t *testing.T) {
	singular := filepath.Join(t.TempDir(), "singular.npy")
	require.NoError(t,
		dataset.WriteArray(singular, dataset.Array{Shape: []int{2, 2, 2}, Data: []float64{2, 1, 1, 2, 1, 1, 1, 1}}))
	gaps := filepath.Join(t.TempDir(), "gaps.npy")
	require.NoError(t, dataset.WriteArray(gaps, dataset.Array{Shape: []int{3}, Data: []float64{2, math.NaN(), -1}}))
	for path, says := range map[string][]string{
		fixture("emg.npy"):             {"float64", "144 x 8 x 8", "symmetric positive definite"},
		fixture("epochs.npy"):          {"float32", "24 x 8 x 50"},
		fixture("emg_labels.csv"):      {"ok (36), paper (36)"},
		fixture("emg_groups.csv"):      {"1 (72), 2 (72)"},
		fixture("wine.csv"):            {"178 x 13", "alcohol", "0.13 to 1680", "0 (59), 1 (71), 2 (48)"},
		fixture("brick.png"):           {"png", "130 x 130"},
		fixture("archive.safetensors"): {"sample, format version 2", "shape 2 x 3; values 1 to 6", "not finite 1"},
		singular:                       {"matrix 2", "rank 1 of 2"},
		gaps:                           {"-1 to 2", "not finite  1"},

		"../../tasks/dataset/embedded/textures.npz": {"array train_x", "360 x 5 x 5", "gravel (105)"},
	} {
		out := spdopt(t, "inspect", path)
		assert.Equal(t, cli.ExitDone, out.Code, out.Stderr)
		for _, text := range says {
			assert.Contains(t, out.Stdout, text)
		}
	}
}

func TestInspectOpensEverySavedFixture(t *testing.T) {
	paths, _ := filepath.Glob(fixture("*.safetensors"))
	require.NotEmpty(t, paths)
	for _, path := range paths {
		var found inspection
		spdoptJSON(t, &found, "inspect", path)
		assert.NotEmpty(t, found.Kind, path)
		assert.NotEmpty(t, found.Arrays, path)
	}
}

func TestInspectRefusesCutOffFiles(t *testing.T) {
	for _, name := range []string{"emg.npy", "brick.png", "archive.safetensors"} {
		data, err := os.ReadFile(fixture(name))
		require.NoError(t, err)
		path := filepath.Join(t.TempDir(), name)
		require.NoError(t, os.WriteFile(path, data[:len(data)/2], 0o600))
		out := spdopt(t, "inspect", path, "--json")
		assert.Equal(t, cli.Output{Code: cli.ExitInput, Stderr: out.Stderr}, out)
		assert.Contains(t, out.Stderr, name+": is cut off")
	}
}
