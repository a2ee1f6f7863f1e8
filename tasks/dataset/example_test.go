package dataset_test

import (
	"context"
	"fmt"
	"log"

	"github.com/spdopt/spdopt/tasks/dataset"
)

func ExampleReadTable() {
	wine, err := dataset.ReadTable("../../testdata/wine.csv", "label")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(wine.Rows.Dims())
	fmt.Println(wine.Columns[:2], wine.Labels.Names)
	// Output:
	// 178 13
	// [alcohol malic_acid] [0 1 2]
}

func ExampleReadMatrices() {
	covariances, err := dataset.ReadMatrices("../../testdata/emg.npy")
	if err != nil {
		log.Fatal(err)
	}
	labels, err := dataset.ReadLabels("../../testdata/emg_labels.csv")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(covariances.N, covariances.Rows, labels.Names)
	// Output: 144 8 [ok paper rock scissors]
}

// The components come from the training rows alone, and then serve the test rows too.
func ExampleFitPCA() {
	digits := dataset.Digits()
	train, test, err := dataset.Split(digits.Labels.Class, 1.0/3, 1)
	if err != nil {
		log.Fatal(err)
	}
	pca, err := dataset.FitPCA(context.Background(), digits.Take(train).Rows, 24)
	if err != nil {
		log.Fatal(err)
	}
	projected, err := pca.Transform(digits.Take(test).Rows)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(projected.Dims())
	// Output: 599 24
}

func ExamplePatchDescriptors() {
	pixels, err := dataset.ReadImage("../../testdata/brick.png")
	if err != nil {
		log.Fatal(err)
	}
	descriptors, err := dataset.PatchDescriptors(pixels, 32)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(descriptors.N, descriptors.Rows, descriptors.Cols)
	// Output: 16 5 5
}
