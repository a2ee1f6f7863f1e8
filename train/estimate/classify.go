package estimate

import (
	"cmp"
	"context"
	"slices"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

// A ClassMethod is a way to classify matrices. Each takes the classes to be equally likely, however many
// training matrices they have.
type ClassMethod string

// ClassAuto chooses among the other methods by cross-validation. It takes a later one only if that is clearly better.
const ClassAuto ClassMethod = "auto"

type classMethod struct {
	name    ClassMethod
	version int // the newest of its files
	fit     func(context.Context, *trainingSet) (rule, error)
	load    func(*archive.File, classifierSettings) (rule, error)
	memory  func(n, d, classes int) float64 // of a fit, beside that of a mean
}

// classMethods lists the methods, the simplest first.
var classMethods = []classMethod{nearestMethod, ldaMethod, kernelMethod}

// ClassMethods lists the methods, with [ClassAuto] last.
func ClassMethods() (names []ClassMethod) {
	for _, m := range classMethods {
		names = append(names, m.name)
	}
	return append(names, ClassAuto)
}

func classMethodNamed(name ClassMethod) (classMethod, bool) {
	i := slices.IndexFunc(classMethods, func(m classMethod) bool { return m.name == name })
	return classMethods[max(i, 0)], i >= 0
}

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
	// Hermitian says that the matrices of Fit and CrossValidate are the real forms of complex ones, from [spd.Hermitian.Real].
	Hermitian bool

	// Groups and Seed are those of the [Folds] by which ClassAuto chooses.
	Groups []string
	Seed   uint64
}

// A trainingSet is prepared matrices with their classes, and what the methods that learn from it share.
type trainingSet struct {
	x        spd.Matrices
	class    []int
	weights  []float64 // nil if they are equal
	settings classifierSettings
	notes    []fault.Note

	tangentMap tangentMap
	features   batch.Matrices
	tuned      *kernelSettings // kept from one fold to the next
}

// Fit learns from a label for each matrix.
func (o Classification) Fit(ctx context.Context, stack Stack, labels []string) (*Classifier, error) {
	x := stackOf(stack, o.Hermitian)
	s, err := o.study(ctx, x, labels)
	if err != nil {
		return nil, err
	}
	l, _, err := s.trainingSet(ctx, pick.UpTo(x.Len()))
	if err != nil {
		return nil, err
	}
	if o.Recenter {
		l.settings.Shares = sharesOf(l.class, len(l.settings.Classes))
		l.notes = append(l.notes, l.settings.imbalance(labels, o.Recordings)...)
	}
	return s.fit(ctx, l, pick.UpTo(x.Len()))
}

// CheckTest finds, without the fit to x, any fault that its classifier would find in labelled test data.
func (o Classification) CheckTest(ctx context.Context, x spd.Matrices, labels []string, test Input) error {
	p, _, err := o.preparation().fitted(ctx, x, nil)
	if err != nil {
		return nil //nolint:nilerr // the fit reports it
	}
	if _, err := dataset.NewLabels(test.Truth).In(dataset.NewLabels(labels).Names); err != nil {
		return err
	}
	if p.Epochs == EpochsXdawn { // with no filters yet, the channels may have any rank
		p.Epochs = EpochsPlain
	}
	_, _, err = p.ready(ctx, test, x.Forms().Rows-p.space.Removed(), nil)
	return err
}

func (o Classification) preparation() preparation {
	return preparation{Shrinkage: o.Shrinkage, Recenter: o.Recenter, Epochs: o.Epochs, singular: takesSingular(o.Method, o.Metric, o.Recenter)}
}

// CrossValidate repeats the whole fit without each fold, and predicts that fold.
func (o Classification) CrossValidate(ctx context.Context, stack Stack, labels []string, folds Folds) (Evaluation, error) {
	x := stackOf(stack, o.Hermitian)
	truth := dataset.NewLabels(labels)
	splits, err := pick.Folds(folds).Split(truth.Class)
	if err != nil {
		return Evaluation{}, err
	}
	if folds.Groups != nil {
		o.Groups = folds.Groups
	}
	s, err := o.study(ctx, x, labels)
	if err != nil {
		return Evaluation{}, err
	}
	classes := len(truth.Names)
	if classes <= manyClasses {
		if err := memory.Admit(ctx, s.memory+memory.Table(x.Len()*3/2+classes, classes), x.Forms().Data); err != nil {
			return Evaluation{}, err
		}
	}
	all, accuracies := newOutput(truth.Names, x.Len(), classes <= manyClasses), []float64{}
	all.tell(loneClass(truth, folds.Groups)...)
	err = s.eachFold(ctx, pick.UpTo(x.Len()), splits, func(l *trainingSet, split pick.Split, heldOut spd.Matrices) error {
		c, err := s.fit(ctx, l, split.Train)
		if err != nil {
			return err
		}
		out, err := c.finish(ctx, heldOut, all.Probabilities != nil)
		if err == nil {
			all.insert(split.Test, out)
			accuracies = append(accuracies, float64(pick.Matches(out.Labels.Class, out.ClassesOf(pick.From(labels, split.Test))))/float64(len(split.Test)))
		}
		return err
	})
	if err != nil {
		return Evaluation{}, err
	}
	e, err := Evaluate(all, labels)
	e.Folds = accuracies
	return e, err
}

const manyChannels = 8

// A study is the data of a fit, from any part of which a classifier can be made.
type study struct {
	Classification
	x      spd.Matrices // prepared, unless that needs the labels
	labels []string
	p      preparation
	notes  []fault.Note
	memory float64 // the bytes of a fit
}

func (o Classification) study(ctx context.Context, x spd.Matrices, labels []string) (study, error) {
	o.Method = cmp.Or(o.Method, ClassAuto)
	s := study{Classification: o, x: x, labels: labels}
	classes, err := namesFor(x.Len(), labels, "labels")
	switch _, known := classMethodNamed(o.Method); {
	case err != nil:
		return s, err
	case !known && o.Method != ClassAuto:
		return s, fault.Inputf("unknown method %q; choose from %v", o.Method, ClassMethods())
	case len(classes.Names) == 1:
		return s, fault.Inputf("every matrix has the label %.40q; a classifier needs two classes or more", labels[0])
	case o.Groups != nil && len(o.Groups) != x.Len():
		return s, fault.Inputf("there are %d group names for %d samples; give one for each", len(o.Groups), x.Len())
	case o.Filters != 0 && o.Epochs != EpochsXdawn:
		return s, fault.Inputf("filters belong to the method %s for epochs; %w", EpochsXdawn, fault.Remedy{Text: "choose that", Setting: "epochs", Value: string(EpochsXdawn)})
	case o.Weights != nil && (len(o.Weights) != x.Len() || o.Method != ClassNearestMean):
		return s, fault.Inputf("there are %d weights for %d samples; give one for each, and only to the method %s", len(o.Weights), x.Len(), ClassNearestMean)
	case o.Weights != nil && (o.Recenter || o.Epochs.learns()):
		return s, fault.Inputf("weights count in the classes' means alone, and not in recentring or in the responses of epochs; leave out one or the other")
	case len(classes.Names) > manyClasses && o.Method != ClassNearestMean:
		return s, fault.Inputf("there are %d classes, and only %s takes more than %d; check that the labels are classes", len(classes.Names), ClassNearestMean, manyClasses)
	}
	s.labels = classes.Strings() // each in one spelling
	if o.Epochs != "" {
		if x, err = x.Whole(ctx); err != nil {
			return s, err
		}
		s.x = x
	}
	d, copies := x.Forms().Rows, 0.0
	if o.Epochs == EpochsERP {
		d *= 1 + len(classes.Names)
	}
	if o.Epochs == EpochsXdawn { // which also lays the epochs end to end
		d, copies = 2*min(max(cmp.Or(o.Filters, 2), 1), d)*len(classes.Names), 2*memory.Table(len(x.Forms().Data), 1)
	}
	s.memory = o.memory(x.Len(), min(d, 2*memory.MaxDim), len(classes.Names))
	if o.Epochs != "" {
		s.memory += copies + memory.Matrices(x.Len(), min(d, 2*memory.MaxDim))
	}
	if err := memory.Admit(ctx, s.memory, x.Forms().Data); err != nil && d <= memory.MaxDim { // a size past the limit is the better message
		return s, err
	}
	var removal []fault.Note
	s.p, removal, err = o.preparation().fitted(ctx, x, o.Recordings)
	if err == nil && !o.Epochs.learns() {
		s.x, s.notes, err = s.p.apply(ctx, s.x, o.Recordings)
	}
	if s.notes = append(s.notes, removal...); o.Epochs == EpochsERP && s.x.Size() > manyChannels {
		s.notes = append(s.notes, fault.Notef(fault.Remark, "with %d channels, a few filters usually do better than all of them", s.x.Size()).
			Try("fit those by xDAWN", "epochs", string(EpochsXdawn)))
	}
	return s, err
}

// trainingSet returns that of the listed samples, and all the samples prepared in its way.
func (s study) trainingSet(ctx context.Context, index []int) (l *trainingSet, prepared spd.Matrices, err error) {
	classes, p, prepared := dataset.NewLabels(pick.From(s.labels, index)), s.p, s.x
	var notes []fault.Note
	if p.Epochs.learns() {
		if err = p.learn(ctx, s.x.Forms(), index, classes, s.Filters); err == nil {
			prepared, notes, err = p.apply(ctx, s.x, s.Recordings)
		}
		if err != nil {
			return nil, prepared, err
		}
	}
	l = &trainingSet{x: prepared, class: classes.Class, weights: pick.From(s.Weights, index), settings: classifierSettings{Metric: s.Metric, Classes: classes.Names, preparation: p}, tuned: &kernelSettings{}}
	l.notes = append(notes, s.notes...)
	if len(index) < prepared.Len() {
		l.x = prepared.Select(index)
	}
	return l, prepared, nil
}

// eachFold visits the training set of each split of the listed samples, and the others prepared in its way.
func (s study) eachFold(ctx context.Context, index []int, splits []pick.Split, visit func(*trainingSet, pick.Split, spd.Matrices) error) error {
	for _, split := range splits {
		l, prepared, err := s.trainingSet(ctx, pick.From(index, split.Train))
		if err == nil {
			err = visit(l, split, prepared.Select(pick.From(index, split.Test)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// fit returns a classifier of l, which has the listed samples.
func (s study) fit(ctx context.Context, l *trainingSet, index []int) (c *Classifier, err error) {
	method, named := classMethodNamed(s.Method)
	if !named {
		if method, err = s.choose(ctx, index); err != nil {
			return nil, err
		}
	}
	return l.fit(ctx, method)
}

func (l *trainingSet) fit(ctx context.Context, m classMethod) (*Classifier, error) {
	r, err := m.fit(ctx, l)
	if err != nil {
		return nil, err
	}
	return &Classifier{method: m.name, settings: l.settings, rule: r, notes: l.notes}, nil
}

// tangent maps the matrices to the tangent space at their mean, once.
func (l *trainingSet) tangent(ctx context.Context) (err error) {
	if l.features.Data != nil {
		return nil
	}
	l.tangentMap.packed = l.settings.Hermitian
	if l.tangentMap.reference, err = meanOf(ctx, l.x, spd.MeanOptions{Metric: l.settings.Metric}); err == nil {
		l.features, err = l.tangentMap.allFeatures(ctx, l.x)
	}
	return err
}

// classWeights gives each sample a weight, 1 on average, such that every class has the same in all.
func classWeights(class []int) []float64 {
	counts, weights := map[int]int{}, make([]float64, len(class))
	for _, c := range class {
		counts[c]++
	}
	for i, c := range class {
		weights[i] = float64(len(class)) / float64(len(counts)*counts[c])
	}
	return weights
}
