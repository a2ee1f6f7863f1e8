package main

import (
	"path/filepath"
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
		spdoptJSON(t, new(any), append(strings.Fields("solve "+flags), "--solver", "../../testdata/optimizer-"+arch+".safetensors", "--out", out)...)
		want, err := dataset.ReadMatrices("../../testdata/iterates/" + name + ".npy")
		require.NoError(t, err)
		got, err := dataset.ReadMatrices(out)
		require.NoError(t, err)
		assert.InDeltaSlice(t, want.Data, got.Data, 1e-9*floats.Max(want.Data), name)
	}
}
