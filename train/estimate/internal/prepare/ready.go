package prepare

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/pieces"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
)

// Samples are the part of an estimate.Input that a fitted model prepares.
type Samples struct {
	Matrices, Calibration spd.Matrices
	Recordings            []string
	Follow                bool
}

// ErrCalibration is estimate.ErrCalibration.
var ErrCalibration = errors.New("the calibration")

// ErrDoesNotRecentre refuses to follow a recording.
var ErrDoesNotRecentre = fault.Inputf("the model does not recentre, so it has no need to follow a recording; " +
	"apply it as it is")

// Admit refuses to apply a model of size d to x, unless there is room for two copies and the bytes of the results.
func (p Steps) Admit(ctx context.Context, x spd.Matrices, d int, results float64) error {
	return memory.Admit(ctx, 2*pieces.CopyMemory(x.Len(), d+p.Space.Removed())+results, x.Forms().Data)
}

// Ready prepares new samples for a model whose matrices have size d. It may have been given their mean before.
func (p Steps) Ready(ctx context.Context, in Samples, d int, mean *mat.SymDense) (spd.Matrices, []fault.Note, error) {
	x, err := p.accept(ctx, in.Matrices, d)
	if err != nil {
		return x, nil, err
	}
	if in.Calibration.Len() > 0 {
		if mean, err = p.Calibration(ctx, in.Calibration, d); err != nil {
			return x, nil, fmt.Errorf("%w: %w", ErrCalibration, err)
		}
	}

	oneRecording := mean != nil || in.Follow
	switch {
	case in.Follow && !p.Recenter:
		return x, nil, ErrDoesNotRecentre
	case oneRecording && in.Recordings != nil:
		return x, nil, fault.Inputf("a calibration, like following, is for one recording; " +
			"give either it or the recordings")
	case oneRecording: // which is recentred below, and not by its own mean
		p.Recenter = false
	}

	x, notes, err := p.Apply(ctx, x, in.Recordings)
	notes = withoutFitAdvice(notes)
	if remedy, _ := errors.AsType[fault.Remedy](err); isForFit(remedy) {
		err = fmt.Errorf("%w; that is chosen when the model is fitted", err)
	}

	switch {
	case err != nil:
	case in.Follow:
		running := RunningMean{mean: mean, count: in.Calibration.Len()}
		notes = append(notes, running.notes()...)
		x, err = running.recentre(ctx, x)
	case mean != nil:
		x, err = x.Map(d, func(piece batch.Matrices, _ []int) (batch.Matrices, error) {
			return spd.Recenter(ctx, piece, mean)
		})
	case p.Recenter && in.Recordings == nil && p.Recordings > 1:
		const text = "the model was fitted to %d recordings but is given none, so it takes these samples for one"
		note := fault.Notef(fault.Warning, text, p.Recordings)
		notes = append(notes, note.Try("name the recording of each", "recordings", ""))
	}
	return x, notes, err
}

// accept is Conform, and refuses samples that would not have size d once they are projected.
func (p Steps) accept(ctx context.Context, given spd.Matrices, d int) (spd.Matrices, error) {
	x, err := p.Conform(ctx, given)
	if err != nil {
		return x, err
	}

	rows, cols := x.Forms().Rows, x.Forms().Cols
	want := cmp.Or(p.filters.Cols, d+p.Space.Removed()-p.responses.Rows)
	switch {
	case p.Epochs != "" && rows != want:
		return x, fault.Inputf("the epochs have %d channels, but the model was fitted to %d", rows, want)
	case p.Epochs == "" && (rows != want || cols != want):
		return x, fault.Inputf("the matrices are %d×%d, but the model was fitted to %d×%[3]d",
			p.Own(rows), p.Own(cols), p.Own(want))
	}
	return x, nil
}

func isForFit(r fault.Remedy) bool { return r.Setting == "shrinkage" || r.Setting == "epochs" }

// withoutFitAdvice leaves out the notes on settings of the fit, which has told of them.
func withoutFitAdvice(notes []fault.Note) []fault.Note {
	return slices.DeleteFunc(notes, func(n fault.Note) bool { return isForFit(n.Remedy) })
}
