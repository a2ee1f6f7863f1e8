package main

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/cmd/internal/experiments"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
)

// standInData writes the textures and two far-apart clouds of points where the paper's data sets belong.
func standInData(t *testing.T) string {
	dir := t.TempDir()
	training, test := dataset.Textures()
	for name, s := range map[string]dataset.Stack{"train": training, "test": test} {
		require.NoError(t, saveStack(filepath.Join(dir, "kylberg20", name+"_x.npy"), spd.Of(s.Matrices, false), false))
		require.NoError(t, dataset.WriteLabels(filepath.Join(dir, "kylberg20", name+"_y.npy"), s.Labels))
	}
	random := rand.New(rand.NewPCG(1, 2))
	x := dataset.Array{Shape: []int{40, 10}}
	labels := []string{}
	for i := range 40 {
		labels = append(labels, []string{"0", "1"}[i/20])
		for range 10 {
			x.Data = append(x.Data, float64(i/20)+0.1*random.NormFloat64())
		}
	}
	for data, classes := range map[string]string{
		"cub10/x.npy": "cub10/y.npy", "train-images-idx3-ubyte.gz": "train-labels-idx1-ubyte.gz",
		"t10k-images-idx3-ubyte.gz": "t10k-labels-idx1-ubyte.gz",
	} {
		require.NoError(t, dataset.WriteArray(filepath.Join(dir, data), x))
		require.NoError(t, saveLabels(filepath.Join(dir, classes), labels))
	}
	return dir
}

// Each thread compiles graphs of its own, which is most of the work of a quick run.
var quickExperiments = []string{"experiments", "--quick", "--threads", "1"}

func TestExperimentsMakeEveryFigureAndTable(t *testing.T) {
	data, out := standInData(t), t.TempDir()
	var r experiments.Report
	spdoptJSON(t, &r, append(quickExperiments, "--data", data, "--mnist", data, "--out", out)...)
	panels := map[int]int{}
	for _, c := range r.Comparisons {
		panels[c.Figure]++
	}
	assert.Equal(t, map[int]int{5: 2, 6: 2, 7: 2, 8: 4, 9: 4}, panels)
	for _, name := range []string{
		"figure5.svg", "figure6.svg", "figure7.svg", "figure8.svg", "figure9.svg", "figure8d.svg", "report.json",
	} {
		assert.FileExists(t, filepath.Join(out, name))
	}
	exact := map[string]int{}
	for _, s := range r.Solutions {
		if s.Solver == "rlbfgs" {
			exact[s.Data] = s.Correct
		}
	}
	assert.Equal(t, map[string]int{"Kylberg, d = 5": 314, "MNIST, d = 8": 0, "CUB, d = 4": 20, "CUB, d = 8": 20}, exact)
	text, err := os.ReadFile(filepath.Join(out, "report.md"))
	require.NoError(t, err)
	assert.Regexp(t, `(?s)no skip.*Table 1.*Table 2.*\| 314 \(99.7%\)`, string(text))
}

func TestExperimentsSkipMissingDataAndResume(t *testing.T) {
	args := append(quickExperiments, "--figures", "5,6,7,8,9", "--data", t.TempDir(), "--out", t.TempDir())
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.Equal(t, cli.ExitFailed, cli.Capture(ctx, "spdopt", &commands{}, args).Code)

	var first, second experiments.Report
	out := spdoptJSON(t, &first, args...)
	assert.Equal(t, []int{6, 7, 8, 9}, first.Skipped)
	assert.Regexp(t, `(?s)Figure 6: .*train_x.npy is missing.*Figure 7: .*GoMNIST.*Figure 8: .*DIMvLN`, out.Stderr)

	// Seconds repeat only if they are read back.
	spdoptJSON(t, &second, args...)
	baseline := func(r experiments.Report) string {
		text, err := json.Marshal(r.Comparisons[1].Solvers[4])
		require.NoError(t, err)
		return string(text)
	}
	assert.Equal(t, baseline(first), baseline(second))
	assert.Equal(t, first.Comparisons[1].Solvers[0].Loss, second.Comparisons[1].Solvers[0].Loss)

	for want, flags := range map[string][]string{
		"no Figure 4":   {"--figures", "5,4"},
		"--effort is 0": {"--effort", "0"},
		"not a folder":  {"--mnist", "nowhere"},
	} {
		out := spdopt(t, append(args, flags...)...)
		assert.Equal(t, cli.ExitInput, out.Code, want)
		assert.Contains(t, out.Stderr, want)
	}
}

func TestTheTalksExperiments(t *testing.T) {
	var r experiments.Report
	spdoptJSON(t, &r, "experiments", "--quick", "--figures", "10,11", "--out", t.TempDir())
	require.Len(t, r.Rates, 4)
	for _, rate := range r.Rates {
		assert.Less(t, rate.Measured, rate.Bound, rate.Loss)
	}
	// Under gradient descent, the eighth power of a distance falls as t^(-8/6).
	assert.InDelta(t, -4.0/3, r.Rates[2].Measured, 0.2)
	require.Len(t, r.Eigenvector, 6)
	assert.Less(t, r.Eigenvector[2].Gap, 0.1)
	assert.Less(t, r.Eigenvector[5].Gap, 0.1)
}
