package loop

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
)

// recentCalls is for how many calls a loss that was not finite is remembered. A line search that has backed away from
// the edge of the loss's domain ends on a few finite ones.
const recentCalls = 10

// A Meter stands between one run and its losses. It counts their calls, and ends the run when its calls or its time
// are used up. It answers from memory for the last point and the best one.
type Meter struct {
	calls    int
	limit    int // zero if there is none
	reserved int // of the limit, for a last look at the result

	cancel    context.CancelCauseFunc
	stopTimer context.CancelFunc

	last, best     evaluation
	undefinedUntil int // the call up to which the latest loss that was not finite counts as recent
}

// An evaluation is one of the full loss. Its gradient is the zero Point if that was not asked for.
type evaluation struct {
	x, gradient tasks.Point
	loss        float64
}

// NewMeter returns a meter for the limits of o, and a context that ends with either of them.
func NewMeter(ctx context.Context, o Options) (context.Context, *Meter) {
	m := &Meter{limit: o.Calls, stopTimer: func() {}}
	if o.TimeLimit > 0 {
		ctx, m.stopTimer = context.WithTimeout(ctx, o.TimeLimit)
	}
	ctx, m.cancel = context.WithCancelCause(ctx)
	return ctx, m
}

// Close releases the meter's context.
func (m *Meter) Close() {
	m.cancel(nil)
	m.stopTimer()
}

// Calls counts the calls of the losses so far.
func (m *Meter) Calls() int { return m.calls }

// Reserve holds back so many calls of the limit, until it is called again.
func (m *Meter) Reserve(calls int) { m.reserved = calls }

// Exhaust ends the run, as if its calls were used up.
func (m *Meter) Exhaust() { m.cancel(model.CallLimit) }

// Watch returns p with its losses metered. They are NaN once no call is left, and are no longer safe for concurrent
// use.
func (m *Meter) Watch(p tasks.Problem) tasks.Problem {
	if full := p.Full; full != nil {
		p.Full = func(x, grad tasks.Point) float64 { return m.recallOrCall(full, x, grad) }
	}
	if draw := p.Draw; draw != nil {
		p.Draw = func(key uint64) tasks.Loss {
			loss := draw(key)
			return func(x, grad tasks.Point) float64 { return m.call(loss, x, grad) }
		}
	}
	return p
}

func (m *Meter) call(f tasks.Loss, x, grad tasks.Point) float64 {
	if m.limit > 0 && m.calls >= m.limit-m.reserved {
		m.Exhaust()
		return math.NaN()
	}

	m.calls++
	loss := f(x, grad)
	if !defined(loss, grad) {
		m.undefinedUntil = m.calls + recentCalls
	}
	return loss
}

func (m *Meter) recallOrCall(full tasks.Loss, x, grad tasks.Point) float64 {
	value := x.Flat()
	for _, known := range []evaluation{m.last, m.best} {
		if slices.Equal(known.x.Flat(), value) && (grad.IsZero() || !known.gradient.IsZero()) {
			grad.SetFlat(known.gradient.Flat())
			return known.loss
		}
	}

	loss := m.call(full, x, grad)
	if !defined(loss, grad) {
		return loss
	}

	m.last = evaluation{x.Clone(), grad.Clone(), loss}
	if m.best.x.IsZero() || loss <= m.best.loss {
		m.best = m.last
	}
	return loss
}

// recentlyUndefined reports whether one of the last few calls gave a loss or a gradient that is not finite.
func (m *Meter) recentlyUndefined() bool { return m.calls < m.undefinedUntil }

func defined(loss float64, grad tasks.Point) bool { return num.Finite(loss + floats.Sum(grad.Flat())) }
