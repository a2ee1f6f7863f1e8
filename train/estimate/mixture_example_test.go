package estimate_test

import (
	"context"
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/train/estimate"
)

func ExampleGaussianMixture() {
	ctx := context.Background()
	heights := mat.NewDense(8, 1, []float64{1, 2, 3, 2, 2, 10, 12, 14})
	m, err := estimate.GaussianMixture{Components: 2}.Fit(ctx, heights)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("weights %.3f, means %.1f\n", m.Weights(), m.Means().RawMatrix().Data)

	component, logDensity, err := m.Predict(ctx, mat.NewDense(2, 1, []float64{2.5, 20}))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("components %d, log-densities %.2f\n", component, logDensity)
	// Output:
	// weights [0.625 0.375], means [2.0 12.0]
	// components [0 1], log-densities [-1.24 -14.39]
}
