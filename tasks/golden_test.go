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
	"github.com/spdopt/spdopt/internal/tape/tapetest"
	"github.com/spdopt/spdopt/internal/unroll"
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

func (g golden) sample(t int) tasks.GraphSample {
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

// rule is the file's optimizer.
func (g golden) rule() graph.Rule {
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
	return rule
}

// start has the first factors.
func (g golden) start() batch.Matrices {
	start := g.matrices("data.start")
	if g.arch == model.Paper {
		require.NoError(g.t, batch.Cholesky(start, start))
	}
	return start
}

// options has the loss in the graph, or called from it.
func (g golden) options(retraction graph.Retraction, inGraph bool) unroll.Options {
	o := unroll.Options{Problems: g.start().N, Dim: g.start().Rows, Matrices: 1, Steps: 5, Retraction: retraction}
	o.Loss = func(t int, at unroll.Point) unroll.Evaluation {
		sample := g.sample(t)
		if !inGraph {
			return unroll.Called(at, sample.Losses)
		}
		slot := &tasks.Slot{Members: at.Members, Current: func() tasks.Sample { return sample }}
		return unroll.Built(at, func(m *G.Node) (loss, grad *G.Node) { return sample.Nodes(m, slot) })
	}
	return o
}

// check runs the meta-step on a device, which is given its last factors, its objective and its gradients to compute.
func (g golden) check(o unroll.Options, device func(outputs ...*G.Node) [][]float64) {
	rule, start := g.rule(), g.start()
	u := unroll.Build(G.NewGraph(), rule, o)
	copy(u.Members.Data, []float64{0, 1, 2})
	copy(u.Starts[0].Data, start.Data)
	out := device(append([]*G.Node{alg.Gram(u.Ends[0]), u.Objective}, u.Gradients...)...)

	matches := func(array string, got []float64, scale float64) {
		want, _ := g.array(array)
		difference := floats.AddScaledTo(make([]float64, len(want)), want, -scale, got)
		limit := 1e-7 * min(1, floats.Norm(want, math.Inf(1)))
		assert.LessOrEqual(g.t, floats.Norm(difference, math.Inf(1)), limit, "%s, %s", o.Retraction, array)
	}
	mean := 1 / float64(start.N)
	matches("last", out[0], 1)
	matches("objective", out[1], mean)
	for i, w := range rule.Weights {
		matches("grad."+w.Name, out[2+i], mean)
	}
}

// The files' first start is I and the points after it have distinct eigenvalues, so even the retraction
// that goes through Proposition 1 must match.
var retractions = []graph.Retraction{graph.Frame, graph.Spectral, graph.Eigen}

func TestGoldenFiles(t *testing.T) {
	eachGolden(t, func(t *testing.T, g golden) {
		cpu := func(outputs ...*G.Node) [][]float64 {
			program, err := graph.Compile(func(*G.ExprGraph) []*G.Node { return outputs })
			require.NoError(t, err)
			out, err := program.Run()
			require.NoError(t, err)
			return out
		}
		for _, retraction := range retractions {
			g.check(g.options(retraction, true), cpu)
		}
		g.check(g.options(graph.Frame, false), cpu)
	})
}

func TestGoldenFilesOnAGPU(t *testing.T) {
	eachGolden(t, func(t *testing.T, g golden) {
		for _, retraction := range retractions {
			if retraction == graph.Frame || g.arch == model.Paper {
				g.check(g.options(retraction, true), func(outputs ...*G.Node) [][]float64 {
					return tapetest.Run(t, outputs...)
				})
			}
		}
	})
}
