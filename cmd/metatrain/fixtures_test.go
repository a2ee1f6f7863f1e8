package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
)

// The fixtures are files of format version 1, and must never be written again. A change that makes these
// tests fail would give users' saved files another meaning.
func fixture(kind, arch string) string {
	return filepath.Join("..", "..", "testdata", kind+"-"+arch+".safetensors")
}

func TestSavedOptimizersOfFormat1TakeTheStepsThatTheyTook(t *testing.T) {
	// ‖MA − I‖², the nearness loss with no sampling.
	a, identity := mat.NewSymDense(3, []float64{4, 1, 0, 1, 3, 1, 0, 1, 2}), mat.NewDiagDense(3, []float64{1, 1, 1})
	p := tasks.Func(3, func(m, grad *mat.SymDense) float64 {
		var miss, half mat.Dense
		miss.Mul(m, a)
		miss.Sub(&miss, identity)
		half.Mul(&miss, a)
		for i := 0; grad != nil && i < 9; i++ {
			grad.SetSym(i/3, i%3, half.At(i/3, i%3)+half.At(i%3, i/3))
		}
		return mat.Norm(&miss, 2) * mat.Norm(&miss, 2)
	})
	for arch, want := range map[string]float64{model.Paper: 0.1906323683, model.Frame: 0.01488720227, model.General: 0.000485415955} {
		optimizer, err := model.Load(fixture("optimizer", arch))
		require.NoError(t, err)
		for steps, check := range map[int]func(float64){
			6:   func(loss float64) { assert.InEpsilon(t, want, loss, 1e-7, arch) },
			200: func(loss float64) { assert.Less(t, loss, 1e-8, arch) },
		} {
			r, err := train.Minimize(t.Context(), p, train.Options{Optimizer: optimizer, Steps: steps})
			require.NoError(t, err)
			check(r.Loss)
		}
	}
}

func TestCheckpointsOfFormat1Resume(t *testing.T) {
	for _, arch := range []string{model.Paper, model.Frame} {
		folder, flags := t.TempDir(), "--task nearness --dim 3 --problems 4 --arch "+arch
		saved, err := os.ReadFile(fixture("checkpoint", arch))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(folder, checkpointFile), saved, 0o666))
		optimizer, err := model.Load(fixture("optimizer", arch))
		require.NoError(t, err)

		trainIn(t, folder, flags+" --iters 60")
		assert.Equal(t, optimizer.Weights(), weightsIn(t, folder), "the best weights of %s", arch)
		r := trainIn(t, folder, flags+" --iters 65 --no-eval")
		assert.Equal(t, []int{60, 65, 0}, []int{r.ResumedFrom, r.Steps, r.Skipped}, arch)
	}
}
