// Package loop has the loop that every optimizer runs in: [Run] takes the steps, and [Minimize] adds the limits, the
// checks of the start and the account of the ending.
package loop

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
)

// WorkLimit ends a run that has used up its Budget.
const WorkLimit model.Stop = "work limit"

// A Run is an optimizer on its way through a problem.
type Run struct {
	Iterate *model.Iterate
	Step    model.Step
	Elapsed time.Duration // in steps alone
	Budget  float64       // of evaluations, unless it is zero
}

// Start places a run at start. The seed selects its mini-batches.
func Start(p tasks.Problem, o model.Optimizer, start tasks.Point, seed uint64) (*Run, error) {
	it, err := model.NewIterate(p, start, seed)
	if err != nil {
		return nil, err
	}

	step, err := o.Start(it)
	return &Run{Iterate: it, Step: step}, err
}

// Until advances the run to the given step, unless it stops before. onStep may be nil.
func (r *Run) Until(ctx context.Context, steps int, onStep func(*model.Iterate)) (model.Stop, error) {
	it := r.Iterate
	it.Interrupted = func() bool { return ctx.Err() != nil }

	for it.Steps() < steps {
		if ctx.Err() != nil {
			return Interruption(ctx), nil
		}
		if r.Budget > 0 && float64(it.Evaluations()) > r.Budget {
			return WorkLimit, nil
		}

		before, began := it.Steps(), time.Now()
		err := it.Advance(r.Step)
		r.Elapsed += time.Since(began)
		if onStep != nil && it.Steps() > before {
			onStep(it)
		}
		if err != nil {
			return ending(ctx, err)
		}
	}
	return model.StepLimit, nil
}

// ending tells a step's reason to stop from its failure.
func ending(ctx context.Context, err error) (model.Stop, error) {
	stop, ok := errors.AsType[model.Stop](err)
	if !ok {
		return "", err
	}

	// A step that is cut short looks like one that found nothing.
	if ctx.Err() != nil && (stop == model.Stalled || stop == model.Diverged) {
		return Interruption(ctx), nil
	}
	return stop, nil
}

// Interruption says why ctx has ended.
func Interruption(ctx context.Context) model.Stop {
	if errors.Is(context.Cause(ctx), model.CallLimit) {
		return model.CallLimit
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return model.TimeLimit
	}
	return model.Cancelled
}

// Loss returns the full loss by which the run is judged, which is +Inf once it has diverged.
func (r *Run) Loss(stop model.Stop) float64 {
	if stop == model.Diverged {
		return math.Inf(1)
	}
	if loss := r.Iterate.Loss(); num.Finite(loss) {
		return loss
	}
	return math.Inf(1)
}
