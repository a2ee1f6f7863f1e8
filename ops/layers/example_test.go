package layers_test

import (
	"cmp"
	"fmt"
	"log"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/layers"
	"github.com/spdopt/spdopt/ops/op"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/tasks/geometry"
)

func network(x *G.Node, w G.Nodes, normalise func(x, bias *G.Node) *G.Node) *G.Node {
	x = layers.ReEig(layers.BiMap(x, w[0]), 1e-4)
	return layers.Linear(layers.LogEig(normalise(layers.BiMap(x, w[1]), w[2])), w[3], w[4])
}

// classify trains a network that takes matrices down to the sizes a and b, and returns its classes for other matrices.
func classify(x, other batch.Matrices, labels dataset.Labels, a, b int, seed uint64) ([]int, error) {
	const size = 32
	g := G.NewGraph()
	classes := len(labels.Names)
	norm := &layers.BatchNorm{}
	eye := func(rows, cols int) *G.Node {
		return op.Input(g, geometry.NewPoint(geometry.Stiefel{Rows: rows, Cols: cols}).Value, rows, cols)
	}
	w := G.Nodes{eye(x.Rows, a), eye(a, b), eye(b, b), op.Input(g, make([]float64, b*b*classes), b*b, classes),
		op.Input(g, make([]float64, classes), classes)}
	some, truth := batch.New(size, x.Rows, x.Rows), make([]float64, size*classes)
	loss := layers.CrossEntropy(network(op.Input(g, some.Data, size, x.Rows, x.Rows), w, norm.Train),
		op.Input(g, truth, size, classes))
	if _, err := G.Grad(loss, w...); err != nil {
		return nil, err
	}
	machine, nodes := G.NewTapeMachine(g, G.BindDualValues(w...)), G.NodesToValueGrads(w)
	defer machine.Close()

	// Our solvers keep the columns orthonormal and the bias positive definite. Gorgonia's own steps the rest.
	orthonormal := &model.Solver{Geometry: "stiefel", Optimizer: model.RAdam{Rate: 0.3, Decay: 0.03}}
	definite := &model.Solver{}
	adam := G.NewAdamSolver(G.WithLearnRate(0.003))
	random := rand.New(rand.NewPCG(seed, 0))
	for range 200 {
		clear(truth)
		for i := range size {
			k := random.IntN(x.N)
			copy(some.At(i), x.At(k))
			truth[i*classes+labels.Class[k]] = 1
		}
		machine.Reset()
		err := cmp.Or(machine.RunAll(), orthonormal.Step(nodes[:2]), definite.Step(nodes[2:3]), adam.Step(nodes[3:]))
		if err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(orthonormal.Settle(nodes[:2]), definite.Settle(nodes[2:3])); err != nil {
		return nil, err
	}
	program, err := graph.Compile(func(g *G.ExprGraph) []*G.Node {
		var trained G.Nodes
		for _, weight := range w {
			trained = append(trained, op.Input(g, weight.Value().Data().([]float64), weight.Shape()...))
		}
		return []*G.Node{network(op.Input(g, other.Data, other.N, other.Rows, other.Cols), trained, norm.Apply)}
	})
	if err != nil {
		return nil, err
	}
	scores, err := program.Run()
	predicted := make([]int, other.N)
	for i := 0; err == nil && i < other.N; i++ {
		predicted[i] = floats.MaxIdx(scores[0][i*classes:][:classes])
	}
	return predicted, err
}

func accuracy(predicted, truth []int) (share float64) {
	for i, class := range truth {
		if predicted[i] == class {
			share += 1 / float64(len(truth))
		}
	}
	return share
}

// Train a network on descriptors of three textures.
func Example() {
	known, unseen := dataset.Textures()
	for _, x := range []batch.Matrices{known.Matrices, unseen.Matrices} {
		floats.Scale(1e4, x.Data) // so that few eigenvalues are below ReEig's floor
	}
	predicted, err := classify(known.Matrices, unseen.Matrices, known.Labels, 5, 4, 1)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("over 98% right:", accuracy(predicted, unseen.Labels.Class) > 0.98)
	// Output: over 98% right: true
}
