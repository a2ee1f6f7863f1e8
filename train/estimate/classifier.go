package estimate

import (
	"context"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/ops/work"
	"github.com/spdopt/spdopt/tasks/dataset"
)

const classifierKind = "nearest-mean"

// NearestMean fits a [Classifier]: the minimum distance to the mean (MDM) of Barachant et al.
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

// A Classifier gives a matrix the label of the nearest class mean.
type Classifier struct {
	settings  classifierSettings
	means     batch.Matrices
	reference *mat.SymDense // set by Calibrate
}

type classifierSettings struct {
	Metric  spd.Metric `json:"metric"`
	Classes []string   `json:"classes"`
	preparation
}

// Fit finds the mean of each class, given a label for each matrix.
func (o NearestMean) Fit(ctx context.Context, x batch.Matrices, labels []string) (*Classifier, error) {
	x, p, err := o.prepare(ctx, x, labels)
	if err != nil {
		return nil, err
	}
	return o.fit(ctx, x, dataset.NewLabels(labels), p)
}

// CrossValidate scores the classifier on matrices that it was not fitted to. Recentring, which uses no
// labels, sees each recording whole.
func (o NearestMean) CrossValidate(ctx context.Context, x batch.Matrices, labels []string, folds Folds) (Score, error) {
	splits, err := folds.split(dataset.NewLabels(labels).Class)
	if err != nil {
		return Score{}, err
	}
	x, p, err := o.prepare(ctx, x, labels)
	if err != nil {
		return Score{}, err
	}
	var score Score
	for _, s := range splits {
		c, err := o.fit(ctx, x.Take(s.train), dataset.NewLabels(pick(labels, s.train)), p)
		if err != nil {
			return Score{}, err
		}
		predicted, err := c.nearest(ctx, x.Take(s.test))
		if err != nil {
			return Score{}, err
		}
		score.add(matches(predicted, pick(labels, s.test)), len(s.test))
	}
	return score, nil
}

func (o NearestMean) prepare(ctx context.Context, x batch.Matrices, labels []string) (_ batch.Matrices, p preparation, err error) {
	classes, err := namesFor(x.N, labels, "labels")
	if err != nil {
		return x, p, err
	}
	if len(classes.Names) == 1 {
		return x, p, spd.Inputf("every matrix has the label %.40q; a classifier needs two classes or more", labels[0])
	}
	if p, err = newPreparation(ctx, x, o.Shrinkage, o.Recenter); err == nil {
		x, err = p.apply(ctx, x, o.Recordings)
	}
	return x, p, err
}

func (o NearestMean) fit(ctx context.Context, x batch.Matrices, classes dataset.Labels, p preparation) (*Classifier, error) {
	members := membersOf(classes.Class, len(classes.Names))
	c := &Classifier{
		settings: classifierSettings{o.Metric, classes.Names, p},
		means:    batch.New(len(members), x.Rows, x.Cols),
	}
	err := work.Each(ctx, len(members), func(k int) error {
		mean, err := meanOf(ctx, x.Take(members[k]), o.Metric, batch.Matrices{})
		if err != nil {
			return fmt.Errorf("class %.40q: %w", classes.Names[k], err)
		}
		copy(c.means.At(k), mean.Data)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Classes returns the labels in label order: by value if all are numbers, and else by their bytes.
func (c *Classifier) Classes() []string { return slices.Clone(c.settings.Classes) }

// Means returns the class means, in the order of Classes.
func (c *Classifier) Means() batch.Matrices { return c.settings.space.Lift(c.means.Clone()) }

// Removed returns the number of dimensions in the null space that the training matrices share. It is projected
// out of every matrix, in fitting and afterwards.
func (c *Classifier) Removed() int { return c.settings.space.Removed() }

// Recentres reports whether the classifier moves the mean of each recording to the identity.
func (c *Classifier) Recentres() bool { return c.settings.Recenter && c.reference == nil }

// Predict returns a label for each matrix. A classifier that recentres takes x to be one whole recording,
// unless it came from Calibrate.
func (c *Classifier) Predict(ctx context.Context, x batch.Matrices) ([]string, error) {
	return c.PredictRecordings(ctx, x, nil)
}

// PredictRecordings is Predict, for a classifier that recentres, on the matrices of several recordings.
// It takes the name of each one's recording.
func (c *Classifier) PredictRecordings(ctx context.Context, x batch.Matrices, recordings []string) ([]string, error) {
	if err := c.settings.checkSize(x, c.means.Rows); err != nil {
		return nil, err
	}
	p := c.settings.preparation
	if c.reference != nil && recordings != nil {
		return nil, spd.Inputf("a calibration is for one recording; give either it or the recordings")
	}
	p.Recenter = c.Recentres()
	x, err := p.apply(ctx, x, recordings)
	if err == nil && c.reference != nil {
		x, err = spd.Recenter(ctx, x, c.reference)
	}
	if err != nil {
		return nil, err
	}
	return c.nearest(ctx, x)
}

// Calibrate returns a classifier for the recording that the unlabelled matrices x come from. It recentres
// by their mean, and so can label further matrices one at a time. Save leaves the calibration out.
func (c *Classifier) Calibrate(ctx context.Context, x batch.Matrices) (*Classifier, error) {
	mean, err := c.settings.calibration(ctx, x, c.means.Rows)
	if err != nil {
		return nil, err
	}
	return &Classifier{c.settings, c.means, mean.Sym(0)}, nil
}

func (c *Classifier) nearest(ctx context.Context, x batch.Matrices) ([]string, error) {
	labels, block := make([]string, x.N), c.block()
	for from := 0; from < x.N; from += block {
		to := min(from+block, x.N)
		distances, err := spd.Distances(ctx, c.settings.Metric, x.Slice(from, to), c.means)
		if err != nil {
			return nil, err
		}
		for i := from; i < to; i++ {
			labels[i] = c.settings.Classes[floats.MinIdx(distances.RawRowView(i-from))]
		}
	}
	return labels, nil
}

// block is the number of matrices whose distances to all the means are held at once.
func (c *Classifier) block() int { return max(64, 1<<17/c.means.N) }

// Save writes the classifier to a file that [Load] reads.
func (c *Classifier) Save(path string) error {
	return c.settings.saveStack(path, classifierKind, c.settings, "means", c.means)
}

func loadClassifier(f *archive.File) (Model, error) {
	var c Classifier
	err := f.Decode(classifierKind, stackVersion, &c.settings)
	if err != nil {
		return nil, err
	}
	if c.means, err = c.settings.savedStack(f, "means", len(c.settings.Classes)); err != nil {
		return nil, err
	}
	return &c, nil
}
