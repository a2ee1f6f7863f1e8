package main

import (
	"encoding/json"
	"os"
	"slices"
	"strconv"
	"testing"

	"codeberg.org/sbinet/npyio"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// savedParts reads a complex array as real and imaginary parts by turns.
func savedParts(t *testing.T, path string) (parts []float64) {
	file, err := os.Open(path)
	require.NoError(t, err)
	defer func() { assert.NoError(t, file.Close()) }()
	var numbers []complex128
	require.NoError(t, npyio.Read(file, &numbers))
	for _, z := range numbers {
		parts = append(parts, real(z), imag(z))
	}
	return parts
}

func TestComplexMatricesGivePyRiemannsValues(t *testing.T) {
	var golden struct{ Hermitian map[string][]float64 }
	text, err := os.ReadFile(fixture("golden/estimators.json"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &golden))
	x := fixture("hermitian.npy")
	out := scratchPath(t, "out.npy")
	model := scratchPath(t, "model")
	check := func(name string, args ...string) {
		spdoptJSON(t, new(any), append(args, "--out", out)...)
		assert.InDeltaSlice(t, golden.Hermitian[name], savedParts(t, out), 1e-6, name)
	}
	check("sqrt", "sqrt", x)
	check("tangent", "tangent", x)
	check("tangent", "predict", fixture("tangent-space-v3.safetensors"), x)
	for _, metric := range []string{"riemann", "logeuclid", "logdet", "wasserstein", "euclid"} {
		check("mean "+metric, "mean", x, "--metric", metric)
		var r distanceResult
		spdoptJSON(t, &r, "distance", x, "--metric", metric)
		assert.InDeltaSlice(t, golden.Hermitian["distance "+metric], slices.Concat(r.Distances...), 1e-6, metric)
	}

	labels := scratchText(t, lines("label", 12, func(i int) string { return strconv.Itoa(i % 2) }))
	spdoptJSON(t, new(any), "classify", x, "--labels", labels, "--out", model)
	spdoptJSON(t, new(any), "predict", model, x, "--probabilities", out)
	assert.InDeltaSlice(t, golden.Hermitian["probabilities"], savedArray(t, out, 12, 2), 1e-6)

	var clustered scored
	spdoptJSON(t, new(any), "kmeans", x, "--clusters", "2", "--out", model, "--centers", out)
	assert.Len(t, savedParts(t, out), 2*3*3*2)
	spdoptJSON(t, &clustered, "predict", model, x, "--labels", labels)
	assert.GreaterOrEqual(t, clustered.Correct, 11)

	assertRefused(t, ".npy", "mean", x, "--out", scratchPath(t, "mean.csv"))
	assertRefused(t, "complex", "predict", fixture("lda.safetensors"), x)
	assertRefused(t, "complex", "gmm", x, "--components", "1")
}
