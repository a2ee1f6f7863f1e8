package estimate

import (
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
)

const tangentKind = "tangent-space"

// TangentSpace fits a [Tangent], which turns matrices into features for any ordinary classifier.
type TangentSpace struct {
	Metric spd.Metric // of the mean that is the reference
	// Shrinkage and Recenter are as in [NearestMean]. With Recenter, the reference of each recording is its
	// own affine-invariant mean.
	Shrinkage float64
	Recenter  bool
}

// A Tangent maps matrices to the tangent space at a reference, by [spd.TangentFeatures].
type Tangent struct {
	settings  preparation
	reference batch.Matrices
}

// Fit takes the mean of x for the reference.
func (o TangentSpace) Fit(ctx context.Context, x batch.Matrices) (*Tangent, error) {
	p, err := newPreparation(ctx, x, o.Shrinkage, o.Recenter)
	if err == nil {
		x, err = p.project(ctx, x)
	}
	if err != nil {
		return nil, err
	}
	t := &Tangent{p, batch.Identity(1, x.Rows)}
	if o.Recenter && o.Metric != spd.AffineInvariant {
		return nil, spd.Inputf("recentring uses the affine-invariant mean, not the %v one; leave out the metric", o.Metric)
	} else if o.Recenter {
		return t, nil
	}
	if t.reference, err = meanOf(ctx, x, o.Metric, batch.Matrices{}); err != nil {
		return nil, err
	}
	return t, nil
}

// Removed is as in [Classifier.Removed].
func (t *Tangent) Removed() int { return t.settings.space.Removed() }

// Transform returns a row of d(d+1)/2 features for each matrix, where d is its size less [Tangent.Removed]. Only a
// model that recentres takes recordings, a name for each matrix; if they are nil, x is one recording.
func (t *Tangent) Transform(ctx context.Context, x batch.Matrices, recordings []string) (*mat.Dense, error) {
	if err := t.settings.checkSize(x, t.reference.Rows); err != nil {
		return nil, err
	}
	x, err := t.settings.apply(ctx, x, recordings)
	if err != nil {
		return nil, err
	}
	return spd.TangentFeatures(ctx, x, t.reference.Sym(0))
}

// Calibrate returns a model for the recording that the matrices x come from. Its reference is their mean, so it
// can map further matrices one at a time.
func (t *Tangent) Calibrate(ctx context.Context, x batch.Matrices) (*Tangent, error) {
	mean, err := t.settings.calibration(ctx, x, t.reference.Rows)
	if err != nil {
		return nil, err
	}
	calibrated := *t
	calibrated.settings.Recenter, calibrated.reference = false, mean
	return &calibrated, nil
}

// Save writes the model to a file that [Load] reads.
func (t *Tangent) Save(path string) error {
	return t.settings.saveStack(path, tangentKind, t.settings, "reference", t.reference)
}

func loadTangent(f *archive.File) (Model, error) {
	var t Tangent
	err := f.Decode(tangentKind, stackVersion, &t.settings)
	if err != nil {
		return nil, err
	}
	if t.reference, err = t.settings.savedStack(f, "reference", 1); err != nil {
		return nil, err
	}
	return &t, nil
}
