package model

import (
	"math"

	"gonum.org/v1/gonum/floats"
)

// Distances on the manifold, which are relative changes of the matrices.
const (
	closeEnough = 1e-10 // from the minimum along the gradient, for a run to have converged
	closeAtBest = 1e-6  // the same, where rounding keeps a line search from going on
	standstill  = 1e-8  // a move so short that the run may have converged
	nudge       = 1e-4  // over which curvature is measured
)

// stationarity is the state and the scratch space of the convergence test.
type stationarity struct {
	notBefore int // the step before which a standstill is not tested again
	step      []float64
	there     *position
	gradient  Gradient
}

// Converged reports whether the gradient of the full loss vanishes at the current point: whether its norm
// is at most Tolerance or, where that is zero, whether the norm divided by the curvature along the
// gradient is at most 1e-10. That quotient is the distance to the minimum along the gradient, so it
// depends on neither the scale of the loss nor the start. The test counts as no evaluation.
func (it *Iterate) Converged() bool {
	if !it.full().Finite() {
		return false
	}
	if it.Tolerance > 0 {
		return it.GradientNorm() <= it.Tolerance
	}
	return it.remaining() <= closeEnough
}

// worthTesting keeps the convergence test, which needs the full gradient, out of nearly all steps.
func (it *Iterate) worthTesting() bool {
	if it.knowsFull && it.Tolerance > 0 {
		return true
	}
	if it.moved > standstill || it.steps < it.test.notBefore {
		return false
	}
	if !it.knowsFull {
		it.test.notBefore = it.steps + it.steps/4 + it.problem.Samples/it.problem.Batch
	}
	return true
}

// remaining estimates the distance to the minimum along the full gradient. It is NaN where it cannot.
// One mini-batch is enough for the curvature, whose order of magnitude is all that matters.
func (it *Iterate) remaining() float64 {
	norm := it.GradientNorm()
	if norm == 0 {
		return 0
	}
	t := &it.test
	if t.there == nil {
		t.step, t.there = it.NewTangent(), it.positionOf(it.Here().Clone())
	}
	floats.ScaleTo(t.step, -nudge/norm, it.onAll.Tangent)
	slope := -nudge * norm
	if it.problem.Draw != nil {
		it.evaluate(&t.gradient, it.miniBatch(), it.here)
		slope = it.Inner(t.gradient.Tangent, t.step)
	}
	t.there.valid = it.space.Retract(t.there.Point, it.Here(), t.step)
	it.evaluate(&t.gradient, it.miniBatch(), t.there)
	if !t.gradient.Finite() {
		return math.NaN()
	}
	curvature := math.Abs(it.Inner(t.gradient.Tangent, t.step)-slope) / (nudge * nudge)
	return norm / curvature
}
