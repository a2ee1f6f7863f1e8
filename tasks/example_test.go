package tasks_test

import (
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
)

func ExampleCheckGradient() {
	// The loss tr(M²) has the gradient 2M.
	for _, factor := range []float64{2, 1} {
		problem := tasks.Func(3, func(m, grad *mat.SymDense) float64 {
			if grad != nil {
				grad.ScaleSym(factor, m)
			}
			norm := mat.Norm(m, 2)
			return norm * norm
		})
		check, err := tasks.CheckGradient(problem, tasks.CheckOptions{})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(check)
	}
	// Output:
	// the gradient is right: the Taylor error has slope 2.0
	// the gradient is wrong: the Taylor error has slope 1.0, not 2
}

func ExampleClustering() {
	// One class of two 1×1 matrices, whose centre is their geometric mean, 6.
	family, err := tasks.Clustering(batch.Of([]float64{4, 9}, 2, 1, 1), []int{0, 0}, 8)
	if err != nil {
		log.Fatal(err)
	}
	centre := tasks.Point{Matrices: batch.Of([]float64{6}, 1, 1, 1)}
	fmt.Printf("%.6f %.6f\n", family.Problem().Full(centre, tasks.Point{}), family.Optimum())
	// Output: 0.164402 0.164402
}
