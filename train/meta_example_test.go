package train_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"os"
	"path/filepath"

	"gonum.org/v1/gonum/mat"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
)

// Meta-train on a family of your own, save the optimizer, and use it on a new problem.
func ExampleMeta() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	// The problem of fitting M to a matrix T, with the loss |M − T|².
	fit := func(angle float64) tasks.Problem {
		target := mat.NewSymDense(2, []float64{3 + math.Cos(angle), math.Sin(angle), math.Sin(angle), 2})
		return tasks.Func(2, func(m, grad *mat.SymDense) float64 {
			var miss mat.SymDense
			miss.ScaleSym(-1, target)
			miss.AddSym(&miss, m)
			if grad != nil {
				grad.ScaleSym(2, &miss)
			}
			return math.Pow(mat.Norm(&miss, 2), 2)
		})
	}
	family, err := tasks.FamilyOf(fit(0), fit(1), fit(2), fit(3), fit(4), fit(5))
	check(err)

	ctx := context.Background()
	untrained, err := train.Untrained(ctx, model.Architecture{Name: model.Frame}, family, 1)
	check(err)
	trained, err := train.Meta(ctx, untrained, []tasks.Family{family}, train.MetaOptions{Iters: 300, Horizon: 20})
	check(err)

	folder, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(folder)
	path := filepath.Join(folder, "optimizer.safetensors")
	check(trained.Optimizer.Save(path))
	loaded, err := model.Load(path)
	check(err)

	before, err := train.Minimize(ctx, fit(2.5), train.Options{Optimizer: untrained, Steps: 15})
	check(err)
	after, err := train.Minimize(ctx, fit(2.5), train.Options{Optimizer: loaded, Steps: 15})
	check(err)
	fmt.Println("training made the loss ten times lower:", after.Loss < before.Loss/10)
	// Output: training made the loss ten times lower: true
}

// Compose a new optimizer from one matrix LSTM, and train it with the stock loop.
func ExampleMeta_composed() {
	const d = 3
	rule := graph.Rule{
		Weights: []graph.Weight{
			model.GateWeights("x", d, 0.3, 1),
			model.GateWeights("h", d, 0.3, 1),
			{Name: "log rate", Shape: []int{1}, Data: []float64{-1}},
		},
		State: func(d int) []op.Result {
			matrix := op.Result{Shape: []int{d, d}, Symmetric: true}
			return []op.Result{matrix, matrix}
		},
		Update: func(in graph.Inputs) (*G.Node, []*G.Node) {
			c, h := model.MatrixLSTM(in.Weights["x"], in.Weights["h"], in.Frame, in.State[0], in.State[1])
			step := alg.ScaleEach(alg.Exp(in.Weights["log rate"]), alg.Add(h, in.Frame))
			return alg.Bound(alg.Scale(-0.1, step), 2), []*G.Node{c, h}
		},
	}
	untrained, err := model.Compose("one cell", d, rule)
	if err != nil {
		log.Fatal(err)
	}
	family, err := tasks.Nearness(tasks.NearnessOptions{Dim: d, Members: 32})
	if err != nil {
		log.Fatal(err)
	}
	result, err := train.Meta(context.Background(), untrained, []tasks.Family{family},
		train.MetaOptions{Iters: 100, Horizon: 30, Rate: 0.02, Retraction: graph.Frame})
	if err != nil {
		log.Fatal(err)
	}
	first, last := result.Validations[0], result.Validations[len(result.Validations)-1]
	fmt.Println(result.Optimizer.Name(), "improved:", last.Score < first.Score-1)
	// Output: one cell improved: true
}
