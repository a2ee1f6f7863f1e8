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

func scratchPath(t *testing.T, name string) string { return filepath.Join(t.TempDir(), name) }

func scratchText(t *testing.T, text string) string {
	path := scratchPath(t, "input.csv")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func scratchArray(t *testing.T, data []float64, shape ...int) string {
	path := scratchPath(t, "input.npy")
	require.NoError(t, dataset.WriteArray(path, dataset.Array{Shape: shape, Data: data}))
	return path
}

func savedArray(t *testing.T, path string, shape ...int) []float64 {
	t.Helper()
	a, err := dataset.Reader{}.Array(path)
	require.NoError(t, err)
	require.Equal(t, shape, a.Shape)
	return a.Data
}

func savedLabels(t *testing.T, path string) []string {
	labels, err := dataset.ReadLabels(path)
	require.NoError(t, err)
	return labels.Strings()
}

// assertRefused checks that a command exits for bad input, with these words and no result.
func assertRefused(t *testing.T, words string, args ...string) {
	t.Helper()
	out := spdopt(t, args...)
	assert.Equal(t, cli.ExitInput, out.Code, "%v: %s", args, out.Stderr)
	assert.Contains(t, out.Stderr, words)
	assert.Empty(t, out.Stdout)
}

func TestEveryCommandRefusesSingularAsymmetricAndNonFiniteMatrices(t *testing.T) {
	labels := scratchText(t, "a\nb\n")
	out := scratchPath(t, "out.npy")
	model := scratchPath(t, "model")
	good := scratchArray(t, []float64{2, 1, 1, 2, 3, 0, 0, 1}, 2, 2, 2)
	spdoptJSON(t, new(any), "classify", good, "--labels", labels, "--no-eval", "--out", model)
	for words, second := range map[string][]float64{
		"matrix 2 has rank 1 of 2; try ": {0.5, -0.5, -0.5, 0.5},
		"matrix 2 is not symmetric":      {2, 1, -7, 2},
		"matrix 2 has NaN":               {2, math.NaN(), math.NaN(), 2},
	} {
		bad := scratchArray(t, append([]float64{2, 1, 1, 2}, second...), 2, 2, 2)
		for _, args := range [][]string{
			{"mean", bad, "--labels", labels}, {"sqrt", bad}, {"classify", bad, "--labels", labels}, {"kmeans", bad,
				"-k", "2"}, {"tangent", bad},
			{"predict", model, bad}, {"classify", good, "--labels", labels, "--test-data", bad, "--test-labels",
				labels},
		} {
			if args[0] == "sqrt" && second[0] == 0.5 { // a singular matrix has a root
				continue
			}
			assertRefused(t, bad+": "+words, append(args, "--out", out)...)
			assert.NoFileExists(t, out)
		}
	}
}

func TestOutputsAreCheckedBeforeWork(t *testing.T) {
	input, out := scratchArray(t, []float64{4}, 1, 1), scratchPath(t, "out.npy")
	assertRefused(t, "would overwrite", "sqrt", input, "--out", input)
	assertRefused(t, "would overwrite", "metric", fixture("iris.csv"), "--matrix", out, "--factor", out)
	assertRefused(t, "choose another path", "mean", input, "--out", t.TempDir())
	assertRefused(t, "save it as .npy", "cov", fixture("epochs.npy"), "--out", scratchPath(t, "c.csv"))
	assertRefused(t, "--max-memory", "mean", fixture("emg.npy"), "--max-memory", "10KiB")
}
