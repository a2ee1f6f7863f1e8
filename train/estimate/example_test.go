package estimate_test

import (
	"context"
	"fmt"
	"log"
	"sync"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate"
)

// Let cross-validation choose the method, and score the result on other data.
func ExampleClassification() {
	ctx := context.Background()
	train, test := dataset.Textures()
	classifier, err := estimate.Classification{}.Fit(ctx, train.Matrices, train.Labels.Strings())
	if err != nil {
		log.Fatal(err)
	}
	out, err := classifier.Apply(ctx, estimate.Input{Matrices: test.Matrices, Probabilities: true})
	if err != nil {
		log.Fatal(err)
	}
	score, err := estimate.Evaluate(out, test.Labels.Strings())
	fmt.Println(classifier.Method(), score.Correct, "of", score.Total, err)
	// Output: lda 314 of 315 <nil>
}

// Fit a classifier, and predict from many goroutines.
func ExampleNearestMean() {
	ctx := context.Background()
	train, test := dataset.Textures()
	classifier, err := estimate.NearestMean{}.Fit(ctx, train.Matrices, train.Labels.Strings())
	if err != nil {
		log.Fatal(err)
	}
	labels := make([]string, test.Matrices.N)
	var wg sync.WaitGroup
	for i := range labels {
		wg.Go(func() {
			one, err := classifier.Predict(ctx, test.Matrices.Slice(i, i+1))
			if err != nil {
				log.Fatal(err)
			}
			labels[i] = one[0]
		})
	}
	wg.Wait()
	right := 0
	for i, truth := range test.Labels.Strings() {
		if labels[i] == truth {
			right++
		}
	}
	fmt.Println(classifier.Classes(), right, "of", len(labels))
	// Output: [brick grass gravel] 314 of 315
}

func ExampleCovariances() {
	// One epoch of two channels, of which the second mirrors the first.
	epochs := batch.Of([]float64{1, -1, 1, -1, -1, 1, -1, 1}, 1, 2, 4)
	c, _, err := estimate.Covariances(context.Background(), epochs, estimate.CovarianceOptions{Shrinkage: 0.1})
	fmt.Printf("%.2f %v\n", c.Data, err)
	// Output: [1.00 -0.90 -0.90 1.00] <nil>
}

func ExampleMetricLearner() {
	table, err := dataset.ReadTable("../../testdata/wine.csv", "")
	if err != nil {
		log.Fatal(err)
	}
	metric, err := estimate.MetricLearner{}.Fit(context.Background(), table)
	if err != nil {
		log.Fatal(err)
	}
	labels, err := metric.Predict(context.Background(), table.Take([]int{0, 100, 177}))
	fmt.Println(metric.Matrix().SymmetricDim(), labels, err)
	// Output: 13 [0 1 2] <nil>
}

func ExampleLoad() {
	model, err := estimate.Load("../../testdata/nearest-mean.safetensors")
	if err != nil {
		log.Fatal(err)
	}
	if classifier, ok := model.(*estimate.Classifier); ok {
		fmt.Println(classifier.Classes())
	}
	// Output: [ok paper rock scissors]
}
