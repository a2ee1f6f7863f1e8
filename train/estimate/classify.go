package estimate

import (
	"context"

	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/classify"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

// A ClassMethod is a way to classify matrices. Each takes the classes to be equally likely, however many
// training matrices they have. It is a string.
type ClassMethod = classify.Method

const (
	// ClassNearestMean gives a matrix the label of the nearest class mean.
	ClassNearestMean ClassMethod = classify.NearestMean
	// ClassLDA is linear discriminant analysis of the tangent features, with the shrinkage of Ledoit and Wolf.
	ClassLDA ClassMethod = classify.LDA
	// ClassKernel is ridge regression on the tangent features with a Gaussian kernel, tuned by leaving one out.
	ClassKernel ClassMethod = classify.Kernel
	// ClassAuto chooses among the others by cross-validation. It takes a later one only if that is clearly better.
	ClassAuto ClassMethod = classify.Auto
)

// ClassMethods lists the methods, with [ClassAuto] last.
func ClassMethods() []ClassMethod { return classify.Methods() }

// Classification fits a [Classifier].
type Classification struct {
	Method ClassMethod // by default ClassAuto
	Metric spd.Metric  // of the means, and for ClassNearestMean of the distances too

	// Shrinkage, Recenter and Recordings are as in [NearestMean].
	Shrinkage  float64
	Recenter   bool
	Recordings []string

	// Epochs, if given, makes the classifier take epochs, with a row for each channel, in place of matrices.
	Epochs EpochMethod
	// Filters is the number of those of [EpochsXdawn] for each class; by default 2.
	Filters int
	// Weights, if given, has each sample's weight in its class's mean. Only ClassNearestMean takes them.
	Weights []float64
	// Hermitian says that a [Stack] that is a plain array holds the real forms of complex matrices.
	Hermitian bool

	// Groups and Seed are those of the [Folds] by which ClassAuto chooses.
	Groups []string
	Seed   uint64
}

// Fit learns from a label for each matrix.
func (o Classification) Fit(ctx context.Context, x Stack, labels []string) (*Classifier, error) {
	model, err := classify.Options(o).Fit(ctx, stackOf(x, o.Hermitian), labels)
	if err != nil {
		return nil, err
	}
	return &Classifier{model: model}, nil
}

// CheckTest finds, without the fit to x, any fault that its classifier would find in labelled test data.
func (o Classification) CheckTest(ctx context.Context, x Stack, labels []string, test Input) error {
	train := stackOf(x, o.Hermitian)
	return classify.Options(o).CheckTest(ctx, train, labels, test.samples(train.IsHermitian()), test.Truth)
}

// CrossValidate repeats the whole fit, its choices included, without each fold, and predicts that fold.
// Recentring, which uses no labels, sees each recording whole. The folds' Groups, if any, replace those of o.
func (o Classification) CrossValidate(ctx context.Context, x Stack, labels []string, folds Folds) (Evaluation, error) {
	all, accuracies, err := classify.Options(o).CrossValidate(ctx, stackOf(x, o.Hermitian), labels, pick.Folds(folds))
	if err != nil {
		return Evaluation{}, err
	}
	e, err := Evaluate(outputOf(all), labels)
	e.Folds = accuracies
	return e, err
}

// NearestMean fits a [Classifier]: the minimum distance to the mean (MDM) of Barachant et al. It is short for a
// [Classification] by [ClassNearestMean].
type NearestMean struct {
	Metric spd.Metric
	// Shrinkage, from 0 to 1, is applied by [spd.Shrink] to every matrix, in fitting and in prediction.
	Shrinkage float64
	// Recenter moves the mean of each recording to the identity, in fitting and in prediction, which removes
	// much of what differs between sessions and people. It uses no labels, and needs each recording to
	// hold the classes in like proportions.
	Recenter bool
	// Recordings names the recording of each training matrix, for Recenter. If nil, they are all one.
	Recordings []string
}

func (o NearestMean) whole() Classification {
	return Classification{
		Method: ClassNearestMean, Metric: o.Metric,
		Shrinkage: o.Shrinkage, Recenter: o.Recenter, Recordings: o.Recordings,
	}
}

// Fit finds the mean of each class, given a label for each matrix.
func (o NearestMean) Fit(ctx context.Context, x Stack, labels []string) (*Classifier, error) {
	return o.whole().Fit(ctx, x, labels)
}

// CrossValidate scores the classifier on matrices that it was not fitted to. Recentring, which uses no
// labels, sees each recording whole.
func (o NearestMean) CrossValidate(ctx context.Context, x Stack, labels []string, folds Folds) (Score, error) {
	e, err := o.whole().CrossValidate(ctx, x, labels, folds)
	return e.Score, err
}
