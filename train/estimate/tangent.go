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

const tangentKind = "tangent-space"

// TangentSpace fits a [Tangent], which turns matrices into features for any ordinary classifier.
type TangentSpace struct {
	Metric  spd.Metric // of the mean that is the reference
	Weights []float64  // of the matrices in that mean; by default equal
	// Shrinkage and Recenter are as in [NearestMean]. With Recenter, the reference of each recording is its
	// own affine-invariant mean.
	Shrinkage  float64
	Recenter   bool
	Recordings []string
	// Hermitian says that the matrices of Fit are the real forms of complex ones, from [spd.Hermitian.Real]. Each
	// feature is then two columns, its real and its imaginary part.
	Hermitian bool
}

// A Tangent maps matrices to the tangent space at a reference, by [spd.TangentFeatures].
type Tangent struct {
	settings   preparation
	tangentMap tangentMap
	notes      []fault.Note
}

// Fit takes the mean for the reference. A model that recentres may be told each matrix's
// recording, and then warns if it is later given none.
func (o TangentSpace) Fit(ctx context.Context, given Stack) (*Tangent, error) {
	stack := stackOf(given, o.Hermitian)
	need := meanMemory(stack.Len(), stack.Forms().Rows)
	if err := memory.Admit(ctx, need, stack.Forms().Data); err != nil && stack.Size() <= memory.MaxDim {
		return nil, err
	}
	p, removal, err := preparation{Shrinkage: o.Shrinkage, Recenter: o.Recenter}.fitted(ctx, stack, o.Recordings)
	if err != nil {
		return nil, err
	}
	x, notes, err := p.project(ctx, stack)
	if err != nil {
		return nil, err
	}
	if x.Len() == 1 {
		notes = append(notes, fault.Notef(fault.Warning, "the one matrix is its own reference, "+
			"so its features are zero").
			Try("map it with a model of other matrices", "", ""))
	}
	t := &Tangent{p, tangentMap{batch.Identity(1, x.Forms().Rows), p.Hermitian}, append(notes, removal...)}
	if o.Recenter && o.Metric != spd.AffineInvariant {
		return nil, fault.Inputf("recentring uses the affine-invariant mean, not the %v one; leave out the metric",
			o.Metric)
	} else if o.Recenter && o.Weights != nil {
		return nil, fault.Inputf("a model that recentres takes its reference anew from what it maps, " +
			"so weights would have no effect; leave them out")
	} else if o.Recenter {
		return t, nil
	}
	if t.tangentMap.reference, err = meanOf(ctx, x, spd.MeanOptions{Metric: o.Metric, Weights: o.Weights}); err != nil {
		return nil, err
	}
	return t, nil
}

// At returns the [Tangent] at a reference of the caller's, which is one matrix.
func (o TangentSpace) At(ctx context.Context, reference spd.Matrices) (*Tangent, error) {
	if o.Recenter {
		return nil, fault.Inputf("a model that recentres takes its reference anew from what it maps, " +
			"so it can be given none")
	}
	if reference.Len() != 1 {
		return nil, fault.Inputf("the reference must be one matrix, not %d", reference.Len())
	}
	p, reference, err := preparation{Shrinkage: o.Shrinkage, Hermitian: o.Hermitian}.around(ctx, reference)
	if err != nil {
		return nil, err
	}
	return &Tangent{settings: p, tangentMap: tangentMap{reference.Forms(), p.Hermitian}}, nil
}

// Advice returns the notes of the fit. They are not saved.
func (t *Tangent) Advice() []fault.Note { return slices.Clone(t.notes) }

// Width returns the number of features, in which a complex one counts once.
func (t *Tangent) Width() int {
	d := t.settings.own(t.tangentMap.size())
	return d * (d + 1) / 2
}

// Removed is as in [Classifier.Removed].
func (t *Tangent) Removed() int { return t.settings.removed() }

// Transform returns a row of d(d+1)/2 features for each matrix, where d is its size less [Tangent.Removed]. Only a
// model that recentres takes recordings, a name for each matrix; if they are nil, x is one recording.
func (t *Tangent) Transform(ctx context.Context, x batch.Matrices, recordings []string) (*mat.Dense, error) {
	out, err := t.Apply(ctx, Input{Matrices: x, Recordings: recordings})
	return out.Features, err
}

// Takes implements [Predictor].
func (t *Tangent) Takes() Data { return t.settings.takes() }

// Apply implements [Predictor]. It gives features.
func (t *Tangent) Apply(ctx context.Context, in Input) (Output, error) {
	results := t.tangentMap.width()
	if in.Emit != nil {
		results = 0
	}
	if err := in.afford(ctx, t.tangentMap.size()+t.settings.space.Removed(), memory.Table(in.len(), results)); err != nil {
		return Output{}, err
	}
	x, notes, err := t.settings.ready(ctx, in, t.tangentMap.size(), nil)
	if err != nil {
		return Output{}, err
	}
	out := Output{Complex: t.tangentMap.packed}
	if in.Emit == nil {
		out, err = t.finish(ctx, x, false)
	} else {
		emit := func(_ int, features batch.Matrices) error { return in.Emit(dense.Mat(features)) }
		err = t.tangentMap.eachFeatures(ctx, x, emit)
	}
	out.tell(notes...)
	return out, err
}

func (t *Tangent) prepared() (preparation, int) { return t.settings, t.tangentMap.size() }

func (t *Tangent) finish(ctx context.Context, x spd.Matrices, _ bool) (Output, error) {
	features, err := t.tangentMap.allFeatures(ctx, x)
	if err != nil {
		return Output{}, err
	}
	return Output{Features: dense.Mat(features), Complex: t.tangentMap.packed}, nil
}

// Inverse undoes Transform, its shrinkage included, for any rows of features. A model that recentres has no reference
// of its own, and needs Calibrate first.
func (t *Tangent) Inverse(ctx context.Context, features *mat.Dense) (spd.Matrices, error) {
	n, width := features.Dims()
	switch {
	case t.settings.Recenter:
		return spd.Matrices{}, fault.Inputf("the model recentres, so features have lost their recording's mean; %w",
			fault.Remedy{Text: "calibrate it with that recording's matrices", Setting: "calibration"})
	case width != t.tangentMap.width():
		return spd.Matrices{}, fault.Inputf("the rows do not have the model's %d features", t.Width())
	case t.settings.Shrinkage == 1:
		return spd.Matrices{}, fault.Inputf("a shrinkage of 1 leaves nothing to go back from")
	}
	if err := memory.Admit(ctx, memory.Matrices(3*n, t.tangentMap.size()+t.settings.space.Removed()), nil); err != nil {
		return spd.Matrices{}, err
	}
	x, err := spd.FromTangent(ctx, t.tangentMap.unpack(features), t.tangentMap.reference.Sym(0))
	if err != nil {
		return spd.Matrices{}, err
	}
	x = t.settings.space.Lift(x)
	for i, s := 0, t.settings.Shrinkage; i < n && s > 0; i++ { // which kept the trace
		dense.AddDiagonal(x.Slice(i, i+1), -s*x.Sym(i).Trace()/float64(x.Rows))
		floats.Scale(1/(1-s), x.At(i))
	}
	return t.settings.of(x), nil
}

// Reference returns the matrix at which the tangent space is taken.
func (t *Tangent) Reference() *mat.SymDense {
	return t.settings.space.Lift(t.tangentMap.reference.Clone()).Sym(0)
}

// Calibrate returns a model for the recording that the matrices x come from. Its reference is their mean, so it
// can map further matrices one at a time.
func (t *Tangent) Calibrate(ctx context.Context, x batch.Matrices) (*Tangent, error) {
	mean, err := t.settings.calibration(ctx, t.settings.of(x), t.tangentMap.size())
	if err != nil {
		return nil, err
	}
	calibrated := *t
	calibrated.settings.Recenter = false
	calibrated.tangentMap.reference = batch.Of(mean.RawSymmetric().Data, 1, t.tangentMap.size(), t.tangentMap.size())
	return &calibrated, nil
}

// Save writes the model to a file that [Load] reads.
func (t *Tangent) Save(path string) error {
	return t.settings.save(path, tangentKind, stackVersion, t.settings, t.tangentMap.put)
}

func loadTangent(f *archive.File) (Model, error) {
	var t Tangent
	err := f.Decode(tangentKind, stackVersion, &t.settings)
	if err != nil {
		return nil, err
	}
	if t.tangentMap, err = loadTangentMap(f, t.settings); err != nil {
		return nil, err
	}
	if err := t.settings.load(f, t.tangentMap.size()); err != nil {
		return nil, err
	}
	return &t, nil
}
