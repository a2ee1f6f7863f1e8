package model

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/model/internal/local"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// Lengths of steps, which for positive definite matrices are relative changes.
const (
	closeEnough = 1e-10 // from the minimum along the gradient, for a run to stop of itself
	standstill  = 1e-8  // a move so short that the run may have converged
	nudge       = 1e-4  // over which curvature is measured
)

// stationarity is the state and the scratch space of the convergence test.
type stationarity struct {
	notBefore int  // the step before which it is not tried again
	own       bool // the optimizer tests for itself
	singular  bool
	step      []float64
	there     *position
	gradient  Gradient
}

// Converged reports whether the current point is a minimum of the full loss. Given a Tolerance, that is
// whether the gradient's norm is at most that. Otherwise the minimum along the gradient must be within 1e-10,
// and the point must be [Iterate.Optimal]. The test counts as no evaluation.
func (it *Iterate) Converged() bool {
	if !it.full().Finite() {
		return false
	}
	return (it.Tolerance > 0 || it.alongGradient() <= closeEnough) && it.Optimal()
}

// Optimal is [Iterate.Converged] for a run that can go no further, and costs some tens of full gradients.
// Without a Tolerance it asks that Newton's step change the point by at most 1e-6 in any direction, each
// beside its own size. A direction in which the loss is flat does not count. In one in which a matrix has
// become singular, the loss must rise as the matrix grows.
func (it *Iterate) Optimal() bool {
	switch {
	case it.Tolerance > 0:
		return it.GradientNorm() <= it.Tolerance
	case it.sampled || !it.here.valid:
		return false
	}
	survey := it.survey(func() {})
	it.test.singular = survey.Singular
	return survey.Optimal
}

// Singular reports whether the run has converged to a matrix that is singular but for a negligible part.
func (it *Iterate) Singular() bool { return it.test.singular }

// survey studies the full loss near the current point, and calls count at each evaluation.
func (it *Iterate) survey(count func()) *local.Survey {
	return local.NewSurvey(func(value, gradient []float64) float64 {
		if it.interrupted() {
			return math.NaN()
		}
		count()
		return it.problem.Full(it.problem.View(value), it.problem.View(gradient))
	}, it.space, it.Here(), it.reference())
}

// arrived tests for convergence after a step. It keeps the test, which needs the full gradient, out of nearly
// all steps.
func (it *Iterate) arrived() bool {
	t, epoch := &it.test, it.problem.Samples/it.problem.Batch
	switch {
	case it.Tolerance > 0 && it.knowsFull && !it.answer.reported:
		return it.Converged()
	case it.steps < t.notBefore:
		return false
	case it.Tolerance > 0:
		t.notBefore = it.steps + epoch
		return it.answerWithin(it.Tolerance) || it.Converged()
	case t.own || it.moved > standstill:
		return false
	}
	if !it.knowsFull {
		t.notBefore = it.steps + it.steps/4 + epoch
	}
	if !it.full().Finite() || !(it.alongGradient() <= closeEnough) {
		return false
	}
	t.notBefore = max(t.notBefore, it.steps+it.steps/4+10)
	return it.Optimal()
}

// answerWithin moves to a reported answer if the norm of its gradient is within the tolerance.
func (it *Iterate) answerWithin(tolerance float64) bool {
	at := it.answered()
	if at == it.here {
		return false
	}
	it.evaluate(&it.test.gradient, it.problem.Full, at)
	within := geometry.Norm(it.space, at.Point, it.test.gradient.Tangent) <= tolerance
	if within {
		it.Settle()
	}
	return within
}

// alongGradient estimates the distance to the minimum along the full gradient. It is NaN where it cannot.
// One mini-batch is enough for the curvature, whose order of magnitude is all that matters.
func (it *Iterate) alongGradient() float64 {
	norm := it.GradientNorm()
	if norm == 0 {
		return 0
	}
	along, slope := floats.ScaleTo(it.NewTangent(), 1/norm, it.onAll.Tangent), norm
	if it.problem.Draw != nil {
		it.evaluate(&it.test.gradient, it.miniBatch(), it.here)
		slope = it.Inner(it.test.gradient.Tangent, along)
	}
	there := it.gradientBeside(it.miniBatch(), -nudge, along)
	if there == nil {
		return math.NaN()
	}
	curvature := math.Abs(it.Inner(there, along)-slope) / nudge
	return norm / curvature
}
