package tasks_test

import (
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nlpodyssey/safetensors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
)

// golden is a meta-step as PyTorch computed it.
type golden struct {
	t          *testing.T
	task, arch string
	second     bool // the meta-gradient is of second order
	file       safetensors.SafeTensors
}

func eachGolden(t *testing.T, test func(*testing.T, golden)) {
	paths, err := filepath.Glob("../testdata/golden/*.safetensors")
	require.NoError(t, err)
	require.Len(t, paths, 12)
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".safetensors")
		t.Run(name, func(t *testing.T) {
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			g := golden{t: t}
			name, g.second = strings.CutSuffix(name, "-second")
			g.task, g.arch, _ = strings.Cut(name, "-")
			g.file, err = safetensors.Deserialize(data)
			require.NoError(t, err)
			test(t, g)
		})
	}
}

func (g golden) array(name string) (values []float64, shape []int) {
	view, ok := g.file.Tensor(name)
	require.True(g.t, ok, name)
	for data := view.Data(); len(data) > 0; data = data[8:] {
		if bits := binary.LittleEndian.Uint64(data); view.DType() == safetensors.I64 {
			values = append(values, float64(bits))
		} else {
			values = append(values, math.Float64frombits(bits))
		}
	}
	for _, length := range view.Shape() {
		shape = append(shape, int(length))
	}
	return values, shape
}

func (g golden) matrices(name string) batch.Matrices {
	values, shape := g.array(name)
	rows, cols := shape[len(shape)-2], shape[len(shape)-1]
	return batch.Of(values, len(values)/(rows*cols), rows, cols)
}

func (g golden) sample(t int) tasks.Sample {
	rows := func() *mat.Dense {
		x := g.matrices("data.x")
		return mat.NewDense(x.Rows, x.Cols, x.At(t))
	}
	if g.task == "nearness" {
		return tasks.NearnessOn(g.matrices("data.a"), rows())
	}
	labels, shape := g.array("data.label")
	class := make([]int, shape[1])
	for i := range class {
		class[i] = int(labels[t*len(class)+i])
	}
	if g.task == "clustering" {
		return tasks.ClusteringOn(g.matrices("data.z").Slice(t*len(class), (t+1)*len(class)), class)
	}
	return tasks.ContrastOn(rows(), class)
}

// run unrolls the file's optimizer from its start, with the loss in the graph or called from it.
func (g golden) run(retraction graph.Retraction, inGraph bool) (graph.Rule, *graph.Unroll, graph.Outcome) {
	start := g.matrices("data.start")
	a := model.Architecture{Name: g.arch, Dim: start.Rows}
	if g.arch != model.Specialist {
		a.Rate = 0.01
	}
	optimizer, err := model.NewLearned(a, 0)
	require.NoError(g.t, err)
	rule, _ := optimizer.Rule()
	rule.SecondOrder = g.second
	for _, w := range rule.Weights {
		values, shape := g.array("weight." + w.Name)
		require.Equal(g.t, shape, w.Shape)
		copy(w.Data, values)
	}
	members := []int{0, 1, 2}[:start.N]
	o := graph.UnrollOptions{Problems: start.N, Dim: start.Rows, Steps: 5, Retraction: retraction}
	o.Loss = func(t int) alg.LossFunc {
		sample := g.sample(t)
		return func(loss []float64, grad, m batch.Matrices) { sample.Losses(loss, grad, m, members) }
	}
	if inGraph {
		o.LossNodes = func(t int, m *G.Node) (loss, grad *G.Node) {
			sample := g.sample(t)
			return sample.Nodes(m, func() (tasks.Sample, []int) { return sample, members })
		}
	}
	u, err := graph.NewUnroll(rule, o)
	require.NoError(g.t, err)
	if copy(u.Factor.Data, start.Data); g.arch == model.Paper {
		require.NoError(g.t, batch.Cholesky(u.Factor, start))
	}
	outcome, err := u.Run()
	require.NoError(g.t, err)
	return rule, u, outcome
}

// The files' first start is I and the points after it have distinct eigenvalues, so even the retraction
// that goes through Proposition 1 must match.
func TestGoldenFiles(t *testing.T) {
	retractions := map[string]graph.Retraction{"frame": graph.Frame, "spectral": graph.Spectral, "eigen": graph.Eigen, "callback": graph.Frame}
	eachGolden(t, func(t *testing.T, g golden) {
		for name, retraction := range retractions {
			rule, u, outcome := g.run(retraction, name != "callback")
			matches := func(array string, got []float64, scale float64) {
				want, _ := g.array(array)
				difference := floats.AddScaledTo(make([]float64, len(want)), want, -scale, got)
				assert.LessOrEqual(t, floats.Norm(difference, math.Inf(1)), 1e-7*min(1, floats.Norm(want, math.Inf(1))), "%s, %s", name, array)
			}
			last, mean := u.Factor.Clone(), 1/float64(u.Factor.N)
			batch.MulSym(last, u.Factor, u.Factor.T())
			matches("last", last.Data, 1)
			matches("objective", []float64{outcome.Objective}, mean)
			for i, w := range rule.Weights {
				matches("grad."+w.Name, outcome.Gradients[i], mean)
			}
		}
	})
}
