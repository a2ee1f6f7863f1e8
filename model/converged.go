package model

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/model/internal/local"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// Lengths of steps, which for positive definite matrices are relative changes.
const (
	closeEnough = 1e-10 // from the minimum along the gradient, for a named solver to stop of itself
	rounded     = 1e-12 // a move that is little more than rounding
	standstill  = 1e-8  // a move so short that the run may have converged
	nudge       = 1e-4  // over which curvature is measured

	// The longest Newton step of a minimum: with no tolerance, with one under Auto, and with one under a named solver,
	// which may be unable to do much better than it was asked to.
	near, fairlyNear, notFar = 1e-6, 1e-3, 0.1
)

// stationarity is the state and the scratch space of the convergence test.
type stationarity struct {
	notBefore        int  // the step before which it is not tried again
	own              bool // the optimizer tests for itself
	singular, kinked bool
	step             []float64
	there            *position
	gradient         Gradient
}

// Converged reports whether the current point is a minimum of the full loss: whether it is [Iterate.Optimal] and, without a
// Tolerance, the minimum along the gradient is within 1e-10. The test counts as no evaluation.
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
//
// With a Tolerance, the gradient's norm must be within that. The point still may not be a saddle, nor have a
// direction in which a matrix should grow much, where its gradient has merely shrunk with it.
func (it *Iterate) Optimal() bool {
	switch {
	case !it.here.valid || !it.withinTolerance():
		return false
	case it.Tolerance > 0:
		return it.sampled || !it.survey(false).Misleads() && !it.interrupted()
	}
	return !it.sampled && it.survey(false).Optimal
}

func (it *Iterate) withinTolerance() bool {
	return it.Tolerance == 0 || it.GradientNorm() <= it.Tolerance
}

// isNear reports whether a move of L-BFGS, which is its estimate of Newton's step, is short enough for a test to pass. Moves
// that shrink fast are worth going on with, as they soon reach the limit of rounding.
func (it *Iterate) isNear(move, before float64) bool {
	if it.Tolerance > 0 && move < fairlyNear && it.withinTolerance() {
		return true
	}
	return move < near/20 && (move > before/20 || move < rounded)
}

// Singular reports whether the run has converged to a matrix that is singular but for a negligible part.
func (it *Iterate) Singular() bool { return it.test.singular }

// Kinked reports whether the last test of convergence found that the gradient jumps, however short the step.
func (it *Iterate) Kinked() bool { return it.test.kinked }

// survey studies the full loss near the current point. That counts as work if it is the optimizer's own.
func (it *Iterate) survey(own bool) *local.Survey {
	p := it.problem
	count := func(value []float64) {
		if own && !slices.Equal(value, it.Here().Value) {
			it.evaluations += p.Samples
		}
	}
	t := local.Target{Geometry: it.space, Reference: it.reference(), Near: near, Loss: func(value, gradient []float64) float64 {
		if it.interrupted() {
			return math.NaN()
		}
		count(value)
		return p.Full(p.View(value), p.View(gradient))
	}}
	if p.Hessian != nil {
		t.Hessian = func(value, direction, product []float64) {
			count(nil)
			p.Hessian(p.View(value), p.View(direction), p.View(product))
		}
	}
	switch {
	case !it.withinTolerance():
		t.Near = 0 // only a better point is of use
	case it.Tolerance > 0 && own:
		t.Near = fairlyNear
	case it.Tolerance > 0:
		t.Near = notFar
	}
	s := t.Survey(it.Here())
	it.test.singular, it.test.kinked = s.Singular, s.Kinked
	return s
}

// arrived tests for convergence after a step. It keeps the test, which needs the full gradient, out of nearly
// all steps.
func (it *Iterate) arrived() bool {
	t, epoch := &it.test, it.problem.Samples/it.problem.Batch
	switch {
	case t.own || it.steps < t.notBefore:
		return false
	case it.Tolerance > 0:
		if !it.knowsFull || it.answer.reported {
			t.notBefore = it.steps + epoch
		}
		if !it.answerWithin(it.Tolerance) && !it.withinTolerance() {
			return false
		}
		t.notBefore = max(t.notBefore, it.steps+it.steps/4+2)
		return it.Converged()
	case it.moved > standstill:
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
