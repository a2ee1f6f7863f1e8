package main

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/tasks/dataset"
)

func TestGmmSavesWhatPredictScores(t *testing.T) {
	dir, iris := t.TempDir(), fixture("iris.csv")
	model := filepath.Join(dir, "mixture.safetensors")
	var fit gmmResult
	spdoptJSON(t, &fit, "gmm", iris, "--components", "3", "--test-data", iris, "--out", model)
	assert.InDelta(t, -180.1855, float64(150*fit.LogLikelihood), 1e-3)
	assert.InDelta(t, float64(fit.LogLikelihood), float64(*fit.TestLogLikelihood), 1e-12)
	assert.InDelta(t, 2*180.1855+44*math.Log(150), float64(fit.BIC), 1e-2)
	assert.Equal(t, "converged", fit.Stop)

	var scored densityResult
	spdoptJSON(t, &scored, "predict", model, iris)
	assert.InDelta(t, float64(fit.LogLikelihood), float64(scored.LogLikelihood), 1e-12)
	assert.InDeltaSlice(t, []float64{5.006, 3.428, 1.462, 0.246}, fit.Means[scored.Components[0]], 1e-4,
		"the mean of setosa")
	assert.True(t, strings.HasPrefix(spdopt(t, "predict", model, iris).Stdout, "component,log_density\n1,1.57"))
	for _, name := range []string{"scores.npy", "scores.csv"} {
		require.Equal(t, cli.ExitDone, spdopt(t, "predict", model, iris, "--out", filepath.Join(dir, name)).Code)
		saved, err := dataset.Reader{}.Array(filepath.Join(dir, name))
		require.NoError(t, err)
		assert.Equal(t, []int{150, 2}, saved.Shape)
		assert.Equal(t, []float64{float64(scored.Components[149]), scored.LogDensities[149]}, saved.Data[298:])
	}
}

func TestGmmReportsWhatWentWrong(t *testing.T) {
	table, iris := filepath.Join(t.TempDir(), "table.csv"), fixture("iris.csv")
	require.NoError(t, os.WriteFile(table, []byte("unit,size\n1,0\n1,0\n1,0\n1,0\n1,10\n1,11\n1,12\n1,13\n"), 0o600))
	for _, c := range []struct {
		args    []string
		code    int
		message string
	}{
		{[]string{table, "-k", "2"}, cli.ExitFailed, "collapsed onto 4 rows in which column 2 is constant"},
		{[]string{table, "-k", "2", "--penalty", "0.01"}, cli.ExitDone, `constant: column 1 ("unit")`},
		{[]string{table, "-k", "6"}, cli.ExitInput, "table.csv: 6 components are too many for 5 distinct rows"},
		{[]string{table, "-k", "1", "--out", table}, cli.ExitInput, "would overwrite"},
		{[]string{table, "-k", "1", "--test-data", iris}, cli.ExitInput, "iris.csv: the table has 4 features"},
		{[]string{iris, "-k", "3", "--starts", "0"}, cli.ExitInput, "must be positive"},
		{[]string{iris, "-k", "3", "--starts", "1", "--steps", "2"}, cli.ExitDone, "did not converge in 2 steps"},
		{[]string{iris, "-k", "100", "--max-memory", "1MiB"}, cli.ExitInput, "--max-memory"},
	} {
		out := spdopt(t, append([]string{"gmm"}, c.args...)...)
		assert.Equal(t, c.code, out.Code, c.args)
		assert.Contains(t, out.Stderr, c.message)
	}
}
