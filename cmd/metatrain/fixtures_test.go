package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
)

// The fixtures must never be written again. A change that makes these
// tests fail would give users' saved files another meaning.
func fixture(kind, arch string) string {
	return filepath.Join("..", "..", "testdata", kind+"-"+arch+".safetensors")
}

// folderWith returns a new folder that holds an architecture's checkpoint.
func folderWith(t *testing.T, arch string) string {
	folder := t.TempDir()
	saved, err := os.ReadFile(fixture("checkpoint", arch))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(folder, checkpointFile), saved, 0o666))
	return folder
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
	for arch, want := range map[string]float64{
		model.Paper: 0.1906323683, model.Frame: 0.01488720227, model.General: 0.000485415955,
	} {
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
		folder, flags := folderWith(t, arch), "--task nearness --dim 3 --problems 4"
		optimizer, err := model.Load(fixture("optimizer", arch))
		require.NoError(t, err)

		trainIn(t, folder, flags+" --iters 60 --no-eval")
		assert.Equal(t, optimizer.Weights(), weightsIn(t, folder), "the best weights of %s", arch)
		r := trainIn(t, folder, flags+" --iters 65 --no-eval --retraction spectral")
		assert.Equal(t, []int{60, 65, 0}, []int{r.ResumedFrom, r.Steps, r.Skipped}, arch)
	}
}

func TestAFineTuningFolderOfFormat1ResumesWithItsSettings(t *testing.T) {
	r := trainIn(t, folderWith(t, model.General), "--task nearness --dim 2 --iters 6 --no-eval")
	assert.Equal(t, model.Architecture{Name: model.General, FrameOnly: true}, r.Architecture)
	assert.Equal(t, []int{4, 6, 0, 5, 20, 2}, []int{r.ResumedFrom, r.Steps, r.Skipped, r.Unroll, r.Horizon, r.Problems})
}

func TestAPretrainingFolderOfFormat1GoesOnFromItsWeights(t *testing.T) {
	folder := folderWith(t, model.General)
	path := filepath.Join(folder, checkpointFile)
	f, err := archive.Read(path)
	require.NoError(t, err)
	f.Settings = bytes.Replace(f.Settings, []byte(`"longest horizon":"0"`), []byte(`"longest horizon":"1920"`), 1)
	require.NoError(t, f.Write(path))
	saved, err := train.ReadCheckpoint(path)
	require.NoError(t, err)

	out := capture(t, "--arch general --iters 0 --no-eval --out", folder)
	assert.Contains(t, out.Stderr, "begins anew from its weights")
	assert.Equal(t, saved.Optimizer.Widened().Weights(), weightsIn(t, folder))
	after, err := train.ReadCheckpoint(path)
	require.NoError(t, err)
	assert.Equal(t, saved.Optimizer.Weights(), after.Optimizer.Weights())
}

func TestASpecialistsFilesOfFormat2Open(t *testing.T) {
	folder := folderWith(t, model.Specialist)
	optimizer, err := model.Load(fixture("optimizer", model.Specialist))
	require.NoError(t, err)
	trainIn(t, folder, "--no-eval")
	assert.Equal(t, optimizer.Weights(), weightsIn(t, folder))
	r := trainIn(t, folder, "--no-eval --iters 25")
	assert.Equal(t, []int{20, 25, 0}, []int{r.ResumedFrom, r.Steps, r.Skipped})
}

func TestACheckpointOfFormat3ResumesWithItsSettings(t *testing.T) {
	r := trainIn(t, folderWith(t, model.Specialist+"-v3"), "--no-eval --iters 8")
	assert.Equal(t, []int{6, 8, 0}, []int{r.ResumedFrom, r.Steps, r.Skipped})
	assert.Equal(t, []int{4, 12, 2}, []int{r.Unroll, r.Horizon, r.Problems})
}
