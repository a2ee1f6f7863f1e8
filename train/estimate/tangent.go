package estimate

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

const tangentKind = "tangent-space"

// TangentSpace fits a [Tangent], which turns matrices into features for any ordinary classifier.
type TangentSpace struct {
	Metric spd.Metric // of the mean that is the reference
	// Shrinkage and Recenter are as in [NearestMean]. With Recenter, the reference of each recording is its
	// own affine-invariant mean.
	Shrinkage float64
	Recenter  bool
	// Hermitian says that the matrices of Fit are the real forms of complex ones, from [spd.Hermitian.Real]. Each feature
	// is then two columns, its real and its imaginary part.
	Hermitian bool
}

// A Tangent maps matrices to the tangent space at a reference, by [spd.TangentFeatures].
type Tangent struct {
	settings   preparation
	tangentMap tangentMap
	notes      []spd.Note
}

// Fit takes the mean of x for the reference.
func (o TangentSpace) Fit(ctx context.Context, x batch.Matrices) (*Tangent, error) {
	return o.FitTo(ctx, spd.Of(x, o.Hermitian), nil)
}

// FitTo is Fit for a stack that knows whether it is complex. A model that recentres may be told each matrix's recording,
// and then warns if it is later given none.
func (o TangentSpace) FitTo(ctx context.Context, stack spd.Matrices, recordings []string) (*Tangent, error) {
	p, removal, err := preparation{Shrinkage: o.Shrinkage, Recenter: o.Recenter}.fitted(ctx, stack, recordings)
	if err != nil {
		return nil, err
	}
	x, notes, err := p.project(ctx, stack.Forms())
	if err != nil {
		return nil, err
	}
	if x.N == 1 {
		notes = append(notes, spd.Notef(spd.Warning, "the one matrix is its own reference, so its features are zero").
			Try("map it with a model of other matrices", "", ""))
	}
	if p.Hermitian && !p.packs() {
		return nil, spd.Inputf("the complex matrices share a null space, so they have no tangent features; %w",
			spd.Remedy{Text: "try a shrinkage of 0.01", Setting: "shrinkage", Value: "0.01"})
	}
	t := &Tangent{p, tangentMap{batch.Identity(1, x.Rows), p.Hermitian}, append(notes, removal...)}
	if o.Recenter && o.Metric != spd.AffineInvariant {
		return nil, spd.Inputf("recentring uses the affine-invariant mean, not the %v one; leave out the metric", o.Metric)
	} else if o.Recenter {
		return t, nil
	}
	if t.tangentMap.reference, err = meanOf(ctx, x, o.Metric, batch.Matrices{}); err != nil {
		return nil, err
	}
	return t, nil
}

// Advice returns the notes of the fit. They are not saved.
func (t *Tangent) Advice() []spd.Note { return slices.Clone(t.notes) }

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
	if err := afford(ctx, t, in.Matrices.N+in.Stack.Len(), 0); err != nil {
		return Output{}, err
	}
	x, notes, err := t.settings.ready(ctx, in, t.tangentMap.size(), nil)
	if err != nil {
		return Output{}, err
	}
	out, err := t.finish(ctx, x, false)
	out.tell(notes...)
	return out, err
}

func (t *Tangent) prepared() (preparation, int) { return t.settings, t.tangentMap.size() }

func (t *Tangent) finish(ctx context.Context, x batch.Matrices, _ bool) (Output, error) {
	features, err := t.tangentMap.features(ctx, x)
	if err != nil {
		return Output{}, err
	}
	return Output{Features: dense.Mat(features), Complex: t.tangentMap.packed}, nil
}

// Reference returns the matrix at which the tangent space is taken.
func (t *Tangent) Reference() *mat.SymDense {
	return t.settings.space.Lift(t.tangentMap.reference.Clone()).Sym(0)
}

// Calibrate returns a model for the recording that the matrices x come from. Its reference is their mean, so it
// can map further matrices one at a time.
func (t *Tangent) Calibrate(ctx context.Context, x batch.Matrices) (*Tangent, error) {
	mean, err := t.settings.calibration(ctx, x, t.tangentMap.size())
	if err != nil {
		return nil, err
	}
	calibrated := *t
	calibrated.settings.Recenter, calibrated.tangentMap.reference = false, batch.Of(mean.RawSymmetric().Data, 1, t.tangentMap.size(), t.tangentMap.size())
	return &calibrated, nil
}

// Save writes the model to a file that [Load] reads.
func (t *Tangent) Save(path string) error {
	return t.settings.save(path, tangentKind, t.settings.version(), t.settings, t.tangentMap.put)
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

// A tangentMap turns prepared matrices into tangent features.
type tangentMap struct {
	reference batch.Matrices
	packed    bool // the matrices are real forms, and the features are those of the complex ones, part by part
}

func (c tangentMap) size() int { return c.reference.Rows }

func (c tangentMap) width() int {
	if d := c.size() / 2; c.packed {
		return d * (d + 1)
	}
	return c.size() * (c.size() + 1) / 2
}

func (c tangentMap) features(ctx context.Context, x batch.Matrices) (batch.Matrices, error) {
	all, err := spd.TangentFeatures(ctx, x, c.reference.Sym(0))
	if err != nil {
		return batch.Matrices{}, err
	}
	features := batch.Of(all.RawMatrix().Data, 1, x.N, all.RawMatrix().Cols)
	if !c.packed {
		return features, nil
	}
	// Each even row of a real form has, from the diagonal on, the conjugates of a row of the complex matrix.
	packed := make([]float64, 0, x.N*c.width())
	for i := range x.N {
		for rest, length := dense.Row(features, i), c.size(); length > 0; rest, length = rest[2*length-1:], length-2 {
			packed = append(packed, rest[0], 0)
			for j := 2; j < length; j += 2 {
				packed = append(packed, rest[j], -rest[j+1])
			}
		}
	}
	return batch.Of(packed, 1, x.N, c.width()), nil
}

func (c tangentMap) put(f *archive.File) { putStack(f, "reference", c.reference) }

func loadTangentMap(f *archive.File, p preparation) (tangentMap, error) {
	reference, err := savedStack(f, "reference", 1)
	_, reduced := f.Arrays["basis"]
	return tangentMap{reference, p.Hermitian && !reduced}, err
}
