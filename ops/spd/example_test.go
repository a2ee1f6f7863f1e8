package spd_test

import (
	"context"
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
)

func ExampleMean() {
	x := batch.Of([]float64{2, 1, 1, 2, 3, 0, 0, 1}, 2, 2, 2)
	mean, err := spd.Mean(context.Background(), x, spd.MeanOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.4f\n", mat.Formatted(mean.Matrix))
	// Output:
	// ⎡2.3146  0.4629⎤
	// ⎣0.4629  1.3887⎦
}

func ExampleDistance() {
	a, b := mat.NewSymDense(2, []float64{2, 1, 1, 2}), mat.NewDiagDense(2, []float64{3, 1})
	distance, err := spd.Distance(spd.AffineInvariant, a, b)
	fmt.Printf("%.6f %v\n", distance, err)
	// Output: 1.124817 <nil>
}

func ExampleSqrt() {
	root, err := spd.Sqrt(context.Background(), mat.NewSymDense(2, []float64{5, 4, 4, 5}), spd.SqrtOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.3f\n", mat.Formatted(root.Matrix))
	// Output:
	// ⎡2.000  1.000⎤
	// ⎣1.000  2.000⎦
}

func ExampleValidate() {
	fmt.Println(spd.Validate(batch.Of([]float64{1, -1, -1, 1}, 1, 2, 2)))
	// Output: matrix 1 has rank 1 of 2; try a shrinkage of 0.1, or remove it
}
