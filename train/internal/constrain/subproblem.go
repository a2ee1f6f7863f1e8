package constrain

import (
	"context"
	"errors"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
	"github.com/spdopt/spdopt/train/internal/loop"
)

// An objective returns its value at x and, unless gradient is nil, adds its Euclidean gradient to that.
type objective func(x, gradient []float64) float64

// constraintTerms is the objective Σ (λr + ρr²/2) over the rows.
func (m *method) constraintTerms(ctx context.Context, x, gradient []float64) (sum float64) {
	for _, f := range m.functions {
		f.evaluate(x)
		for _, r := range f.rows {
			r.updateResidual()
			sum += r.value()
			if !num.Finite(sum) {
				return sum
			}
			if gradient != nil && r.nextMultiplier() != 0 {
				f.differentiate(ctx, x, m.sizes)
				floats.AddScaled(gradient, r.slope(), r.gradient)
			}
		}
	}
	return sum
}

// l1Terms is the objective Σ (w|z| + λr + ρr²/2) over the penalised entries.
func (m *method) l1Terms(x, gradient []float64) (sum float64) {
	for _, e := range m.l1 {
		e.updateResidual(x[e.place])
		sum += e.weight*e.sign*e.z + e.value()
		if gradient != nil {
			gradient[e.place] += e.slope()
		}
	}
	return sum
}

// augmented is the objective L. The gradient must arrive zeroed.
func (m *method) augmented(ctx context.Context, x, gradient []float64) float64 {
	loss := m.problem.Full(m.problem.View(x), m.view(gradient))
	if !num.Finite(loss) {
		return loss
	}
	return loss + m.l1Terms(x, gradient) + m.constraintTerms(ctx, x, gradient)
}

// updateResiduals sets every term's residual to that at x.
func (m *method) updateResiduals() {
	m.evaluateRows(m.x)
	for _, r := range m.rows {
		r.updateResidual()
	}
	m.l1Terms(m.x, nil)
}

// view is Problem.View, but for nil, which asks for no gradient.
func (m *method) view(gradient []float64) tasks.Point {
	if gradient == nil {
		return tasks.Point{}
	}
	return m.problem.View(gradient)
}

// subproblem poses an objective in the variables y.
func (m *method) subproblem(f objective) tasks.Problem {
	p := m.problem
	p.Draw = nil
	p.Batch = 0
	p.Hessian = nil
	p.Start = func() tasks.Point { return p.View(m.referenceInY()) }

	p.Full = func(y, grad tasks.Point) float64 {
		x := m.toX(y.Flat())
		if grad.IsZero() {
			return f(x, nil)
		}

		gradient := make([]float64, len(x))
		value := f(x, gradient)
		floats.Mul(gradient, m.stretch)
		geometry.Symmetrize(m.layout.space, gradient)
		grad.SetFlat(gradient)
		return value
	}
	return p
}

// solve runs the solver on an objective from x, and moves x to where that ends. m.last says how it ended. The Stop is
// for the whole run, if that must end.
func (m *method) solve(ctx context.Context, f objective, o loop.Options) (model.Stop, error) {
	o.Start = m.problem.View(m.y.Value)
	o.Steps = min(o.Steps, m.options.Steps-m.work.steps)
	o.NoRemaining = true

	r, err := loop.Minimize(ctx, m.subproblem(f), o)
	switch {
	case err != nil && ctx.Err() != nil: // not even the first call was allowed
		return loop.Interruption(ctx), nil
	case errors.Is(err, fault.ErrInput) && m.work.steps > 0: // the new terms overflow at the start
		return model.Diverged, nil
	case err != nil:
		return "", err
	}

	m.work.steps += r.Steps
	m.work.evaluations += r.Evaluations
	m.work.elapsed += r.Elapsed
	m.last = r
	if !m.moveTo(m.toX(r.Point.Flat())) {
		m.last.Stop = model.Diverged // its verdict is not on x
	}

	switch {
	case ctx.Err() != nil:
		return loop.Interruption(ctx), nil
	case m.work.steps >= m.options.Steps:
		return model.StepLimit, nil
	}
	return "", nil
}

// observer returns the OnStep of the subproblems. The user's own is shown an Iterate of the problem as it was posed,
// which follows theirs.
func (m *method) observer() (func(*model.Iterate), error) {
	if m.options.OnStep == nil {
		return nil, nil
	}

	p := m.problem
	p.Full = func(x, grad tasks.Point) float64 { return m.problem.Full(x, grad) + m.l1Norm(x.Flat()) }
	shown, err := model.NewIterate(p, p.View(m.x), m.options.Seed)

	return func(it *model.Iterate) {
		_ = shown.Advance(func() error { // which only counts the step
			shown.Report(p.View(m.toX(it.Answer().Flat())))
			shown.Settle()
			return nil
		})
		m.options.OnStep(shown)
	}, err
}
