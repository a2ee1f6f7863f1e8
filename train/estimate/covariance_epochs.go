package estimate

import (
	"cmp"
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate/internal/covariance"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
	"github.com/spdopt/spdopt/train/estimate/internal/prepare"
)

// An EpochMethod is a way to turn an epoch into a matrix. EpochsPlain and EpochsERP shrink by [CovarianceOAS], unless
// the estimator has a Shrinkage of its own. It is a string.
type EpochMethod = prepare.Epochs

const (
	// EpochsPlain takes the covariance of the channels.
	EpochsPlain EpochMethod = prepare.Plain
	// EpochsSample is EpochsPlain with no shrinkage, for epochs that have many more samples than channels.
	EpochsSample EpochMethod = prepare.Sample
	// EpochsERP first stacks the mean epoch of each class above the channels, so that the covariance tells how like
	// each the epoch is. It is for responses that keep time with an event.
	EpochsERP EpochMethod = prepare.ERP
	// EpochsXdawn is EpochsERP on a few combinations of the channels, found by [Xdawn]. It suits many channels.
	EpochsXdawn EpochMethod = prepare.Xdawn
)

// MeanResponses returns one matrix that has the mean epoch of each class, one above the other in label order.
func MeanResponses(epochs batch.Matrices, labels []string) (batch.Matrices, error) {
	classes, err := classesOfEpochs(epochs, labels)
	if err != nil {
		return batch.Matrices{}, err
	}
	return covariance.MeanResponses(epochs, pick.UpTo(epochs.N), classes), nil
}

func classesOfEpochs(epochs batch.Matrices, labels []string) (dataset.Labels, error) {
	classes, err := pick.Classes(epochs.N, labels, "labels")
	return classes, cmp.Or(err, covariance.CheckEpochs(epochs))
}

// Xdawn finds, for each class, the combinations of the channels in which its mean response is strongest beside the
// whole signal (Rivet, Souloumiac, Attina and Gibert, 2009). The channels may depend on each other.
type Xdawn struct {
	Filters  int              // for each class; by default 2, and at most as many as the channels are independent
	Classes  []string         // that get filters; by default all, in label order
	Method   CovarianceMethod // for the responses and the signal; by default CovarianceSample
	Baseline mat.Matrix       // if given, the signal's covariance
}

// XdawnFilters has three matrices, each with a row for each filter, class by class. The first two go into
// [CovarianceOptions].
type XdawnFilters struct {
	Filters   batch.Matrices // over the channels, of length 1
	Responses batch.Matrices // over time: the class's mean response, filtered
	Patterns  batch.Matrices // over the channels: how the filter's source shows in each
}

// Fit learns from a label for each epoch.
func (o Xdawn) Fit(ctx context.Context, epochs batch.Matrices, labels []string) (XdawnFilters, error) {
	classes, err := classesOfEpochs(epochs, labels)
	if err = cmp.Or(err, memory.Admit(ctx, covariance.XdawnMemory(epochs), epochs.Data)); err != nil {
		return XdawnFilters{}, err
	}
	filters, err := covariance.Xdawn(o).Fit(ctx, epochs, pick.UpTo(epochs.N), classes)
	return XdawnFilters(filters), err
}
