package train

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
)

// run is the loop that every optimizer runs in.
type run struct {
	it      *model.Iterate
	step    model.Step
	elapsed time.Duration // in steps alone
	budget  float64       // of evaluations, unless it is zero
}

func newRun(p tasks.Problem, o model.Optimizer, start tasks.Point, seed uint64) (*run, error) {
	it, err := model.NewIterate(p, start, seed)
	if err != nil {
		return nil, err
	}
	step, err := o.Start(it)
	return &run{it: it, step: step}, err
}

// until advances the run to the given step, unless it stops before.
func (r *run) until(ctx context.Context, steps int, onStep func(*model.Iterate)) (model.Stop, error) {
	r.it.Interrupted = func() bool { return ctx.Err() != nil }
	for r.it.Steps() < steps {
		if ctx.Err() != nil {
			return interruption(ctx), nil
		}
		if r.budget > 0 && float64(r.it.Evaluations()) > r.budget {
			return WorkLimit, nil
		}
		before, began := r.it.Steps(), time.Now()
		err := r.it.Advance(r.step)
		r.elapsed += time.Since(began)
		if onStep != nil && r.it.Steps() > before {
			onStep(r.it)
		}
		if (errors.Is(err, model.Stalled) || errors.Is(err, model.Diverged)) && ctx.Err() != nil {
			return interruption(ctx), nil
		} else if stop, ok := errors.AsType[model.Stop](err); ok {
			return stop, nil
		} else if err != nil {
			return "", err
		}
	}
	return model.StepLimit, nil
}

func interruption(ctx context.Context) model.Stop {
	if errors.Is(context.Cause(ctx), model.CallLimit) {
		return model.CallLimit
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return model.TimeLimit
	}
	return model.Cancelled
}

// loss returns the full loss by which the run is judged, which is +Inf once it has diverged.
func (r *run) loss(stop model.Stop) float64 {
	if stop != model.Diverged {
		if loss := r.it.Loss(); finite(loss) {
			return loss
		}
	}
	return math.Inf(1)
}
