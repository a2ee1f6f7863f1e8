package train_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
)

// A loss of your own needs its value and its Euclidean gradient. This one is ‖M − A‖².
func ExampleMinimize() {
	a := mat.NewSymDense(2, []float64{2, 1, 1, 3})
	problem := tasks.Func(2, func(m, grad *mat.SymDense) float64 {
		var difference mat.SymDense
		difference.ScaleSym(-1, a)
		difference.AddSym(&difference, m)
		if grad != nil {
			grad.ScaleSym(2, &difference)
		}
		return math.Pow(mat.Norm(&difference, 2), 2)
	})
	result, err := train.Minimize(context.Background(), problem, train.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n%.4f\n", result.Stop, mat.Formatted(result.Point.Matrices.Sym(0)))
	// Output:
	// converged
	// ⎡2.0000  1.0000⎤
	// ⎣1.0000  3.0000⎦
}

// A solver without a step size is tuned, and any other runs as it is. Print the comparison for its table.
func ExampleCompare() {
	family, err := tasks.Nearness(tasks.NearnessOptions{Dim: 4, Batch: 16})
	if err != nil {
		log.Fatal(err)
	}
	comparison, err := train.Compare(context.Background(), family.Problem(), train.CompareOptions{
		Solvers: []model.Optimizer{model.RSGD{}, model.RSGD{Rate: 0.001}, model.RLBFGS{}},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, s := range comparison.Solvers {
		fmt.Printf("%s, tuned: %t, solved: %t\n", s.Name, s.TunedFor != "", s.LossAt(100)-comparison.Optimum < 1e-10)
	}
	// Output:
	// rsgd, tuned: true, solved: true
	// rsgd, tuned: false, solved: false
	// rlbfgs, tuned: false, solved: true
}
