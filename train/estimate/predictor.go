package estimate

import (
	"context"
	"errors"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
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

// results counts the numbers to give for each sample, beside its label. The AUC of two classes needs their probabilities.
func (in Input) results(classes int) int {
	if in.Probabilities || in.Transform || in.Truth != nil && classes == 2 {
		return classes
	}
	return 0
}

func (in Input) calibrates() bool { return stackOf(in.Calibration, false).Len() > 0 }

// ErrCalibration matches an error whose cause is in an [Input]'s Calibration.
var ErrCalibration = errors.New("the calibration")

// An Output has either Labels or Features, with a row for each sample.
type Output struct {
	Labels        dataset.Labels // its Names are all the model's classes
	Probabilities *mat.Dense     // a column for each class
	LogDensities  []float64      // of a mixture, whose labels are its components

	Features *mat.Dense
	Complex  bool // each two columns of Features are a real and an imaginary part

	Advice []fault.Note // what the user should know

	logOdds []float64 // of the second of two classes, which still differ where the probabilities are rounded alike
}

func (o *Output) tell(notes ...fault.Note) {
	o.Advice = append(o.Advice, notes...)
}

// newOutput has room for the labels of n samples.
func newOutput(classes []string, n int, probabilities bool) Output {
	out := Output{Labels: dataset.Labels{Names: classes, Class: make([]int, n)}}
	if probabilities {
		out.Probabilities = mat.NewDense(n, len(classes), nil)
	}
	if len(classes) == 2 {
		out.logOdds = make([]float64, n)
	}
	return out
}

// insert copies the labels and probabilities of a part, whose classes may be fewer, to the listed samples.
func (o Output) insert(index []int, part Output) {
	places, _ := dataset.Labels{Names: part.Labels.Names, Class: pick.UpTo(len(part.Labels.Names))}.In(o.Labels.Names)
	for i, at := range index {
		o.Labels.Class[at] = places.Class[part.Labels.Class[i]]
		for k := 0; o.Probabilities != nil && k < len(places.Class); k++ {
			o.Probabilities.Set(at, places.Class[k], part.Probabilities.At(i, k))
		}
		if part.logOdds != nil && o.logOdds != nil {
			o.logOdds[at] = part.logOdds[i]
		} else if o.logOdds != nil { // the part has one class
			o.logOdds[at] = math.Inf(2*o.Labels.Class[at] - 1)
		}
	}
}
