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
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/means"
	"github.com/spdopt/spdopt/train/estimate/internal/prepare"
	"github.com/spdopt/spdopt/train/estimate/internal/tangent"
)

const (
	tangentKind    = "tangent-space"
	tangentVersion = 4 // docs/formats.md has what the older ones lack
)

// TangentSpace fits a [Tangent], which turns matrices into features for any ordinary classifier.
type TangentSpace struct {
	Metric  spd.Metric // of the mean that is the reference
	Weights []float64  // of the matrices in that mean; by default equal
	// Shrinkage and Recenter are as in [NearestMean]. With Recenter, the reference of each recording is its
	// own affine-invariant mean.
	Shrinkage float64
	Recenter  bool
	// Recordings may name that of each matrix. A model that recentres then warns if it is later given none.
	Recordings []string
	// Hermitian is as in [Classification]. A feature of complex matrices is two columns, a real and an imaginary part.
	Hermitian bool
}

// A Tangent maps matrices to the tangent space at a reference, by [spd.TangentFeatures].
type Tangent struct {
	steps prepare.Steps
	at    tangent.Map
	notes []fault.Note
}

// Fit takes the mean of the matrices for the reference.
func (o TangentSpace) Fit(ctx context.Context, matrices Stack) (*Tangent, error) {
	x := stackOf(matrices, o.Hermitian)
	if x.Size() <= memory.MaxDim { // a size past the limit is the better message
		if err := memory.Admit(ctx, means.Memory(x.Len(), x.Forms().Rows), x.Forms().Data); err != nil {
			return nil, err
		}
	}

	steps, removal, err := prepare.Steps{Shrinkage: o.Shrinkage, Recenter: o.Recenter}.Fit(ctx, x, o.Recordings)
	if err != nil {
		return nil, err
	}
	x, notes, err := steps.Project(ctx, x)
	if err != nil {
		return nil, err
	}
	if x.Len() == 1 {
		note := fault.Notef(fault.Warning, "the one matrix is its own reference, so its features are zero")
		notes = append(notes, note.Try("map it with a model of other matrices", "", ""))
	}

	reference, err := o.reference(ctx, x)
	if err != nil {
		return nil, err
	}
	at := tangent.Map{Reference: reference, Packed: steps.Hermitian}
	return &Tangent{steps: steps, at: at, notes: append(notes, removal...)}, nil
}

// reference is the mean of x, which recentring makes the identity.
func (o TangentSpace) reference(ctx context.Context, x spd.Matrices) (batch.Matrices, error) {
	switch {
	case !o.Recenter:
		return means.Of(ctx, x, spd.MeanOptions{Metric: o.Metric, Weights: o.Weights})
	case o.Metric != spd.AffineInvariant:
		return batch.Matrices{}, fault.Inputf("recentring uses the affine-invariant mean, not the %v one; "+
			"leave out the metric", o.Metric)
	case o.Weights != nil:
		return batch.Matrices{}, fault.Inputf("a model that recentres takes its reference anew from what it maps, " +
			"so weights would have no effect; leave them out")
	}
	return batch.Identity(1, x.Forms().Rows), nil
}

// At returns the [Tangent] at a reference of the caller's, which is one matrix.
func (o TangentSpace) At(ctx context.Context, reference Stack) (*Tangent, error) {
	x := stackOf(reference, o.Hermitian)
	if o.Recenter {
		return nil, fault.Inputf("a model that recentres takes its reference anew from what it maps, " +
			"so it can be given none")
	}
	if x.Len() != 1 {
		return nil, fault.Inputf("the reference must be one matrix, not %d", x.Len())
	}

	steps, x, err := prepare.Steps{Shrinkage: o.Shrinkage, Hermitian: o.Hermitian}.Around(ctx, x)
	if err != nil {
		return nil, err
	}
	return &Tangent{steps: steps, at: tangent.Map{Reference: x.Forms(), Packed: steps.Hermitian}}, nil
}

// Advice returns the notes of the fit. They are not saved.
func (t *Tangent) Advice() []spd.Note { return slices.Clone(t.notes) }

// Width returns the number of features, in which a complex one counts once.
func (t *Tangent) Width() int {
	d := t.steps.Own(t.at.Size())
	return d * (d + 1) / 2
}

// Removed is as in [Classifier.Removed].
func (t *Tangent) Removed() int { return t.steps.Removed() }

// Transform returns a row of d(d+1)/2 features for each matrix, where d is its size less [Tangent.Removed]. Only a
// model that recentres takes recordings, a name for each matrix; if they are nil, x is one recording.
func (t *Tangent) Transform(ctx context.Context, x Stack, recordings []string) (*mat.Dense, error) {
	out, err := t.Apply(ctx, Input{Matrices: x, Recordings: recordings})
	return out.Features, err
}

// Takes implements [Predictor].
func (t *Tangent) Takes() Data { return dataOf(t.steps) }

// Apply implements [Predictor]. It gives features.
func (t *Tangent) Apply(ctx context.Context, in Input) (Output, error) {
	samples := in.samples(t.steps.Hermitian)
	var results float64
	if in.Emit == nil {
		results = memory.Table(samples.Matrices.Len(), t.at.Width())
	}
	if err := t.steps.Admit(ctx, samples.Matrices, t.at.Size(), results); err != nil {
		return Output{}, err
	}
	x, notes, err := t.steps.Ready(ctx, samples, t.at.Size(), nil)
	if err != nil {
		return Output{}, err
	}

	out := Output{Complex: t.at.Packed}
	if in.Emit == nil {
		out, err = t.finish(ctx, x, false)
	} else {
		err = t.at.Each(ctx, x, func(_ int, features batch.Matrices) error { return in.Emit(dense.Mat(features)) })
	}
	out.tell(notes...)
	return out, err
}

func (t *Tangent) prepared() (prepare.Steps, int) { return t.steps, t.at.Size() }

func (t *Tangent) finish(ctx context.Context, x spd.Matrices, _ bool) (Output, error) {
	features, err := t.at.All(ctx, x)
	if err != nil {
		return Output{}, err
	}
	return Output{Features: dense.Mat(features), Complex: t.at.Packed}, nil
}

// Inverse undoes Transform, its shrinkage included, for any rows of features. A model that recentres has no reference
// of its own, and needs Calibrate first.
func (t *Tangent) Inverse(ctx context.Context, features *mat.Dense) (spd.Matrices, error) {
	n, width := features.Dims()
	switch {
	case t.steps.Recenter:
		return spd.Matrices{}, fault.Inputf("the model recentres, so features have lost their recording's mean; %w",
			fault.Remedy{Text: "calibrate it with that recording's matrices", Setting: "calibration"})
	case width != t.at.Width():
		return spd.Matrices{}, fault.Inputf("the rows do not have the model's %d features", t.Width())
	case t.steps.Shrinkage == 1:
		return spd.Matrices{}, fault.Inputf("a shrinkage of 1 leaves nothing to go back from")
	}
	if err := memory.Admit(ctx, memory.Matrices(3*n, t.at.Size()+t.steps.Space.Removed()), nil); err != nil {
		return spd.Matrices{}, err
	}

	x, err := spd.FromTangent(ctx, t.at.Unpack(features), t.at.Reference.Sym(0))
	if err != nil {
		return spd.Matrices{}, err
	}
	return t.steps.Undo(x), nil
}

// Reference returns the matrix at which the tangent space is taken.
func (t *Tangent) Reference() *mat.SymDense { return t.steps.Space.Lift(t.at.Reference.Clone()).Sym(0) }

// Calibrate returns a model for the recording that the matrices x come from. Its reference is their mean, so it
// can map further matrices one at a time.
func (t *Tangent) Calibrate(ctx context.Context, x Stack) (*Tangent, error) {
	mean, err := t.steps.Calibration(ctx, stackOf(x, t.steps.Hermitian), t.at.Size())
	if err != nil {
		return nil, err
	}
	calibrated := *t
	calibrated.steps.Recenter = false
	calibrated.at.Reference = dense.OfSym(mean)
	return &calibrated, nil
}

// Save writes the model to a file that [Load] reads.
func (t *Tangent) Save(path string) error {
	f, err := archive.New(tangentKind, tangentVersion, t.steps)
	if err != nil {
		return err
	}
	t.at.Put(f)
	t.steps.PutArrays(f)
	return f.Write(path)
}

func loadTangent(f *archive.File) (Model, error) {
	var t Tangent
	err := f.Decode(tangentKind, tangentVersion, &t.steps)
	if err != nil {
		return nil, err
	}
	if t.at, err = tangent.Load(f, t.steps.Hermitian); err != nil {
		return nil, err
	}
	if err := t.steps.LoadArrays(f, t.at.Size()); err != nil {
		return nil, err
	}
	return &t, nil
}
