package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/cmd/internal/cli"
)

func TestMeanOfAllByClassAndWeighted(t *testing.T) {
	out := scratchPath(t, "mean.npy")
	spdoptJSON(t, new(any), "mean", scratchArray(t, []float64{2, 1, 1, 2, 3, 0, 0, 1}, 2, 2, 2), "--out", out)
	assert.InDeltaSlice(t, []float64{2.31455025, 0.46291005, 0.46291005, 1.38873015}, savedArray(t, out, 2, 2), 1e-8)

	var r struct{ Classes []string }
	x := scratchArray(t, []float64{4, 5, 9}, 3, 1, 1)
	spdoptJSON(t, &r, "mean", x, "--labels", scratchText(t, "10\n9\n10\n"), "--out", out)
	assert.Equal(t, []string{"9", "10"}, r.Classes)
	assert.InDeltaSlice(t, []float64{5, 6}, savedArray(t, out, 2, 1, 1), 1e-12)

	spdoptJSON(t, &r, "mean", x, "--metric", "euclidean", "--weights", scratchText(t, "3\n0\n1\n"), "--out", out)
	assert.InDeltaSlice(t, []float64{5.25}, savedArray(t, out, 1, 1), 1e-12)
	assertRefused(t, "weight 2 is -1", "mean", x, "--weights", scratchText(t, "3\n-1\n1\n"))
	assertRefused(t, "bures-wasserstein", "mean", x, "--metric", "cosine")
}

func TestAnIterationThatRunsOutOfStepsFails(t *testing.T) {
	for _, args := range [][]string{
		{"mean"}, {"sqrt", "--method", "gradient"}, {"kmeans", "-k", "9", "--restarts", "1"},
	} {
		out := spdopt(t, append(args, fixture("emg.npy"), "--steps", "1", "--json")...)
		assert.Equal(t, cli.ExitFailed, out.Code, args)
		assert.Contains(t, out.Stdout, `"converged": false`)
		assert.Contains(t, out.Stderr, "did not converge")
	}
}

func TestSqrtByEachMethod(t *testing.T) {
	a := scratchText(t, "5;4\n4;5\n")
	out := scratchPath(t, "root.csv")
	plot := scratchPath(t, "plot.svg")
	for _, method := range []string{"eigen", "fixed-point", "gradient"} {
		spdoptJSON(t, new(any), "sqrt", a, "--method", method, "--out", out)
		assert.InDeltaSlice(t, []float64{2, 1, 1, 2}, savedArray(t, out, 2, 2), 1e-10, method)
	}
	out = scratchPath(t, "roots.npy")
	spdoptJSON(t, new(any), "sqrt", scratchArray(t, []float64{4, 9}, 2, 1, 1), "--out", out, "--plot", plot)
	assert.InDeltaSlice(t, []float64{2, 3}, savedArray(t, out, 2, 1, 1), 1e-14)
	svg, err := os.ReadFile(plot)
	require.NoError(t, err)
	assert.Contains(t, string(svg), "fixed-point")
}
