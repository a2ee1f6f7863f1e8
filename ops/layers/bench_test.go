package layers_test

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/layers"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/tasks/geometry"
	"github.com/spdopt/spdopt/train"
)

// BenchmarkNetwork times the example's training on the EEG set. Where SPDOPT_PYTHON names a Python with PyTorch,
// that trains from the same start on the same batches, and must meet the same losses.
func BenchmarkNetwork(b *testing.B) {
	const steps = 200
	known, _ := eeg(b)
	x := known.Matrices
	problem, err := pose(x, known.Labels, 16, 12, &layers.BatchNorm{})
	require.NoError(b, err)

	var (
		start   []batch.Matrices
		batches [][]int
		losses  []float64
		lastKey uint64 // a run also looks at the batch of key 0, and at a step's batch more than once
	)
	watched := problem
	watched.Draw = func(key uint64) tasks.Loss {
		return func(w, grad tasks.Point) float64 {
			loss := problem.Draw(key)(w, grad)
			if key == 0 || key == lastKey || len(losses) == steps {
				return loss
			}
			if start == nil {
				start = w.Clone().Parts
			}
			index, random := make([]int, problem.Batch), rand.New(rand.NewPCG(tasks.Key(key), 0)) // as a Formula draws
			for i := range index {
				index[i] = random.IntN(x.N)
			}
			batches = append(batches, index)
			losses = append(losses, loss)
			lastKey = key
			return loss
		}
	}
	o := train.Options{Optimizer: model.RAdam{Rate: 0.3, Decay: 0.03, Bound: math.Inf(1)}, Steps: steps,
		NoRemaining: true}
	_, err = train.Minimize(b.Context(), watched, o)
	require.NoError(b, err)
	for b.Loop() {
		_, err = train.Minimize(b.Context(), problem, o)
		require.NoError(b, err)
	}
	epoch := 1e3 * float64(x.N) / float64(problem.Batch)
	ours := b.Elapsed().Seconds() / float64(b.N*steps)
	b.ReportMetric(ours*epoch, "ms/epoch")

	python, path := os.Getenv("SPDOPT_PYTHON"), filepath.Join(b.TempDir(), "run.json")
	if python == "" {
		return
	}
	given, err := json.Marshal(map[string]any{"x": x, "classes": known.Labels.Class, "start": start,
		"batches": batches})
	require.NoError(b, err)
	require.NoError(b, os.WriteFile(path, given, 0o600))
	command := exec.CommandContext(b.Context(), python, "../../testdata/peer_network.py", path)
	command.Stderr = os.Stderr
	output, err := command.Output()
	require.NoError(b, err)
	var peer struct {
		Losses  []float64
		Seconds float64
	}
	require.NoError(b, json.Unmarshal(output, &peer))
	require.InDeltaSlice(b, peer.Losses, losses, 1e-6)
	b.ReportMetric(peer.Seconds*epoch, "torch-ms/epoch")
	b.ReportMetric(peer.Seconds/ours, "times-faster")
}

// pose returns the problem of training a network that takes matrices down to the sizes a and b.
func pose(x batch.Matrices, labels dataset.Labels, a, b int, norm *layers.BatchNorm) (tasks.Problem, error) {
	classes := len(labels.Names)
	weights := geometry.Product(
		geometry.Stiefel{Rows: x.Rows, Cols: a}, geometry.Stiefel{Rows: a, Cols: b}, geometry.AffineInvariant{Dim: b},
		geometry.Euclidean{Rows: b * b, Cols: classes, Scale: 0.05}, geometry.Euclidean{Rows: classes})
	loss := func(t tasks.Terms) (*G.Node, error) {
		return layers.CrossEntropy(network(t.Stack, t.Parts, norm.Train), t.Rows), nil
	}
	return tasks.Formula{Geometry: weights, Stack: x, Rows: labels.OneHot(), Batch: 32, Loss: loss}.Problem()
}
