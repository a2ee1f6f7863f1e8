package model

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A Gradient is a loss and its gradient at one point. Each matrix's part is divided by that matrix's
// weight in the problem, which makes it the gradient of the matrix's own loss.
type Gradient struct {
	Loss      float64
	Euclidean tasks.Point // G
	Tangent   []float64   // the Riemannian gradient, in the coordinates of the run's geometry

	euclidean []float64 // the memory of G
}

// Finite reports whether the loss and every entry of the gradient are finite.
func (g *Gradient) Finite() bool { return num.Finite(g.Loss) && num.AllFinite(g.Tangent) }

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
	at := it.answered()
	switch {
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
		g.Tangent = it.NewTangent()
		g.euclidean = make([]float64, len(at.Value))
		g.Euclidean = it.problem.View(g.euclidean)
	}

	if !at.valid {
		g.Loss = math.NaN()
		floats.Scale(math.NaN(), g.Tangent)
		return
	}

	g.Loss = loss(at.view, g.Euclidean)
	it.space.Gradient(g.Tangent, at.Point, g.euclidean)
}

// copyFullGradient is [Iterate.FullGradient] into dst, unless the run ends here.
func (it *Iterate) copyFullGradient(dst []float64) error {
	g := it.FullGradient()
	switch {
	case !g.Finite():
		return it.Diverge()
	case it.Tolerance > 0 && it.Converged():
		return Converged
	}

	copy(dst, g.Tangent)
	return nil
}

// needsFull refuses a problem without a full loss to an optimizer that takes full gradients.
func (it *Iterate) needsFull(o Optimizer) error {
	if it.stepped {
		return fault.Inputf("%s needs the full loss, or more than one gradient a step; "+
			"use the default solver, or one such as radam", o.Name())
	}
	if it.sampled {
		return fault.Inputf("%s needs the full loss, and the problem has only mini-batches; "+
			"set Full, or choose a solver such as %s", o.Name(), General)
	}
	return nil
}

// beside is the memory for a gradient away from the current point.
type beside struct {
	step     []float64
	there    *position
	gradient Gradient
}

// gradientBeside returns the gradient at t·v from the current point, carried back to it, or nil if it is not finite.
// It is good until the next call.
func (it *Iterate) gradientBeside(loss tasks.Loss, t float64, v []float64) []float64 {
	b := &it.beside
	if b.there == nil {
		b.step, b.there = it.NewTangent(), it.positionOf(it.Here().Clone())
	}

	floats.ScaleTo(b.step, t, v)
	b.there.valid = it.space.Retract(b.there.Point, it.Here(), b.step)
	it.evaluate(&b.gradient, loss, b.there)
	if !b.gradient.Finite() {
		return nil
	}

	it.space.Transport(b.gradient.Tangent, b.there.Point, it.Here())
	return b.gradient.Tangent
}
