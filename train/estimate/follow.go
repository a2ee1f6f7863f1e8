package estimate

import (
	"context"

	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate/internal/prepare"
)

// recentring is a model of matrices, cut where it recentres them.
type recentring interface {
	prepared() (steps prepare.Steps, size int)
	finish(ctx context.Context, x spd.Matrices, probabilities bool) (Output, error)
}

// A Follower applies a model that recentres to one recording as its samples arrive. It recentres each by a running
// mean of those so far, and so is not safe for concurrent use.
type Follower struct {
	model recentring
	mean  prepare.RunningMean
}

// Follow begins a recording. Earlier samples of it, if they are not nil, start the mean; without them the first
// few results are little better than guesses.
func Follow(ctx context.Context, m Predictor, earlier Stack) (*Follower, error) {
	model, ok := m.(recentring)
	if !ok {
		return nil, prepare.ErrDoesNotRecentre
	}
	steps, size := model.prepared()
	mean, err := steps.Follow(ctx, stackOf(earlier, steps.Hermitian), size)
	if err != nil {
		return nil, err
	}
	return &Follower{model, mean}, nil
}

// Next takes the next sample, or several in their order. No result depends on a later sample. A classifier's has
// probabilities. After an error the Follower stands as it did before.
func (f *Follower) Next(ctx context.Context, x Stack) (Output, error) {
	steps, size := f.model.prepared()
	mean := f.mean
	ready, notes, err := steps.Next(ctx, &mean, stackOf(x, steps.Hermitian), size)
	if err != nil {
		return Output{}, err
	}
	out, err := f.model.finish(ctx, ready, true)
	if err != nil {
		return Output{}, err
	}

	f.mean = mean
	out.tell(notes...)
	return out, nil
}
