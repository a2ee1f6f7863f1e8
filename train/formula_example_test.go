package train_test

import (
	"context"
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
)

// Tyler's estimator finds the shape of the rows' scatter from their directions alone, so the far one counts no more
// than the others.
func ExampleMinimize_formula() {
	rows := mat.NewDense(4, 2, []float64{2, 0, 0, 1, 2, 1, 2000, -1000})
	problem, err := tasks.Formula{Dim: 2, Rows: rows, Batch: 2, Loss: func(t tasks.Terms) (*G.Node, error) {
		distances := alg.Quadratic(t.Rows, G.Must(ops.Inverse(t.Matrices)))
		return alg.Add(alg.Scale(2, alg.Mean(alg.Log(distances))), G.Must(ops.LogDet(t.Matrices))), nil
	}}.Problem()
	if err != nil {
		log.Fatal(err)
	}
	for _, solver := range []model.Optimizer{model.Auto{}, model.RTR{}} {
		result, err := train.Minimize(context.Background(), problem, train.Options{Optimizer: solver})
		if err != nil {
			log.Fatal(err)
		}
		m := result.Point.Matrices.Sym(0)
		fmt.Printf("%s: %s, with variances in the ratio %.4f\n", solver.Name(), result.Stop, m.At(0, 0)/m.At(1, 1))
	}
	// Output:
	// auto: converged, with variances in the ratio 4.0000
	// rtr: converged, with variances in the ratio 4.0000
}
