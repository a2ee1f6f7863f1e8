package model

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A Gradient is a loss and its gradient at one point. Each matrix's part is divided by that matrix's
// weight in the problem, which makes it the gradient of the matrix's own loss.
type Gradient struct {
	Loss      float64
	Euclidean tasks.Point // G
	Tangent   []float64   // the Riemannian gradient, in the coordinates of the run's geometry

	// Frame is Tangent in the default geometry, seen as matrices A'GA and a vector. In others it is empty.
	Frame tasks.Point

	euclidean []float64
}

// Finite reports whether the loss and every entry of the gradient are finite.
func (g *Gradient) Finite() bool { return isFinite(g.Loss) && allFinite(g.Tangent) }

// Gradient evaluates this step's mini-batch at the current point, or the full loss if the problem has no
// mini-batches. The mini-batch depends only on the seed and the number of the step. The result may not be
// finite; what to do then is the optimizer's choice.
func (it *Iterate) Gradient() *Gradient {
	if it.problem.Draw == nil {
		return it.FullGradient()
	}
	it.evaluations += it.problem.Batch
	it.evaluate(&it.onBatch, it.miniBatch(), it.here)
	return &it.onBatch
}

// GradientAt evaluates this step's mini-batch at another point, such as [Iterate.Before], into g.
func (it *Iterate) GradientAt(g *Gradient, x geometry.Point) {
	it.evaluations += it.problem.Batch
	it.evaluate(g, it.miniBatch(), it.positionOf(x))
}

// FullGradient evaluates the full loss and its gradient at the current point.
func (it *Iterate) FullGradient() *Gradient {
	it.evaluations += it.problem.Samples
	return it.full()
}

// Loss returns the full loss at [Iterate.Answer]. It is for reports, and counts as no evaluation.
func (it *Iterate) Loss() float64 {
	switch at := it.answered(); {
	case at == it.here && it.knowsFull:
		return it.onAll.Loss
	case !at.valid:
		return math.NaN()
	default:
		return it.problem.Full(at.view, tasks.Point{})
	}
}

// GradientNorm returns the Riemannian norm of the full gradient at the current point. It is for reports,
// and counts as no evaluation.
func (it *Iterate) GradientNorm() float64 { return it.Norm(it.full().Tangent) }

func (it *Iterate) full() *Gradient {
	if !it.knowsFull {
		it.evaluate(&it.onAll, it.problem.Full, it.here)
		it.knowsFull = it.onAll.Finite() || !it.interrupted() // an interruption may have spoiled it
	}
	return &it.onAll
}

// miniBatch returns this step's loss.
func (it *Iterate) miniBatch() tasks.Loss {
	if it.problem.Draw == nil {
		return it.problem.Full
	}
	if it.batch == nil {
		it.batch = it.problem.Draw(tasks.Key(it.seed, uint64(it.steps)))
	}
	return it.batch
}

func (it *Iterate) evaluate(g *Gradient, loss tasks.Loss, at *position) {
	if g.Tangent == nil {
		g.Tangent, g.euclidean = it.NewTangent(), make([]float64, len(at.Value))
		if g.Euclidean = it.problem.View(g.euclidean); it.InFrame() {
			g.Frame = it.problem.View(g.Tangent)
		}
	}
	if !at.valid {
		g.Loss = math.NaN()
		floats.Scale(math.NaN(), g.Tangent)
		return
	}
	g.Loss = loss(at.view, g.Euclidean)
	it.space.Gradient(g.Tangent, at.Point, g.euclidean)
}

// linearized returns a loss whose gradient is the given one at the current point, and changes from there as
// the problem's Hessian says.
func (it *Iterate) linearized(euclidean []float64) tasks.Loss {
	p := it.problem
	return func(x, grad tasks.Point) float64 {
		direction := x.Flat()
		floats.Sub(direction, it.Here().Value)
		product := make([]float64, len(direction))
		p.Hessian(it.Point(), p.View(direction), p.View(product))
		floats.Add(product, euclidean)
		grad.SetFlat(product)
		return 0
	}
}

// needsFull refuses a problem without a full loss to an optimizer that takes full gradients.
func (it *Iterate) needsFull(o Optimizer) error {
	if it.stepped {
		return fault.Inputf("%s needs the full loss, or more than one gradient a step; use the default solver, or one such as radam", o.Name())
	}
	if it.sampled {
		return fault.Inputf("%s needs the full loss, and the problem has only mini-batches; set Full, or choose a solver such as %s", o.Name(), Default)
	}
	return nil
}

func isFinite(x float64) bool { return x-x == 0 }

// allFinite relies on NaN and ±Inf surviving a sum, which is vectorised where a test of each is not.
func allFinite(x []float64) bool { return isFinite(floats.Sum(x)) }

// gradientBeside returns the gradient at t·v from the current point, carried back to it, or nil if it is not finite.
// It is good until the next call.
func (it *Iterate) gradientBeside(loss tasks.Loss, t float64, v []float64) []float64 {
	s := &it.test
	if s.there == nil {
		s.step, s.there = it.NewTangent(), it.positionOf(it.Here().Clone())
	}
	s.there.valid = it.space.Retract(s.there.Point, it.Here(), floats.ScaleTo(s.step, t, v))
	it.evaluate(&s.gradient, loss, s.there)
	if !s.gradient.Finite() {
		return nil
	}
	it.space.Transport(s.gradient.Tangent, s.there.Point, it.Here())
	return s.gradient.Tangent
}
