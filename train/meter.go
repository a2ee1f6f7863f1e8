package train

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/tasks"
)

// A meter stands between one run and its losses. It counts their calls, keeps them within a budget, and answers from
// memory for the last point and the best one.
type meter struct {
	calls, limit int    // the limit is zero if there is none
	spent        func() // is called once only the run's last look at its result is left
	last, best   evaluation
	undefined    int // how many of the latest calls gave no finite loss, less a tenth for each that did
}

// An evaluation is one of the full loss. Its gradient is the zero Point if that was not asked for.
type evaluation struct {
	x, gradient tasks.Point
	loss        float64
}

// watch returns p with its losses metered. They are no longer safe for concurrent use.
func (m *meter) watch(p tasks.Problem) tasks.Problem {
	if full := p.Full; full != nil {
		p.Full = func(x, grad tasks.Point) float64 { return m.remembered(full, x, grad) }
	}
	if draw := p.Draw; draw != nil {
		p.Draw = func(key uint64) tasks.Loss {
			loss := draw(key)
			return func(x, grad tasks.Point) float64 { return m.call(loss, x, grad) }
		}
	}
	return p
}

func (m *meter) call(f tasks.Loss, x, grad tasks.Point) float64 {
	if m.limit > 0 && m.calls >= m.limit {
		m.spent()
		return math.NaN()
	}
	m.calls++
	loss := f(x, grad)
	if m.undefined = max(m.undefined-1, 0); !finite(loss + floats.Sum(grad.Flat())) {
		m.undefined = 10
	}
	return loss
}

func (m *meter) remembered(f tasks.Loss, x, grad tasks.Point) float64 {
	value := x.Flat()
	for _, e := range []evaluation{m.last, m.best} {
		if slices.Equal(e.x.Flat(), value) && (grad.IsZero() || !e.gradient.IsZero()) {
			grad.SetFlat(e.gradient.Flat())
			return e.loss
		}
	}
	loss := m.call(f, x, grad)
	if finite(loss + floats.Sum(grad.Flat())) {
		m.last = evaluation{x.Clone(), grad.Clone(), loss}
		if m.best.x.IsZero() || loss <= m.best.loss {
			m.best = m.last
		}
	}
	return loss
}
