package estimate

import (
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate/internal/prepare"
)

// A Predictor is a model of any kind, seen as a map from data to results. Every model of this package is one.
type Predictor interface {
	Model
	Takes() Data
	Apply(ctx context.Context, in Input) (Output, error)
}

// Data is a kind of samples.
type Data string

// The kinds of samples. Those of DataHermitian are given as real forms, by [spd.Hermitian.Real].
const (
	DataMatrices  Data = "matrices"
	DataHermitian Data = "hermitian"
	DataEpochs    Data = "epochs"
	DataRows      Data = "rows"
)

// An Input is samples for a [Predictor]: a Table if it takes rows, and else Matrices.
type Input struct {
	Table    dataset.Table
	Matrices Stack

	// For a model that recentres, Recordings names the recording of each sample; or Calibration has other
	// samples of the one recording, whose mean is used. With neither, the samples are one whole recording.
	Recordings  []string
	Calibration Stack
	// Follow recentres each sample by the mean of those so far, as a [Follower] does.
	Follow bool
	// Truth may have the samples' labels. They change no result, but let the model see more to warn of.
	Truth []string

	// Emit, if given, is handed the features of a [Tangent], some rows at a time and in order, and the Output has none.
	Emit func(rows *mat.Dense) error

	Probabilities bool // asks for those of the labels
	Transform     bool // asks a model that has both for features, and not labels
}

func dataOf(steps prepare.Steps) Data {
	switch {
	case steps.Epochs != "":
		return DataEpochs
	case steps.Hermitian:
		return DataHermitian
	}
	return DataMatrices
}

// samples is told whether the model is complex.
func (in Input) samples(hermitian bool) prepare.Samples {
	return prepare.Samples{
		Matrices:    stackOf(in.Matrices, hermitian),
		Calibration: stackOf(in.Calibration, hermitian),
		Recordings:  in.Recordings,
		Follow:      in.Follow,
	}
}

// results counts the numbers for each sample, beside its label. The AUC of two classes needs their probabilities.
func (in Input) results(classes int) int {
	if in.Probabilities || in.Transform || in.Truth != nil && classes == 2 {
		return classes
	}
	return 0
}

// ErrCalibration matches an error whose cause is in an [Input]'s Calibration.
var ErrCalibration = prepare.ErrCalibration

// An Output has either Labels or Features, with a row for each sample.
type Output struct {
	Labels        dataset.Labels // its Names are all the model's classes
	Probabilities *mat.Dense     // a column for each class
	LogDensities  []float64      // of a mixture, whose labels are its components

	Features *mat.Dense
	Complex  bool // each two columns of Features are a real and an imaginary part

	Advice []spd.Note // what the user should know

	logOdds []float64 // of the second of two classes, which still differ where the probabilities are rounded alike
}

func (o *Output) tell(notes ...fault.Note) { o.Advice = append(o.Advice, notes...) }
