package model

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/model/internal/local"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// The test of convergence is package local's. It takes some tens of full gradients, so this file says what it is asked,
// and keeps it out of nearly all steps. All lengths are those of steps, which for positive definite matrices are
// relative changes.

// The longest Newton step of a point that counts as a minimum.
const (
	// near holds without a tolerance. The loss is then right to about its square, which is close to rounding.
	near = 1e-6
	// fairlyNear holds under Auto with a tolerance. Without it, a loss in small units would pass at any point.
	fairlyNear = 1e-3
	// notFar holds under a named solver with a tolerance, which may be unable to do much better than it was asked to.
	// It only catches a matrix that should still grow much.
	notFar = 0.1
)

// Without a tolerance, a named solver must pass two cheaper checks first.
const (
	// standstill is a move so short that the run may have converged. Without it, every step would cost a full gradient.
	standstill = 1e-8
	// closeEnough is the distance to the minimum along the gradient. That direction sees only the largest curvatures,
	// so at near itself most tests would fail.
	closeEnough = 1e-10
)

// stationarity is the state of the test of convergence.
type stationarity struct {
	own              bool // the optimizer tests for itself
	notBefore        int  // the step before which it is not tried again
	singular, kinked bool // as the last survey found
}

// Converged reports whether the current point is a minimum of the full loss: whether it is [Iterate.Optimal] and,
// without a Tolerance, the minimum along the gradient is within 1e-10. The test counts as no evaluation.
func (it *Iterate) Converged() bool {
	if !it.full().Finite() {
		return false
	}
	return (it.Tolerance > 0 || it.distanceAlongGradient() <= closeEnough) && it.Optimal()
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
	case it.sampled: // what stands in for the full loss has a minimum of its own
		return it.Tolerance > 0
	case it.Tolerance > 0:
		return !it.survey(notFar, nil).Misleads() && !it.interrupted()
	}
	return it.survey(near, nil).Optimal
}

// Singular reports whether the run has converged to a matrix that is singular but for a negligible part.
func (it *Iterate) Singular() bool { return it.test.singular }

// Kinked reports whether the last test of convergence found that the gradient jumps, however short the step.
func (it *Iterate) Kinked() bool { return it.test.kinked }

func (it *Iterate) withinTolerance() bool {
	return it.Tolerance == 0 || it.GradientNorm() <= it.Tolerance
}

// survey studies the full loss near the current point, for a Newton step within that length. Unless evaluations is nil,
// it adds its own to them.
func (it *Iterate) survey(within float64, evaluations *int) *local.Survey {
	if evaluations == nil {
		evaluations = new(0)
	}

	p := it.problem
	t := local.Target{Geometry: it.space, Reference: it.reference(), Near: within}
	t.Loss = func(value, gradient []float64) float64 {
		if it.interrupted() {
			return math.NaN()
		}
		if !slices.Equal(value, it.Here().Value) { // the gradient here has been counted
			*evaluations += p.Samples
		}
		return p.Full(p.View(value), p.View(gradient))
	}
	if p.Hessian != nil {
		t.Hessian = func(value, direction, product []float64) {
			*evaluations += p.Samples
			p.Hessian(p.View(value), p.View(direction), p.View(product))
		}
	}

	s := t.Survey(it.Here())
	it.test.singular, it.test.kinked = s.Singular, s.Kinked
	return s
}

// arrived reports whether the step just taken has led to a minimum, if that is worth testing.
func (it *Iterate) arrived() bool {
	switch {
	case it.test.own || it.steps < it.test.notBefore:
		return false
	case it.Tolerance > 0:
		return it.arrivedWithinTolerance()
	}
	return it.arrivedAtStandstill()
}

// arrivedWithinTolerance looks at the full gradient once in a pass over the data, unless the step has taken it anyway.
func (it *Iterate) arrivedWithinTolerance() bool {
	if !it.knowsFull || it.answer.reported {
		it.postponeTest(it.stepsPerPass())
	}
	if !it.settleWithinTolerance() && !it.withinTolerance() {
		return false
	}

	it.postponeTest(it.steps/4 + 2)
	return it.Converged()
}

func (it *Iterate) arrivedAtStandstill() bool {
	if it.moved > standstill {
		return false
	}

	if !it.knowsFull {
		it.postponeTest(it.steps/4 + it.stepsPerPass())
	}
	if !it.full().Finite() || !(it.distanceAlongGradient() <= closeEnough) {
		return false
	}

	it.postponeTest(it.steps/4 + 10)
	return it.Optimal()
}

// postponeTest holds the next one off for so many steps. With a share of the run so far among them, the tests that fail
// number only the logarithm of its length.
func (it *Iterate) postponeTest(steps int) {
	it.test.notBefore = max(it.test.notBefore, it.steps+steps)
}

func (it *Iterate) stepsPerPass() int { return it.problem.Samples / it.problem.Batch }

// settleWithinTolerance moves to a reported answer if the norm of its gradient is within the tolerance.
func (it *Iterate) settleWithinTolerance() bool {
	at := it.answered()
	if at == it.here {
		return false
	}

	g := &it.beside.gradient
	it.evaluate(g, it.problem.Full, at)
	within := geometry.Norm(it.space, at.Point, g.Tangent) <= it.Tolerance
	if within {
		it.Settle()
	}
	return within
}

// distanceAlongGradient estimates that to the minimum along the full gradient, as its norm over the curvature. It is
// NaN where it cannot. One mini-batch is enough for the curvature, whose order of magnitude is all that matters.
func (it *Iterate) distanceAlongGradient() float64 {
	const nudge = 1e-4 // over which the slope's change stands clear of rounding

	norm := it.GradientNorm()
	if norm == 0 {
		return 0
	}

	direction := floats.ScaleTo(it.NewTangent(), 1/norm, it.onAll.Tangent)
	slope := norm
	if it.problem.Draw != nil {
		it.evaluate(&it.beside.gradient, it.miniBatch(), it.here)
		slope = it.Inner(it.beside.gradient.Tangent, direction)
	}

	there := it.gradientBeside(it.miniBatch(), -nudge, direction)
	if there == nil {
		return math.NaN()
	}
	curvature := math.Abs(it.Inner(there, direction)-slope) / nudge
	return norm / curvature
}
