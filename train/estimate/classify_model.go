package estimate

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

// A Classifier labels matrices, or epochs.
type Classifier struct {
	method    ClassMethod
	settings  classifierSettings
	rule      rule
	reference *mat.SymDense // set by Calibrate
	notes     []fault.Note
}

type classifierSettings struct {
	Metric  spd.Metric `json:"metric"`
	Classes []string   `json:"classes"`
	Shares  []float64  `json:"shares,omitempty"` // of the classes in training, if the model recentres
	preparation
}

// A rule is what a method has learned. It sees matrices that have been prepared.
type rule interface {
	// scores has a row for each matrix: the logarithms of the classes' probabilities, but for a constant.
	scores(ctx context.Context, x batch.Matrices) (batch.Matrices, error)
	size() int // of the matrices
	put(f *archive.File)
}

// Advice returns the notes of the fit. They are not saved.
func (c *Classifier) Advice() []fault.Note { return slices.Clone(c.notes) }

// Method returns the method that was fitted, which is never [ClassAuto].
func (c *Classifier) Method() ClassMethod { return c.method }

// Classes returns the labels in label order: by value if all are numbers, and else by their bytes.
func (c *Classifier) Classes() []string { return slices.Clone(c.settings.Classes) }

// Means returns the class means, in the order of Classes. Only [ClassNearestMean] has any.
func (c *Classifier) Means() batch.Matrices {
	if r, ok := c.rule.(nearest); ok {
		return c.settings.space.Lift(r.means.Forms().Clone())
	}
	return batch.Matrices{}
}

// Linear is what [ClassLDA] has learned: a class's score is its row of Weights times the tangent features at the
// Reference, plus its offset. With two classes there is one row, for the second's score less the first's.
type Linear struct {
	Weights *mat.Dense
	Complex bool // each two of its columns are for a real and an imaginary part
	Offsets []float64
	// Patterns lays each row out over the pairs of channels, as the matrix W for which that product is tr(W·logm(R^-½ X
	// R^-½)).
	Patterns  spd.Matrices
	Reference spd.Matrices
}

// Linear returns the weights of [ClassLDA], and refuses any other method.
func (c *Classifier) Linear() (Linear, error) {
	r, ok := c.rule.(linear)
	if !ok {
		return Linear{}, fault.Inputf("the method %s has no weights; only %s has", c.method, ClassLDA)
	}
	weights, offsets := r.weights.Clone(), slices.Clone(r.offsets)
	if weights.Rows == 2 {
		floats.Sub(dense.Row(weights, 1), dense.Row(weights, 0))
		weights, offsets = dense.Range(weights, 1, 2), []float64{offsets[1] - offsets[0]}
	}
	patterns, err := spd.TangentMatrices(r.unpack(dense.Mat(weights)))
	if err != nil {
		return Linear{}, err
	}
	if c.settings.Hermitian && !r.packed { // a real form has every product twice
		floats.Scale(2, patterns.Data)
	}
	lifted := func(x batch.Matrices) spd.Matrices { return c.settings.of(c.settings.space.Lift(x)) }
	return Linear{dense.Mat(weights), r.packed, offsets, lifted(patterns), lifted(r.reference.Clone())}, nil
}

// Removed returns the number of dimensions in the null space that the training matrices share. It is projected
// out of every matrix, in fitting and afterwards.
func (c *Classifier) Removed() int { return c.settings.removed() }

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
	out, err := c.Apply(ctx, Input{Matrices: x, Recordings: recordings})
	if err != nil {
		return nil, err
	}
	return out.Labels.Strings(), nil
}

// Takes implements [Predictor].
func (c *Classifier) Takes() Data { return c.settings.takes() }

// Apply implements [Predictor]. It gives labels, and their probabilities if they are asked for. The features of
// [ClassNearestMean] are the distances to its means.
func (c *Classifier) Apply(ctx context.Context, in Input) (Output, error) {
	var out Output
	p, results := c.settings.preparation, in.results(len(c.settings.Classes))
	p.Recenter = c.Recentres()
	if err := in.afford(ctx, c.rule.size()+p.space.Removed(), memory.Table(in.len(), results)+memory.Table(min(in.len(), c.block()), len(c.settings.Classes))); err != nil {
		return out, err
	}
	x, notes, err := p.ready(ctx, in, c.rule.size(), c.reference)
	if err != nil {
		return out, err
	}
	if r, ok := c.rule.(nearest); ok && in.Transform {
		out.Features, err = c.distances(ctx, r, in, x)
	} else {
		out, err = c.finish(ctx, x, results > 0)
	}
	if p.Recenter && !in.calibrates() {
		notes = append(notes, c.settings.imbalance(in.Truth, in.Recordings)...)
	}
	out.tell(notes...)
	return out, err
}

// distances measures from the prepared samples to the means. Under a metric that has a value for singular matrices, it
// measures from the whole samples, whose part in the means' null space counts too.
func (c *Classifier) distances(ctx context.Context, r nearest, in Input, prepared spd.Matrices) (*mat.Dense, error) {
	p := c.settings.preparation
	if !p.singular || p.space.Removed() == 0 {
		return r.distances(ctx, prepared)
	}

	x, err := p.stackOf(ctx, in.Matrices)
	if err == nil {
		x, _, err = p.shrunk(ctx, x)
	}
	if err != nil {
		return nil, err
	}
	return nearest{p.of(c.Means()), r.metric}.distances(ctx, x)
}

// WithMeans returns a classifier of [ClassNearestMean] that has other means, in the order of Classes.
func (c *Classifier) WithMeans(ctx context.Context, means spd.Matrices) (*Classifier, error) {
	old := c.Means()
	if means.Len() != old.N || means.Size() != c.settings.own(old.Rows) {
		return nil, fault.Inputf("the means must be %d matrices of %d×%[2]d", old.N, c.settings.own(old.Rows))
	}
	p, means, err := c.settings.around(ctx, means)
	if err != nil {
		return nil, err
	}

	other := Classifier{method: c.method, settings: c.settings, rule: nearest{means, c.settings.Metric}}
	other.settings.preparation = p
	return &other, nil
}

// Calibrate returns a classifier for the recording that the unlabelled matrices x come from. It recentres
// by their mean, and so can label further matrices one at a time. Save leaves the calibration out.
func (c *Classifier) Calibrate(ctx context.Context, x batch.Matrices) (*Classifier, error) {
	mean, err := c.settings.calibration(ctx, c.settings.of(x), c.rule.size())
	if err != nil {
		return nil, err
	}
	return &Classifier{c.method, c.settings, c.rule, mean, c.notes}, nil
}

func (c *Classifier) prepared() (preparation, int) { return c.settings.preparation, c.rule.size() }

func (c *Classifier) finish(ctx context.Context, x spd.Matrices, probabilities bool) (Output, error) {
	out := newOutput(c.Classes(), x.Len(), probabilities)
	err := x.Pieces(ctx, func(first int, piece batch.Matrices) error {
		for from, block := 0, c.block(); from < piece.N; from += block {
			scores, err := c.rule.scores(ctx, piece.Slice(from, min(from+block, piece.N)))
			if err != nil {
				return err
			}
			for i := range scores.Rows {
				out.score(first+from+i, dense.Row(scores, i))
			}
		}
		return nil
	})
	if err != nil {
		return Output{}, err
	}
	return out, nil
}

// score labels sample i.
func (o Output) score(i int, scores []float64) {
	o.Labels.Class[i] = floats.MaxIdx(scores)
	if o.Probabilities != nil {
		softmax(o.Probabilities.RawRowView(i), scores)
	}
	if o.logOdds != nil {
		o.logOdds[i] = scores[1] - scores[0]
	}
}

func softmax(dst, scores []float64) {
	copy(dst, scores)
	floats.AddConst(-floats.Max(dst), dst)
	batch.Exp(dst, dst)
	floats.Scale(1/floats.Sum(dst), dst)
}

// block is the number of matrices whose scores are held at once.
func (c *Classifier) block() int { return max(64, 1<<17/len(c.settings.Classes)) }

// Save writes the classifier to a file that [Load] reads. Its kind is the name of the method.
func (c *Classifier) Save(path string) error {
	m, _ := classMethodNamed(c.method)
	return c.settings.save(path, string(c.method), m.version, c.settings, c.rule.put)
}

func loadClassifier(f *archive.File, m classMethod) (Model, error) {
	c := Classifier{method: m.name}
	err := f.Decode(string(m.name), m.version, &c.settings)
	if err != nil {
		return nil, err
	}
	if len(c.settings.Classes) == 0 {
		return nil, f.Errorf("has no classes")
	}
	c.settings.singular = takesSingular(m.name, c.settings.Metric, c.settings.Recenter)
	if c.rule, err = m.load(f, c.settings); err != nil {
		return nil, err
	}
	if err := c.settings.load(f, c.rule.size()); err != nil {
		return nil, err
	}
	return &c, nil
}
