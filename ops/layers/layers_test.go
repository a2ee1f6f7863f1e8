package layers_test

import (
	"math"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/ops/layers"
	"github.com/spdopt/spdopt/ops/op"
	"github.com/spdopt/spdopt/tasks/dataset"
)

func TestLayersOnDiagonalMatrices(t *testing.T) {
	x, norm := []float64{1, 0, 0, 0.5, 16, 0, 0, 2}, &layers.BatchNorm{Share: 0.5}
	compile := func(normalise func(x, bias *G.Node) *G.Node) func() [][]float64 {
		program, err := graph.Compile(func(g *G.ExprGraph) []*G.Node {
			x := op.Input(g, x, 2, 2, 2)
			return []*G.Node{
				normalise(x, op.Input(g, []float64{1, 0, 0, 3}, 2, 2)), layers.ReEig(x, 1.5), layers.LogEig(x),
				layers.CrossEntropy(op.Input(g, []float64{1000, 1000, 0, math.Log(3)}, 2, 2),
					op.Input(g, []float64{1, 0, 0, 1}, 2, 2)),
			}
		})
		require.NoError(t, err)
		return func() [][]float64 {
			out, err := program.Run()
			require.NoError(t, err)
			return out
		}
	}
	train, apply := compile(norm.Train), compile(norm.Apply)
	out := train()
	assert.InDeltaSlice(t, []float64{0.25, 0, 0, 1.5, 4, 0, 0, 6}, out[0], 1e-12, "the geometric mean is diag(4, 1)")
	assert.InDeltaSlice(t, []float64{1.5, 0, 0, 1.5, 16, 0, 0, 2}, out[1], 1e-12)
	assert.InDeltaSlice(t, []float64{0, 0, 0, -math.Ln2, 4 * math.Ln2, 0, 0, math.Ln2}, out[2], 1e-12)
	assert.InDelta(t, -math.Log(0.5*0.75)/2, out[3][0], 1e-12)

	x[0] = 256 // the mean is now diag(64, 1), and the running one goes halfway
	train()
	assert.InDeltaSlice(t, []float64{16, 0, 0, 1.5, 1, 0, 0, 6}, apply()[0], 1e-12)
}

func eeg(t testing.TB) (known, unseen dataset.Stack) {
	const folder = "../../../shared/data/restricted/bci4_2a_s09/"
	if _, err := os.Stat(folder); err != nil {
		t.Skip("the EEG covariances, which may not be redistributed, are not beside the checkout")
	}
	var parts [2]dataset.Stack
	for i, name := range []string{"train", "test"} {
		var errX, errY error
		parts[i].Matrices, errX = dataset.ReadMatrices(folder + name + "_x.npy")
		parts[i].Labels, errY = dataset.ReadLabels(folder + name + "_y.npy")
		require.NoError(t, errX)
		require.NoError(t, errY)
	}
	return parts[0], parts[1]
}

func TestANetworkBeatsTheNearestMeanOnEEG(t *testing.T) {
	known, unseen := eeg(t)
	var scores []float64
	for seed := range uint64(5) {
		predicted, err := classify(known.Matrices, unseen.Matrices, known.Labels, 16, 12, seed)
		require.NoError(t, err)
		scores = append(scores, accuracy(predicted, unseen.Labels.Class))
	}
	t.Log(scores)
	assert.Greater(t, slices.Sorted(slices.Values(scores))[2], 0.78, "the nearest mean scores 0.74")
}

func TestReEigKeepsItsFloorBesideAHugeEigenvalue(t *testing.T) {
	for _, size := range []float64{1e11, 1e13, 1e15} {
		v, x := []float64{0.3, -0.5, 0.8}, make([]float64, 9)
		for k := range x {
			x[k] = size * v[k/3] * v[k%3]
		}
		program, err := graph.Compile(func(g *G.ExprGraph) []*G.Node {
			return []*G.Node{layers.LogEig(layers.ReEig(op.Input(g, x, 1, 3, 3), 1e-4))}
		})
		require.NoError(t, err)
		out, err := program.Run()
		require.NoError(t, err)
		assert.GreaterOrEqual(t, out[0][0]+out[0][4]+out[0][8], math.Log(0.98*size*1e-8))
	}
}
