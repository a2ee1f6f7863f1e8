package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/model"
)

func TestCompareIncludesEverySolverAndResumes(t *testing.T) {
	dir := t.TempDir()
	first := untrainedWeights(t, 2)
	second := untrainedWeights(t, 2)
	args := []string{"compare", "--task", "nearness", "--dim", "2", "--batch", "16", "--steps", "20", "--seeds", "2",
		"--optimizer", first, "--optimizer", second, "--out", dir}
	var result struct {
		Optimum *float64
		Solvers []struct {
			Name          string
			Settings      map[string]float64
			Loss, Seconds []float64
			Evaluations   []int `json:"gradient_evals"`
		}
	}
	out := spdoptJSON(t, &result, args...)
	assert.Zero(t, *result.Optimum)
	var names []string
	for _, s := range result.Solvers {
		names = append(names, s.Name)
		assert.NotNil(t, s.Settings)
		assert.Equal(t, []int{len(s.Loss), len(s.Loss)}, []int{len(s.Seconds), len(s.Evaluations)})
		assert.Less(t, s.Loss[len(s.Loss)-1], s.Loss[0], s.Name)
	}
	assert.Equal(t, append([]string{"frame (" + first + ")", "frame (" + second + ")"}, model.Names()...), names)

	read := func(name string) string {
		content, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		return string(content)
	}
	assert.JSONEq(t, out.Stdout, read("compare.json"))
	assert.Regexp(t, `(?s)^<svg.*gradient evaluations.*seconds.*rlbfgs`, read("compare.svg"))

	trials := read("trials.jsonl")
	assert.Regexp(t, `(?m)^rsgd .* rate `, spdopt(t, args...).Stdout)
	assert.Equal(t, trials, read("trials.jsonl"), "the second run makes no new trial")
}

// BenchmarkCompareKylberg times compare with its defaults on the paper's texture descriptors.
func BenchmarkCompareKylberg(b *testing.B) {
	data := filepath.Join("..", "..", "..", "shared", "data", "restricted", "kylberg20")
	if _, err := os.Stat(data); err != nil {
		b.Skip("the Kylberg descriptors are not in", data)
	}
	for b.Loop() {
		var result struct{ Optimum float64 }
		spdoptJSON(b, &result, "compare", "--task", "clustering", "--out", b.TempDir(),
			"--data", filepath.Join(data, "train_x.npy"), "--labels", filepath.Join(data, "train_y.npy"))
		assert.InDelta(b, 0.234881, result.Optimum, 1e-6)
	}
}
