// Package classify fits, cross-validates and applies the classifiers of matrices. Package estimate documents them.
package classify

import (
	"context"
	"slices"

	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
	"github.com/spdopt/spdopt/train/estimate/internal/prepare"
)

// A Method is a way to classify.
type Method string

// The methods.
const (
	NearestMean Method = "nearest-mean"
	LDA         Method = "lda"
	Kernel      Method = "kernel"
	Auto        Method = "auto"
)

// ManyClasses is the most for which a number is kept for each pair of classes, or each sample and class.
const ManyClasses = 1000

// A learner is all that there is to know of one method.
type learner struct {
	name    Method
	version int // the newest of its files; docs/formats.md has what the older ones lack
	fit     func(context.Context, *trainingSet) (rule, error)
	load    func(*archive.File, Settings) (rule, error)
	memory  func(n, d, classes int) float64 // of a fit, beside that of a mean
}

// A rule is what a method has learned. It sees matrices that have been prepared.
type rule interface {
	// scores has a row for each matrix: the logarithms of the classes' probabilities, but for a constant.
	scores(ctx context.Context, x batch.Matrices) (batch.Matrices, error)
	Size() int // of the matrices
	Put(f *archive.File)
}

// learners lists the methods, the simplest first.
var learners = []learner{
	{NearestMean, 4, fitNearest, loadNearest, nearestMemory},
	{LDA, 2, fitLDA, loadLDA, ldaMemory},
	{Kernel, 2, fitKernel, loadKernel, kernelMemory},
}

// Methods lists the methods, with [Auto] last.
func Methods() (names []Method) {
	for _, l := range learners {
		names = append(names, l.name)
	}
	return append(names, Auto)
}

func learnerOf(name Method) (learner, bool) {
	i := slices.IndexFunc(learners, func(l learner) bool { return l.name == name })
	if i < 0 {
		return learner{}, false
	}
	return learners[i], true
}

// Options is estimate.Classification.
type Options struct {
	Method     Method
	Metric     spd.Metric
	Shrinkage  float64
	Recenter   bool
	Recordings []string
	Epochs     prepare.Epochs
	Filters    int
	Weights    []float64
	Hermitian  bool
	Groups     []string
	Seed       uint64
}

func (o Options) steps() prepare.Steps {
	return prepare.Steps{
		Shrinkage: o.Shrinkage,
		Recenter:  o.Recenter,
		Epochs:    o.Epochs,
		Singular:  takesSingular(o.Method, o.Metric, o.Recenter),
	}
}

// Fit learns from a label for each matrix.
func (o Options) Fit(ctx context.Context, x spd.Matrices, labels []string) (Model, error) {
	s, err := o.study(ctx, x, labels)
	if err != nil {
		return Model{}, err
	}
	all := pick.UpTo(x.Len())
	t, _, err := s.trainingSet(ctx, all)
	if err != nil {
		return Model{}, err
	}

	if o.Recenter {
		t.settings.Shares = sharesOf(t.class, len(t.settings.Classes))
		t.notes = append(t.notes, t.settings.Imbalance(labels, o.Recordings)...)
	}
	return s.fit(ctx, t, all)
}

// CheckTest finds, without the fit to x, any fault that its classifier would find in labelled test data.
func (o Options) CheckTest(
	ctx context.Context, x spd.Matrices, labels []string, test prepare.Samples, truth []string,
) error {
	p, _, err := o.steps().Fit(ctx, x, nil)
	if err != nil {
		return nil //nolint:nilerr // the fit reports it
	}
	if _, err := dataset.NewLabels(truth).In(dataset.NewLabels(labels).Names); err != nil {
		return err
	}

	if p.Epochs == prepare.Xdawn { // with no filters yet, the channels may have any rank
		p.Epochs = prepare.Plain
	}
	_, _, err = p.Ready(ctx, test, x.Forms().Rows-p.Space.Removed(), nil)
	return err
}

// CrossValidate labels each fold by a whole fit to the others. It returns the accuracy of each fold too.
func (o Options) CrossValidate(
	ctx context.Context, x spd.Matrices, labels []string, folds pick.Folds,
) (all Labelling, accuracies []float64, err error) {
	truth := dataset.NewLabels(labels)
	splits, err := folds.Split(truth.Class)
	if err != nil {
		return all, nil, err
	}
	if folds.Groups != nil {
		o.Groups = folds.Groups
	}
	s, err := o.study(ctx, x, labels)
	if err != nil {
		return all, nil, err
	}

	classes := len(truth.Names)
	probabilities := classes <= ManyClasses
	if probabilities { // of all the samples and of one fold, and the confusion matrix
		need := s.memory + memory.Table(x.Len()*3/2+classes, classes)
		if err := memory.Admit(ctx, need, x.Forms().Data); err != nil {
			return all, nil, err
		}
	}
	all = newLabelling(truth.Names, x.Len(), probabilities)
	all.Notes = loneClass(truth, folds.Groups)

	err = s.eachFold(ctx, pick.UpTo(x.Len()), splits, func(f fold) error {
		m, err := s.fit(ctx, f.train, f.Train)
		if err != nil {
			return err
		}
		part, err := m.Label(ctx, f.heldOut, probabilities)
		if err != nil {
			return err
		}

		all.insert(f.Test, part)
		right := pick.Matches(pick.From(all.Labels.Class, f.Test), pick.From(truth.Class, f.Test))
		accuracies = append(accuracies, float64(right)/float64(len(f.Test)))
		return nil
	})
	return all, accuracies, err
}
