package main

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
)

// untrainedWeights saves a frame optimizer for matrices of one size.
func untrainedWeights(t *testing.T, dim int) string {
	o, err := model.NewLearned(model.Architecture{Name: model.Frame, Dim: dim, Rate: 0.01}, 1)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "a,b.safetensors")
	require.NoError(t, o.Save(path))
	return path
}

func TestSolveWritesTheCentresInLabelOrder(t *testing.T) {
	dir := t.TempDir()
	data := filepath.Join(dir, "x.npy")
	labels := filepath.Join(dir, "y.csv")
	out := filepath.Join(dir, "new", "M.npy")
	require.NoError(t,
		dataset.WriteArray(data, dataset.Array{Shape: []int{4, 1, 1}, Data: []float64{4e-26, 1e-26, 9e-26, 4e-26}}))
	require.NoError(t, os.WriteFile(labels, []byte("label\nright\nleft\nright\nleft\n"), 0o600))
	for _, start := range []string{"identity", "data"} {
		var r solveResult
		spdoptJSON(t, &r, "solve", "--task", "clustering", "--data", data, "--labels", labels, "--test-data", data,
			"--test-labels", labels,
			"--solver", "rlbfgs", "--start", start, "--out", out)
		assert.Equal(t, model.Converged, r.Stop)
		assert.Equal(t, []string{"left", "right"}, r.Classes)
		assert.InDelta(t, float64(r.Loss), float64(*r.TestLoss), 1e-14)
		assert.Equal(t, start == "data", r.StartLoss < 1)
		centres, err := dataset.Reader{}.Array(out)
		require.NoError(t, err)
		assert.Equal(t, []int{2, 1, 1}, centres.Shape)
		assert.InEpsilonSlice(t, []float64{2e-26, 6e-26}, centres.Data, 1e-8)
	}
}

func TestSolveWithEverySolver(t *testing.T) {
	for _, solver := range append(model.Names(), untrainedWeights(t, 3), "") {
		var r solveResult
		spdoptJSON(t, &r, "solve", "--task", "nearness", "--dim", "3", "--steps", "200", "--solver", solver)
		assert.Less(t, r.Loss, r.StartLoss/100, solver)
	}
}

func TestSolveThatDivergesExitsWith1AndKeepsTheLastFinitePoint(t *testing.T) {
	path := filepath.Join(t.TempDir(), "M.npy")
	out := spdopt(t, "solve", "--task", "nearness", "--dim", "3", "--solver", "rsgd", "--lr", "1e4", "--bound", "inf",
		"--out", path, "--json")
	assert.Equal(t, cli.ExitFailed, out.Code)
	var r solveResult
	require.NoError(t, json.Unmarshal([]byte(out.Stdout), &r))
	assert.Equal(t, model.Diverged, r.Stop)
	m, err := dataset.Reader{}.Array(path)
	require.NoError(t, err)
	assert.Equal(t, []int{3, 3}, m.Shape)
	assert.NoError(t, spd.Validate(batch.Of(m.Data, 1, 3, 3)))
}

func TestSolveAndCompareSayThatTheyWereInterrupted(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, command := range []string{"solve", "compare"} {
		out := cli.Capture(ctx, "spdopt", &commands{},
			[]string{command, "--task", "nearness", "--out", filepath.Join(t.TempDir(), "out")})
		assert.Equal(t, cli.ExitFailed, out.Code)
		assert.Contains(t, out.Stderr, "interrupted")
	}
}

func TestSolveAndCompareRefuseBadFlags(t *testing.T) {
	weights := untrainedWeights(t, 3)
	for want, args := range map[string][]string{
		"choose one of":                      {"solve", "--solver", "sgd"},
		"no such file":                       {"solve", "--solver", "missing.safetensors"},
		"trained on 3×3":                     {"solve", "--solver", weights},
		"its own are --bound, --decay, --lr": {"solve", "--solver", "rsgd", "--momentum", "0.5"},
		"rcg has no setting --lr":            {"solve", "--solver", "rcg", "--lr", "1"},
		"no setting --momentum":              {"solve", "--solver", "rsgd", "--momentum", "0.5"},
		"the rate is NaN":                    {"solve", "--solver", "rsgd", "--lr", "nan"},
		"--rank is 9":                        {"solve", "--rank", "9"},
		"--rank needs":                       {"solve", "--rank", "2", "--geometry", "affine-invariant"},
		"--geometry must be":                 {"solve", "--geometry", "flat"},
		"default geometry alone":             {"solve", "--solver", "general", "--geometry", "bures-wasserstein"},
		"--steps is 0":                       {"solve", "--steps", "0"},
		"--max-memory":                       {"solve", "--dim", "200", "--max-memory", "16MiB"},
		"M.npy":                              {"solve", "--out", filepath.Join(weights, "M.npy")},
		"--seeds is 0":                       {"compare", "--seeds", "0"},
		`no solver "adam"`:                   {"compare", "--solvers", "rsgd,adam"},
		"problem's are 8×8":                  {"compare", "--optimizer", weights, "--out", t.TempDir()},
		"compare.json":                       {"compare", "--out", weights},
	} {
		out := spdopt(t, slices.Concat(args, []string{"--task", "nearness"})...)
		assert.Equal(t, cli.ExitInput, out.Code, want)
		assert.Contains(t, out.Stderr, want)
	}
}

func TestSolveFindsTheOptimumInAnyUnitsAndSaysWhenItHasNot(t *testing.T) {
	const least = 0.191530
	solve := func(flags ...string) (r solveResult, stderr string) {
		out := spdoptJSON(t, &r, append([]string{"solve", "--data", "../../testdata/breast_cancer.csv"}, flags...)...)
		return r, out.Stderr
	}
	for _, flags := range [][]string{
		nil, {"--start", "identity"}, {"--solver", "rlbfgs", "--geometry", "bures-wasserstein"},
	} {
		r, stderr := solve(flags...)
		assert.Equal(t, model.Converged, r.Stop, flags)
		assert.InDelta(t, least, float64(r.Loss), 1e-6, flags)
		assert.True(t, r.Singular, flags)
		assert.NotContains(t, stderr, "warning", flags)
	}

	// Each piece of advice leads to one of the runs above.
	for advice, flags := range map[string][]string{
		"try --solver auto": {"--solver", "rlbfgs", "--steps", "100"},
		"try --start data":  {"--solver", "general", "--steps", "100"},
	} {
		r, stderr := solve(flags...)
		assert.Contains(t, stderr, "this is not the optimum", flags)
		assert.Contains(t, stderr, advice)
		assert.NotContains(t, stderr, "singular", flags)
		assert.InEpsilon(t, float64(r.Loss-least), float64(r.Remaining), 0.5, flags)
	}
	for advice, flags := range map[string][]string{
		"try --steps 1000": {"--steps", "5"}, "try --max-calls 1000": {"--max-calls", "9"},
	} {
		r, stderr := solve(flags...)
		assert.Contains(t, stderr, "warning: the result is not known to be a minimum; "+advice)
		assert.Less(t, r.Calls, 15)
	}
}

func TestSolveAtALowerRank(t *testing.T) {
	var r solveResult
	path := filepath.Join(t.TempDir(), "M.npy")
	spdoptJSON(t, &r, "solve", "--data", "../../testdata/wine.csv", "--rank", "2", "--out", path)
	assert.Equal(t, model.Converged, r.Stop)
	m, err := dataset.Reader{}.Array(path)
	require.NoError(t, err)
	var svd mat.SVD
	require.True(t, svd.Factorize(mat.NewDense(13, 13, m.Data), mat.SVDNone))
	assert.Equal(t, 2, svd.Rank(1e-13))
}

func TestAveragingTakesOutTheNoise(t *testing.T) {
	var exact, last, mean solveResult
	args := []string{"solve", "--task", "clustering", "--solver", "rsgd", "--lr", "0.25", "--steps", "200", "--batch",
		"12"}
	spdoptJSON(t, &exact, "solve", "--task", "clustering")
	spdoptJSON(t, &last, args...)
	spdoptJSON(t, &mean, append(args, "--average")...)
	assert.Less(t, mean.Loss-exact.Loss, (last.Loss-exact.Loss)/5)
	assert.Equal(t, cli.Number(1), mean.Settings["average"])
}
