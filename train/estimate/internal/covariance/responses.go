package covariance

import (
	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

// MeanResponses returns one matrix that has the mean epoch of each class, one above the other. The classes are those of
// the listed epochs.
func MeanResponses(epochs batch.Matrices, index []int, classes dataset.Labels) batch.Matrices {
	means := batch.New(len(classes.Names), epochs.Rows, epochs.Cols)
	for k, members := range pick.Members(classes.Class, means.N) {
		for _, i := range members {
			floats.AddScaled(means.At(k), 1/float64(len(members)), epochs.At(index[i]))
		}
	}
	return batch.Of(means.Data, 1, means.N*means.Rows, means.Cols)
}

// CheckEpochs finds a faulty epoch before it spoils a mean response, and with that all the others.
func CheckEpochs(epochs batch.Matrices) error {
	if err := (Options{Method: OAS}).check(epochs); err != nil {
		return err
	}
	for i := range epochs.N {
		if err := checkFinite(epochs.Slice(i, i+1), 1); err != nil {
			return fault.Inputf("epoch %d: %w", i+1, err)
		}
	}
	return nil
}
