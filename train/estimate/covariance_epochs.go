package estimate

import (
	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

// An EpochMethod is a way to turn an epoch into a matrix. EpochsPlain and EpochsERP shrink by [CovarianceOAS], unless the
// estimator has a Shrinkage of its own.
type EpochMethod string

const (
	// EpochsPlain takes the covariance of the channels.
	EpochsPlain EpochMethod = "plain"
	// EpochsSample is EpochsPlain with no shrinkage, for epochs that have many more samples than channels.
	EpochsSample EpochMethod = "sample"
	// EpochsERP first stacks the mean epoch of each class above the channels, so that the covariance tells how like
	// each the epoch is. It is for responses that keep time with an event.
	EpochsERP EpochMethod = "erp"
	// EpochsXdawn is EpochsERP on a few combinations of the channels, found by [Xdawn]. It suits many channels.
	EpochsXdawn EpochMethod = "xdawn"
)

var epochMethods = []EpochMethod{EpochsPlain, EpochsSample, EpochsERP, EpochsXdawn}

// learns reports whether the method needs the labels, and so is fitted inside each fold.
func (m EpochMethod) learns() bool { return m == EpochsERP || m == EpochsXdawn }

// shrinks reports whether the method shrinks its covariances, which leaves them no null space.
func (m EpochMethod) shrinks() bool { return m == EpochsPlain || m == EpochsERP }

// MeanResponses returns one matrix that has the mean epoch of each class, one above the other in label order.
func MeanResponses(epochs batch.Matrices, labels []string) (batch.Matrices, error) {
	classes, err := namesFor(epochs.N, labels, "labels")
	if err == nil {
		err = checkEpochs(epochs)
	}
	if err != nil {
		return batch.Matrices{}, err
	}
	return meanResponses(epochs, pick.UpTo(epochs.N), classes), nil
}

func meanResponses(epochs batch.Matrices, index []int, classes dataset.Labels) batch.Matrices {
	means := batch.New(len(classes.Names), epochs.Rows, epochs.Cols)
	for k, members := range pick.Members(classes.Class, means.N) {
		for _, i := range members {
			floats.AddScaled(means.At(k), 1/float64(len(members)), epochs.At(index[i]))
		}
	}
	return batch.Of(means.Data, 1, means.N*means.Rows, means.Cols)
}

// checkEpochs finds a faulty epoch before it spoils a mean response, and with that all the others.
func checkEpochs(epochs batch.Matrices) error {
	if err := (CovarianceOptions{Method: CovarianceOAS}).check(epochs); err != nil {
		return err
	}
	scratch := batch.New(1, epochs.Rows, epochs.Cols)
	for i := range epochs.N {
		if _, err := centre(scratch, epochs.At(i), 1); err != nil {
			return fault.Inputf("epoch %d: %w", i+1, err)
		}
	}
	return nil
}
