package prepare

import (
	"cmp"
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
)

// A RunningMean is the inductive mean of a recording's samples so far: the nth moves it 1/n of the way along the
// geodesic (Sturm, 2003). It is a value, so a copy keeps its state.
type RunningMean struct {
	mean  *mat.SymDense
	count int
}

// Follow begins a recording for a model of size d, with any earlier samples of it.
func (p Steps) Follow(ctx context.Context, earlier spd.Matrices, d int) (RunningMean, error) {
	if !p.Recenter {
		return RunningMean{}, ErrDoesNotRecentre
	}
	if earlier.Len() == 0 {
		return RunningMean{}, nil
	}
	mean, err := p.Calibration(ctx, earlier, d)
	return RunningMean{mean: mean, count: earlier.Len()}, err
}

// Next prepares further samples for a model of size d, and takes them into the mean.
func (p Steps) Next(ctx context.Context, r *RunningMean, x spd.Matrices, d int) (spd.Matrices, []fault.Note, error) {
	x, err := p.accept(ctx, x, d)
	if err != nil {
		return x, nil, err
	}
	x, notes, err := p.Project(ctx, x)
	if err != nil {
		return x, nil, err
	}

	notes = append(withoutFitAdvice(notes), r.notes()...)
	x, err = r.recentre(ctx, x)
	return x, notes, err
}

// recentre moves each projected matrix by the mean of those up to it.
func (r *RunningMean) recentre(ctx context.Context, stack spd.Matrices) (spd.Matrices, error) {
	stack, err := stack.Whole(ctx)
	x := stack.Forms()
	if err = cmp.Or(err, memory.Admit(ctx, memory.Matrices(x.N, x.Rows), x.Data)); err != nil {
		return stack, err
	}

	recentred := x.Clone()
	for i := range x.N {
		if err := r.add(x.Slice(i, i+1)); err != nil {
			return stack, err
		}
		moved, err := spd.Recenter(ctx, x.Slice(i, i+1), r.mean)
		if err != nil {
			return stack, err
		}
		copy(recentred.At(i), moved.Data)
	}
	return stack.With(recentred), nil
}

func (r *RunningMean) add(x batch.Matrices) (err error) {
	r.count++
	if r.mean == nil {
		r.mean = x.Clone().Sym(0)
		return nil
	}
	r.mean, err = spd.Geodesic(r.mean, x.Sym(0), 1/float64(r.count))
	return err
}

// notes are those of the next sample.
func (r *RunningMean) notes() []fault.Note {
	if r.count > 0 {
		return nil
	}
	const text = "the first sample is its own mean, so its result ignores it, and the next few are little better"
	note := fault.Notef(fault.Warning, text)
	return []fault.Note{note.Try("begin with earlier samples of the recording", "calibration", "")}
}
