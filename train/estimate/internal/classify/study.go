package classify

import (
	"cmp"
	"context"
	"slices"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/pieces"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate/internal/covariance"
	"github.com/spdopt/spdopt/train/estimate/internal/means"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
	"github.com/spdopt/spdopt/train/estimate/internal/prepare"
	"github.com/spdopt/spdopt/train/estimate/internal/tangent"
)

// A study is the data of a fit, from any part of which a classifier can be made.
type study struct {
	Options
	x        spd.Matrices // prepared, unless that needs the labels
	labels   []string
	prepared prepare.Steps
	notes    []fault.Note
	memory   float64 // the bytes of a fit
}

func (o Options) study(ctx context.Context, x spd.Matrices, labels []string) (study, error) {
	o.Method = cmp.Or(o.Method, Auto)
	classes, err := pick.Classes(x.Len(), labels, "labels")
	if err != nil {
		return study{}, err
	}
	if err := o.check(classes); err != nil {
		return study{}, err
	}
	if o.Epochs != "" {
		if x, err = x.Whole(ctx); err != nil {
			return study{}, err
		}
	}

	s := study{Options: o, x: x, labels: classes.Strings()} // each label in one spelling
	d := o.matrixSize(x.Forms().Rows, len(classes.Names))
	s.memory = o.fitMemory(x.Forms(), min(d, 2*memory.MaxDim), len(classes.Names))
	if d <= memory.MaxDim { // a size past the limit is the better message
		if err := memory.Admit(ctx, s.memory, x.Forms().Data); err != nil {
			return study{}, err
		}
	}

	err = s.prepare(ctx)
	return s, err
}

func (o Options) check(classes dataset.Labels) error {
	n := len(classes.Class)
	errGroups := pick.CheckGroups(o.Groups, n)
	switch {
	case !slices.Contains(Methods(), o.Method):
		return fault.Inputf("unknown method %q; choose from %v", o.Method, Methods())
	case len(classes.Names) == 1:
		return fault.Inputf("every matrix has the label %.40q; a classifier needs two classes or more",
			classes.Names[0])
	case errGroups != nil:
		return errGroups
	case o.Filters != 0 && o.Epochs != prepare.Xdawn:
		choose := fault.Remedy{Text: "choose that", Setting: "epochs", Value: string(prepare.Xdawn)}
		return fault.Inputf("filters belong to the method %s for epochs; %w", prepare.Xdawn, choose)

	case o.Weights != nil && (len(o.Weights) != n || o.Method != NearestMean):
		return fault.Inputf("there are %d weights for %d samples; give one for each, and only to the method %s",
			len(o.Weights), n, NearestMean)
	case o.Weights != nil && (o.Recenter || o.Epochs.Learns()):
		return fault.Inputf("weights count in the classes' means alone, " +
			"and not in recentring or in the responses of epochs; leave out one or the other")

	case len(classes.Names) > ManyClasses && o.Method != NearestMean:
		return fault.Inputf("there are %d classes, and only %s takes more than %d; check that the labels are classes",
			len(classes.Names), NearestMean, ManyClasses)
	}
	return nil
}

// matrixSize is that of the matrices that samples with so many rows will give.
func (o Options) matrixSize(rows, classes int) int {
	switch o.Epochs {
	case prepare.ERP:
		return rows * (1 + classes)
	case prepare.Xdawn:
		filters := min(max(cmp.Or(o.Filters, covariance.DefaultFilters), 1), rows)
		return 2 * filters * classes
	}
	return rows
}

// fitMemory estimates the work of a fit to samples whose matrices will have size d.
func (o Options) fitMemory(samples batch.Matrices, d, classes int) (need float64) {
	n := samples.N
	for _, l := range learners {
		if o.Method == l.name || o.Method == Auto {
			need = max(need, l.memory(n, d, classes))
		}
	}
	need += means.Memory(n, d)

	if o.Recenter || o.Shrinkage > 0 {
		need += pieces.CopyMemory(n, d)
	}
	if o.Epochs != "" {
		need += memory.Matrices(n, d)
	}
	if o.Epochs == prepare.Xdawn {
		need += covariance.XdawnMemory(samples)
	}
	return need
}

// prepare does once, for all the folds, whatever needs no labels.
func (s *study) prepare(ctx context.Context) error {
	const manyChannels = 8
	steps, removal, err := s.steps().Fit(ctx, s.x, s.Recordings)
	if err != nil {
		return err
	}
	s.prepared = steps
	if !s.Epochs.Learns() {
		if s.x, s.notes, err = steps.Apply(ctx, s.x, s.Recordings); err != nil {
			return err
		}
	}

	s.notes = append(s.notes, removal...)
	if s.Epochs == prepare.ERP && s.x.Size() > manyChannels {
		const text = "with %d channels, a few filters usually do better than all of them"
		note := fault.Notef(fault.Remark, text, s.x.Size())
		s.notes = append(s.notes, note.Try("fit those by xDAWN", "epochs", string(prepare.Xdawn)))
	}
	return nil
}

// A trainingSet is prepared matrices with their classes, and what the methods that learn from it share.
type trainingSet struct {
	x        spd.Matrices
	class    []int
	weights  []float64 // nil if they are equal
	settings Settings
	notes    []fault.Note

	tangent  tangent.Map
	features batch.Matrices
	tuned    *kernelSettings // kept from one fold to the next
}

// trainingSet returns that of the listed samples, and all the samples prepared in its way.
func (s study) trainingSet(ctx context.Context, index []int) (t *trainingSet, all spd.Matrices, err error) {
	classes := dataset.NewLabels(pick.From(s.labels, index))
	steps, all := s.prepared, s.x
	var notes []fault.Note
	if steps.Epochs.Learns() {
		if err := steps.Learn(ctx, s.x.Forms(), index, classes, s.Filters); err != nil {
			return nil, all, err
		}
		if all, notes, err = steps.Apply(ctx, s.x, s.Recordings); err != nil {
			return nil, all, err
		}
	}

	t = &trainingSet{
		x:        all,
		class:    classes.Class,
		weights:  pick.From(s.Weights, index),
		settings: Settings{Metric: s.Metric, Classes: classes.Names, Steps: steps},
		notes:    append(notes, s.notes...),
		tuned:    &kernelSettings{},
	}
	if len(index) < all.Len() {
		t.x = all.Select(index)
	}
	return t, all, nil
}

// A fold has the training set of a split, and the other samples prepared in its way.
type fold struct {
	pick.Split
	train   *trainingSet
	heldOut spd.Matrices
}

// eachFold visits the splits of the listed samples.
func (s study) eachFold(ctx context.Context, index []int, splits []pick.Split, visit func(fold) error) error {
	for _, split := range splits {
		t, all, err := s.trainingSet(ctx, pick.From(index, split.Train))
		if err != nil {
			return err
		}
		if err := visit(fold{split, t, all.Select(pick.From(index, split.Test))}); err != nil {
			return err
		}
	}
	return nil
}

// fit returns a classifier of t, which has the listed samples.
func (s study) fit(ctx context.Context, t *trainingSet, index []int) (Model, error) {
	if l, named := learnerOf(s.Method); named {
		return t.fit(ctx, l)
	}
	l, err := s.choose(ctx, index)
	if err != nil {
		return Model{}, err
	}
	return t.fit(ctx, l)
}

func (t *trainingSet) fit(ctx context.Context, l learner) (Model, error) {
	r, err := l.fit(ctx, t)
	return Model{Method: l.name, Settings: t.settings, Notes: t.notes, rule: r}, err
}

// mapToTangent finds the features at the matrices' mean, once.
func (t *trainingSet) mapToTangent(ctx context.Context) error {
	if t.features.Data != nil {
		return nil
	}
	mean, err := means.Of(ctx, t.x, spd.MeanOptions{Metric: t.settings.Metric})
	if err != nil {
		return err
	}
	t.tangent = tangent.Map{Reference: mean, Packed: t.settings.Hermitian}
	t.features, err = t.tangent.All(ctx, t.x)
	return err
}
