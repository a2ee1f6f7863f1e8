package estimate

import (
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
)

// recentring is a model of matrices, cut where it recentres them.
type recentring interface {
	prepared() (p preparation, size int)
	finish(ctx context.Context, x batch.Matrices, probabilities bool) (Output, error)
}

// A Follower applies a model that recentres to one recording as its samples arrive. It recentres each by a running
// mean of those so far, and so is not safe for concurrent use.
type Follower struct {
	model recentring
	mean  *mat.SymDense
	count int
}

// Follow begins a recording. Earlier samples of it, if there are any, start the mean; without them the first
// few results are little better than guesses.
func Follow(ctx context.Context, m Predictor, earlier batch.Matrices) (*Follower, error) {
	model, ok := m.(recentring)
	if !ok {
		return nil, errDoesNotRecentre
	}
	p, size := model.prepared()
	if !p.Recenter {
		return nil, errDoesNotRecentre
	}
	if earlier.N == 0 {
		return &Follower{model: model}, nil
	}
	mean, err := p.calibration(ctx, earlier, size)
	if err != nil {
		return nil, err
	}
	return &Follower{model, mean.Sym(0), earlier.N}, nil
}

var errDoesNotRecentre = spd.Inputf("the model does not recentre, so it has no need to follow a recording; apply it as it is")

// Next takes the next sample, or several in their order. No result depends on a later sample. A classifier's has
// probabilities. After an error the Follower stands as it did before.
func (f *Follower) Next(ctx context.Context, x batch.Matrices) (Output, error) {
	p, size := f.model.prepared()
	if err := p.checkSize(x, size); err != nil {
		return Output{}, err
	}
	x, err := p.project(ctx, x)
	if err != nil {
		return Output{}, err
	}
	recentred, mean := batch.New(x.N, size, size), f.mean
	for i := range x.N {
		if mean == nil {
			mean = x.Slice(0, 1).Clone().Sym(0)
		} else if mean, err = spd.Geodesic(mean, x.Sym(i), 1/float64(f.count+i+1)); err != nil {
			return Output{}, err
		}
		one, err := spd.Recenter(ctx, x.Slice(i, i+1), mean)
		if err != nil {
			return Output{}, err
		}
		copy(recentred.At(i), one.Data)
	}
	out, err := f.model.finish(ctx, recentred, true)
	if err == nil {
		f.mean, f.count = mean, f.count+x.N
	}
	return out, err
}
