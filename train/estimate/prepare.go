package estimate

import (
	"context"
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/ops/work"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

// A preparation is what a model does to every matrix, in fitting and afterwards alike.
type preparation struct {
	Shrinkage float64     `json:"shrinkage"`
	Recenter  bool        `json:"recenter"`
	Epochs    EpochMethod `json:"epochs,omitempty"`
	Hermitian bool        `json:"hermitian,omitempty"`

	responses batch.Matrices // that EpochsERP stacks above each epoch
	space     spd.Subspace   // what is left once the null space of the training matrices is projected out
}

// fitted finds the null space that the matrices of x share, once they are shrunk.
func (p preparation) fitted(ctx context.Context, x batch.Matrices) (preparation, error) {
	switch {
	case p.Hermitian && (p.Epochs != "" || x.Rows%2 != 0):
		return p, spd.Inputf("complex data must be Hermitian matrices, given as their real forms")
	case p.Epochs.shrinks():
		return p, checkEpochs(x)
	case p.Epochs == EpochsSample && p.Shrinkage != 0:
		return p, spd.Inputf("the method %s for epochs does not shrink; choose %s, or leave out the shrinkage", EpochsSample, EpochsPlain)
	case p.Epochs != "" && p.Epochs != EpochsSample:
		return p, spd.Inputf("unknown method %q for epochs; choose %s, %s or %s", p.Epochs, EpochsPlain, EpochsSample, EpochsERP)
	}
	x, err := p.shrunk(ctx, x)
	if err == nil {
		_, p.space, err = spd.Reduce(ctx, x)
	}
	return p, err
}

func (p preparation) takes() Data {
	switch {
	case p.Epochs != "":
		return DataEpochs
	case p.Hermitian:
		return DataHermitian
	}
	return DataMatrices
}

// own returns a size as the user knows it, which for a real form is half.
func (p preparation) own(size int) int {
	if p.Hermitian {
		return size / 2
	}
	return size
}

func (p preparation) removed() int { return p.own(p.space.Removed()) }

// packs reports whether the prepared matrices are still real forms.
func (p preparation) packs() bool { return p.Hermitian && p.space.Removed() == 0 }

// shrunk returns the matrices, or the covariances of the epochs, with their shrinkage.
func (p preparation) shrunk(ctx context.Context, x batch.Matrices) (batch.Matrices, error) {
	if p.Epochs == "" {
		return spd.Shrink(x, p.Shrinkage)
	}
	o := CovarianceOptions{Shrinkage: p.Shrinkage, Responses: p.responses}
	if p.Epochs == EpochsSample {
		o.Method = CovarianceSample
	}
	x, _, err := Covariances(ctx, x, o)
	return x, err
}

// project shrinks, projects and checks a whole stack, so that an error counts matrices as the caller does.
func (p preparation) project(ctx context.Context, x batch.Matrices) (batch.Matrices, error) {
	x, err := p.shrunk(ctx, x)
	if err != nil || p.Epochs.shrinks() {
		return x, err
	}
	return p.space.Project(ctx, x)
}

// checkSize refuses samples that would not have size d once they are projected.
func (p preparation) checkSize(x batch.Matrices, d int) error {
	switch d += p.space.Removed() - p.responses.Rows; {
	case p.Epochs != "" && x.Rows != d:
		return spd.Inputf("the epochs have %d channels, but the model was fitted to %d", x.Rows, d)
	case p.Epochs == "" && (x.Rows != d || x.Cols != d):
		return spd.Inputf("the matrices are %d×%d, but the model was fitted to %d×%[3]d", p.own(x.Rows), p.own(x.Cols), p.own(d))
	}
	return nil
}

// ready prepares the samples of a model whose matrices have size d. It may have been given their mean before.
func (p preparation) ready(ctx context.Context, in Input, d int, mean *mat.SymDense) (batch.Matrices, error) {
	if in.Calibration.N > 0 {
		calibration, err := p.calibration(ctx, in.Calibration, d)
		if err != nil {
			return calibration, fmt.Errorf("%w: %w", ErrCalibration, err)
		}
		p.Recenter, mean = false, calibration.Sym(0)
	}
	if mean != nil && in.Recordings != nil {
		return in.Matrices, spd.Inputf("a calibration is for one recording; give either it or the recordings")
	}
	if err := p.checkSize(in.Matrices, d); err != nil {
		return in.Matrices, err
	}
	x, err := p.apply(ctx, in.Matrices, in.Recordings)
	if err != nil || mean == nil {
		return x, err
	}
	return spd.Recenter(ctx, x, mean)
}

// apply projects x, and moves the affine-invariant mean of each recording to the identity.
// With no recordings named, x is one.
func (p preparation) apply(ctx context.Context, x batch.Matrices, recordings []string) (batch.Matrices, error) {
	x, err := p.project(ctx, x)
	switch {
	case err != nil:
		return x, err
	case !p.Recenter && recordings != nil:
		return x, spd.Inputf("recordings are given, but the model does not recentre; leave them out, or fit one that does")
	case !p.Recenter:
		return x, nil
	case recordings == nil && x.N == 1:
		return x, spd.Inputf("the matrix is alone, so recentring would leave nothing of it; give the whole recording, or with its earlier matrices %w",
			spd.Remedy{Text: "calibrate the model", Setting: "calibration"})
	case recordings == nil:
		recordings = make([]string, x.N)
	}
	ids, err := namesFor(x.N, recordings, "recording names")
	if err != nil {
		return x, err
	}
	members := pick.Members(ids.Class, len(ids.Names))
	for _, index := range members {
		if len(index) == 1 {
			return x, spd.Inputf("matrix %d is alone in its recording, so recentring would leave nothing of it; give the whole recording", index[0]+1)
		}
	}
	out := batch.New(x.N, x.Rows, x.Cols)
	return out, work.Each(ctx, len(members), func(r int) error {
		part := x.Take(members[r])
		mean, err := meanOf(ctx, part, spd.AffineInvariant, batch.Matrices{})
		if err != nil {
			return err
		}
		if part, err = spd.Recenter(ctx, part, mean.Sym(0)); err != nil {
			return err
		}
		for from, to := range members[r] {
			copy(out.At(to), part.At(from))
		}
		return nil
	})
}

// calibration returns the mean by which to recentre further matrices of the recording that x comes from.
func (p preparation) calibration(ctx context.Context, x batch.Matrices, d int) (batch.Matrices, error) {
	if !p.Recenter {
		return x, spd.Inputf("the model does not recentre, so it takes no calibration; fit one that does")
	}
	if err := p.checkSize(x, d); err != nil {
		return x, err
	}
	x, err := p.project(ctx, x)
	if err != nil {
		return x, err
	}
	return meanOf(ctx, x, spd.AffineInvariant, batch.Matrices{})
}
