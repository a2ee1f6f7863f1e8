package prepare

import (
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/means"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

// recentre takes each matrix X to M^-½ X M^-½, where M is the affine-invariant mean of its recording (Zanini, Congedo,
// Jutten, Said and Berthoumieu, 2018). With no recordings named, x is one.
func (p Steps) recentre(ctx context.Context, x spd.Matrices, recordings []string) (spd.Matrices, error) {
	switch {
	case !p.Recenter && recordings != nil:
		return x, fault.Inputf("recordings are given, but the model does not recentre; " +
			"leave them out, or fit one that does")
	case !p.Recenter:
		return x, nil
	case recordings == nil && x.Len() == 1:
		calibrate := fault.Remedy{Text: "calibrate the model", Setting: "calibration"}
		return x, fault.Inputf("the matrix is alone, so recentring would leave nothing of it; "+
			"give the whole recording, or with its earlier matrices %w", calibrate)
	case recordings == nil:
		recordings = make([]string, x.Len())
	}

	ids, err := pick.Classes(x.Len(), recordings, "recording names")
	if err != nil {
		return x, err
	}
	centres, err := meansOf(ctx, x, pick.Members(ids.Class, len(ids.Names)))
	if err != nil {
		return x, err
	}
	return x.Map(x.Forms().Rows, func(piece batch.Matrices, index []int) (batch.Matrices, error) {
		return recentreEach(ctx, piece, pick.From(ids.Class, index), centres)
	})
}

// meansOf returns the mean of each recording, given its members.
func meansOf(ctx context.Context, x spd.Matrices, members [][]int) ([]batch.Matrices, error) {
	for _, index := range members {
		if len(index) == 1 {
			return nil, fault.Inputf("matrix %d is alone in its recording, so recentring would leave nothing of it; "+
				"give the whole recording", index[0]+1)
		}
	}

	centres := make([]batch.Matrices, len(members))
	return centres, means.Each(ctx, x, len(members), func(r int) (err error) {
		centres[r], err = means.Of(ctx, x.Select(members[r]), spd.MeanOptions{})
		return err
	})
}

// recentreEach moves each matrix by the centre of its own recording.
func recentreEach(
	ctx context.Context, x batch.Matrices, recording []int, centres []batch.Matrices,
) (batch.Matrices, error) {
	out, members := batch.New(x.N, x.Rows, x.Cols), pick.Members(recording, len(centres))
	return out, work.Each(ctx, len(members), func(r int) error {
		if len(members[r]) == 0 {
			return nil
		}
		moved, err := spd.Recenter(ctx, x.Take(members[r]), centres[r].Sym(0))
		if err != nil {
			return err
		}
		for from, to := range members[r] {
			copy(out.At(to), moved.At(from))
		}
		return nil
	})
}

// Calibration returns the mean by which a model of size d recentres further samples of the recording that x is from.
func (p Steps) Calibration(ctx context.Context, x spd.Matrices, d int) (*mat.SymDense, error) {
	if !p.Recenter {
		return nil, fault.Inputf("the model does not recentre, so it takes no calibration; fit one that does")
	}
	x, err := p.accept(ctx, x, d)
	if err != nil {
		return nil, err
	}
	if x, _, err = p.Project(ctx, x); err != nil {
		return nil, err
	}

	mean, err := means.Of(ctx, x, spd.MeanOptions{})
	if err != nil {
		return nil, err
	}
	return mean.Sym(0), nil
}
