package estimate

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/classify"
	"github.com/spdopt/spdopt/train/estimate/internal/prepare"
)

// A Classifier labels matrices, or epochs.
type Classifier struct {
	model     classify.Model
	reference *mat.SymDense // set by Calibrate
}

// Advice returns the notes of the fit. They are not saved.
func (c *Classifier) Advice() []spd.Note { return slices.Clone(c.model.Notes) }

// Method returns the method that was fitted, which is never [ClassAuto].
func (c *Classifier) Method() ClassMethod { return c.model.Method }

// Classes returns the labels in label order: by value if all are numbers, and else by their bytes.
func (c *Classifier) Classes() []string { return slices.Clone(c.model.Classes) }

// Means returns the class means, in the order of Classes. Only [ClassNearestMean] has any.
func (c *Classifier) Means() batch.Matrices { return c.model.Means() }

// Linear is what [ClassLDA] has learned: a class's score is its row of Weights times the tangent features at the
// Reference, plus its offset. With two classes there is one row, for the second's score less the first's.
type Linear struct {
	Weights *mat.Dense
	Complex bool // each two of its columns are for a real and an imaginary part
	Offsets []float64
	// Patterns lays each row out over the pairs of channels, as the matrix W for which that product is
	// tr(W·logm(R^-½ X R^-½)).
	Patterns  spd.Matrices
	Reference spd.Matrices
}

// Linear returns the weights of [ClassLDA], and refuses any other method.
func (c *Classifier) Linear() (Linear, error) {
	linear, err := c.model.Linear()
	return Linear(linear), err
}

// Removed returns the number of dimensions in the null space that the training matrices share. It is projected
// out of every matrix, in fitting and afterwards.
func (c *Classifier) Removed() int { return c.model.Removed() }

// Recentres reports whether the classifier moves the mean of each recording to the identity.
func (c *Classifier) Recentres() bool { return c.model.Recenter && c.reference == nil }

// Predict returns a label for each matrix. A classifier that recentres takes x to be one whole recording,
// unless it came from Calibrate.
func (c *Classifier) Predict(ctx context.Context, x Stack) ([]string, error) {
	return c.PredictRecordings(ctx, x, nil)
}

// PredictRecordings is Predict, for a classifier that recentres, on the matrices of several recordings.
// It takes the name of each one's recording.
func (c *Classifier) PredictRecordings(ctx context.Context, x Stack, recordings []string) ([]string, error) {
	out, err := c.Apply(ctx, Input{Matrices: x, Recordings: recordings})
	if err != nil {
		return nil, err
	}
	return out.Labels.Strings(), nil
}

// Takes implements [Predictor].
func (c *Classifier) Takes() Data { return dataOf(c.model.Steps) }

// Apply implements [Predictor]. It gives labels, and their probabilities if they are asked for. The features of
// [ClassNearestMean] are the distances to its means.
func (c *Classifier) Apply(ctx context.Context, in Input) (out Output, err error) {
	m, samples := c.model, in.samples(c.model.Hermitian)
	n, columns := samples.Matrices.Len(), in.results(len(m.Classes))
	if err := m.Admit(ctx, samples.Matrices, m.Size(), memory.Table(n, columns)+m.ScoresMemory(n)); err != nil {
		return out, err
	}

	steps := m.Steps
	steps.Recenter = c.Recentres()
	x, notes, err := steps.Ready(ctx, samples, m.Size(), c.reference)
	if err != nil {
		return out, err
	}
	if steps.Recenter && samples.Calibration.Len() == 0 {
		notes = append(notes, m.Imbalance(in.Truth, in.Recordings)...)
	}

	if in.Transform && m.Method == ClassNearestMean {
		out.Features, err = m.Distances(ctx, samples.Matrices, x)
	} else {
		out, err = c.finish(ctx, x, columns > 0)
	}
	out.tell(notes...)
	return out, err
}

// WithMeans returns a classifier of [ClassNearestMean] that has other means, in the order of Classes.
func (c *Classifier) WithMeans(ctx context.Context, means Stack) (*Classifier, error) {
	settings := c.model.Settings
	old, given := settings.Of(c.Means()), stackOf(means, settings.Hermitian)
	if given.Len() != old.Len() || given.Size() != old.Size() {
		return nil, fault.Inputf("the means must be %d matrices of %d×%[2]d", old.Len(), old.Size())
	}

	steps, given, err := settings.Around(ctx, given)
	if err != nil {
		return nil, err
	}
	settings.Steps = steps
	return &Classifier{model: classify.OfMeans(settings, given.Forms())}, nil
}

// Calibrate returns a classifier for the recording that the unlabelled matrices x come from. It recentres
// by their mean, and so can label further matrices one at a time. Save leaves the calibration out.
func (c *Classifier) Calibrate(ctx context.Context, x Stack) (*Classifier, error) {
	mean, err := c.model.Calibration(ctx, stackOf(x, c.model.Hermitian), c.model.Size())
	if err != nil {
		return nil, err
	}
	return &Classifier{model: c.model, reference: mean}, nil
}

func (c *Classifier) prepared() (prepare.Steps, int) { return c.model.Steps, c.model.Size() }

func (c *Classifier) finish(ctx context.Context, x spd.Matrices, probabilities bool) (Output, error) {
	labelling, err := c.model.Label(ctx, x, probabilities)
	return outputOf(labelling), err
}

func outputOf(l classify.Labelling) Output {
	return Output{Labels: l.Labels, Probabilities: l.Probabilities, Advice: l.Notes, logOdds: l.LogOdds}
}

// Save writes the classifier to a file that [Load] reads. Its kind is the name of the method.
func (c *Classifier) Save(path string) error { return c.model.Save(path) }

func loadClassifier(f *archive.File) (Model, error) {
	model, err := classify.Load(f)
	if err != nil {
		return nil, err
	}
	return &Classifier{model: model}, nil
}
