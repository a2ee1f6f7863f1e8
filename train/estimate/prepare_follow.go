package estimate

import (
	"cmp"
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
)

// recentring is a model of matrices, cut where it recentres them.
type recentring interface {
	prepared() (p preparation, size int)
	finish(ctx context.Context, x spd.Matrices, probabilities bool) (Output, error)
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
	mean, err := p.calibration(ctx, p.of(earlier), size)
	if err != nil {
		return nil, err
	}
	return &Follower{model, mean, earlier.N}, nil
}

var errDoesNotRecentre = fault.Inputf("the model does not recentre, so it has no need to follow a recording; " +
	"apply it as it is")

// Next takes the next sample, or several in their order. No result depends on a later sample. A classifier's has
// probabilities. After an error the Follower stands as it did before.
func (f *Follower) Next(ctx context.Context, x batch.Matrices) (Output, error) {
	p, size := f.model.prepared()
	if err := p.checkSize(x, size); err != nil {
		return Output{}, err
	}
	next := *f
	ready, notes, err := p.project(ctx, p.of(x))
	if err == nil {
		ready, err = next.recentre(ctx, ready)
	}
	if err != nil {
		return Output{}, err
	}
	out, err := f.model.finish(ctx, ready, true)
	if err == nil {
		out.tell(append(withoutFitAdvice(notes), f.notes()...)...)
		*f = next
	}
	return out, err
}

// recentre moves each prepared matrix by the mean of those up to it.
func (f *Follower) recentre(ctx context.Context, stack spd.Matrices) (spd.Matrices, error) {
	stack, err := stack.Whole(ctx)
	if err = cmp.Or(err, memory.Admit(ctx, memory.Matrices(stack.Len(), stack.Forms().Rows), stack.Forms().Data)); err != nil {
		return stack, err
	}
	x, recentred := stack.Forms(), stack.Forms().Clone()
	for i := range x.N {
		f.count++
		if f.mean == nil {
			f.mean = x.Slice(0, 1).Clone().Sym(0)
		} else if f.mean, err = spd.Geodesic(f.mean, x.Sym(i), 1/float64(f.count)); err != nil {
			return stack, err
		}
		one, err := spd.Recenter(ctx, x.Slice(i, i+1), f.mean)
		if err != nil {
			return stack, err
		}
		copy(recentred.At(i), one.Data)
	}
	return stack.With(recentred), nil
}

// notes are those of the next sample.
func (f *Follower) notes() []fault.Note {
	if f.count > 0 {
		return nil
	}
	return []fault.Note{fault.Notef(fault.Warning, "the first sample is its own mean, so its result ignores it, "+
		"and the next few are little better").
		Try("begin with earlier samples of the recording", "calibration", "")}
}
