package estimate

import (
	"context"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/ops/work"
)

// A preparation is what a model does to every matrix, in fitting and afterwards alike.
type preparation struct {
	Shrinkage float64 `json:"shrinkage"`
	Recenter  bool    `json:"recenter"`

	space spd.Subspace // what is left once the null space of the training matrices is projected out
}

// newPreparation finds the null space that the matrices of x share, once they are shrunk.
func newPreparation(ctx context.Context, x batch.Matrices, shrinkage float64, recenter bool) (preparation, error) {
	p := preparation{Shrinkage: shrinkage, Recenter: recenter}
	x, err := spd.Shrink(x, shrinkage)
	if err == nil {
		_, p.space, err = spd.Reduce(ctx, x)
	}
	return p, err
}

// project shrinks, projects and checks a whole stack, so that an error counts matrices as the caller does.
func (p preparation) project(ctx context.Context, x batch.Matrices) (batch.Matrices, error) {
	x, err := spd.Shrink(x, p.Shrinkage)
	if err != nil {
		return x, err
	}
	return p.space.Project(ctx, x)
}

// checkSize refuses matrices that would not have size d once they are projected.
func (p preparation) checkSize(x batch.Matrices, d int) error {
	if d += p.space.Removed(); x.Rows != d || x.Cols != d {
		return spd.Inputf("the matrices are %d×%d, but the model was fitted to %d×%[3]d", x.Rows, x.Cols, d)
	}
	return nil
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
	members := membersOf(ids.Class, len(ids.Names))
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
