package layers_test

import (
	"context"
	"fmt"
	"log"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/layers"
	"github.com/spdopt/spdopt/ops/op"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/tasks/geometry"
	"github.com/spdopt/spdopt/train"
)

func network(x *G.Node, w G.Nodes, normalise func(x, bias *G.Node) *G.Node) *G.Node {
	x = layers.ReEig(layers.BiMap(x, w[0]), 1e-4)
	return layers.Linear(layers.LogEig(normalise(layers.BiMap(x, w[1]), w[2])), w[3], w[4])
}

// pose returns the problem of training a network that takes matrices down to the sizes a and b.
func pose(x batch.Matrices, labels dataset.Labels, a, b int, norm *layers.BatchNorm) (tasks.Problem, error) {
	classes := len(labels.Names)
	weights := geometry.Product(
		geometry.Stiefel{Rows: x.Rows, Cols: a}, geometry.Stiefel{Rows: a, Cols: b}, geometry.AffineInvariant{Dim: b},
		geometry.Euclidean{Rows: b * b, Cols: classes, Scale: 0.05}, geometry.Euclidean{Rows: classes})
	return tasks.Formula{Geometry: weights, Stack: x, Rows: labels.OneHot(), Batch: 32, Loss: func(t tasks.Terms) (*G.Node, error) {
		return layers.CrossEntropy(network(t.Stack, t.Parts, norm.Train), t.Rows), nil
	}}.Problem()
}

// classify trains such a network, and returns its classes for other matrices.
func classify(ctx context.Context, x, other batch.Matrices, labels dataset.Labels, a, b int, seed uint64) ([]int, error) {
	classes, norm := len(labels.Names), &layers.BatchNorm{}
	problem, err := pose(x, labels, a, b, norm)
	if err != nil {
		return nil, err
	}
	trained, err := train.Minimize(ctx, problem, train.Options{Optimizer: model.RAdam{Rate: 0.3, Decay: 0.03}, Steps: 200, Seed: seed, NoRemaining: true})
	if err != nil {
		return nil, err
	}
	program, err := graph.Compile(func(g *G.ExprGraph) []*G.Node {
		var w G.Nodes
		for _, part := range trained.Point.Parts {
			w = append(w, op.Input(g, part.Data, part.Rows, part.Cols))
		}
		return []*G.Node{network(op.Input(g, other.Data, other.N, other.Rows, other.Cols), w, norm.Apply)}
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
	predicted, err := classify(context.Background(), known.Matrices, unseen.Matrices, known.Labels, 5, 4, 1)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("over 98% right:", accuracy(predicted, unseen.Labels.Class) > 0.98)
	// Output: over 98% right: true
}
