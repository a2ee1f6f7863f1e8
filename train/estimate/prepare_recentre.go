package estimate

import (
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

// recentre moves the affine-invariant mean of each recording to the identity. With no recordings named, x is one.
func (p preparation) recentre(ctx context.Context, x spd.Matrices, recordings []string) (spd.Matrices, error) {
	switch {
	case !p.Recenter && recordings != nil:
		return x, fault.Inputf("recordings are given, but the model does not recentre; leave them out, or fit one that does")
	case !p.Recenter:
		return x, nil
	case recordings == nil && x.Len() == 1:
		return x, fault.Inputf("the matrix is alone, so recentring would leave nothing of it; give the whole recording, or with its earlier matrices %w",
			fault.Remedy{Text: "calibrate the model", Setting: "calibration"})
	case recordings == nil:
		recordings = make([]string, x.Len())
	}
	ids, err := namesFor(x.Len(), recordings, "recording names")
	if err != nil {
		return x, err
	}
	members := pick.Members(ids.Class, len(ids.Names))
	for _, index := range members {
		if len(index) == 1 {
			return x, fault.Inputf("matrix %d is alone in its recording, so recentring would leave nothing of it; give the whole recording", index[0]+1)
		}
	}
	means := make([]batch.Matrices, len(members))
	err = work.EachOn(ctx, threadsFor(x, len(members)), len(members), func(_, r int) (err error) {
		means[r], err = meanOf(ctx, x.Select(members[r]), spd.MeanOptions{})
		return err
	})
	if err != nil {
		return x, err
	}
	return x.Map(x.Forms().Rows, func(piece batch.Matrices, index []int) (batch.Matrices, error) {
		out, places := batch.New(piece.N, piece.Rows, piece.Cols), pick.Members(pick.From(ids.Class, index), len(members))
		return out, work.Each(ctx, len(places), func(r int) error {
			if len(places[r]) == 0 {
				return nil
			}
			part, err := spd.Recenter(ctx, piece.Take(places[r]), means[r].Sym(0))
			for from := 0; err == nil && from < part.N; from++ {
				copy(out.At(places[r][from]), part.At(from))
			}
			return err
		})
	})
}

// calibration returns the mean by which to recentre further matrices of the recording that x comes from.
func (p preparation) calibration(ctx context.Context, x spd.Matrices, d int) (*mat.SymDense, error) {
	if !p.Recenter {
		return nil, fault.Inputf("the model does not recentre, so it takes no calibration; fit one that does")
	}
	err := p.checkSize(x.Forms(), d)
	if err == nil {
		x, _, err = p.project(ctx, x)
	}
	if err != nil {
		return nil, err
	}
	mean, err := meanOf(ctx, x, spd.MeanOptions{})
	if err != nil {
		return nil, err
	}
	return mean.Sym(0), nil
}
