package model

import (
	"math"

	"gonum.org/v1/gonum/floats"
)

// RTR is the Riemannian trust-region method on the full loss. Each step minimises a quadratic model within a
// radius, by truncated conjugate gradients. The model's curvature comes from the problem's Hessian if it has
// one, and otherwise from differences of the gradient.
type RTR struct{}

// Name returns "rtr".
func (RTR) Name() string { return "rtr" }

// trustRegion is the state of an [RTR] run.
type trustRegion struct {
	it       *Iterate
	radius   float64
	first    float64 // the norm of the first gradient
	progress progress

	gradient, euclidean []float64 // at the current point
	step, curved        []float64 // the step, and the Hessian times it

	there *position // scratch for the Hessian
	other Gradient
}

// Start implements [Optimizer].
func (o RTR) Start(it *Iterate) (Step, error) {
	r := &trustRegion{
		it: it, radius: 1, progress: newProgress(), there: it.positionOf(it.Here().Clone()),
		gradient: it.NewTangent(), step: it.NewTangent(), curved: it.NewTangent(),
	}
	return r.advance, it.needsFull(o)
}

// advance shrinks the radius until the loss falls by a fair share of what the model promises.
func (r *trustRegion) advance() error {
	it := r.it
	if it.Steps() == 0 {
		if err := beginEpoch(it, r.gradient); err != nil {
			return err
		}
		r.first = it.Norm(r.gradient)
	}
	loss, norm := it.full().Loss, it.Norm(r.gradient)
	if it.problem.Hessian != nil {
		r.euclidean = make([]float64, len(it.Here().Value))
		it.problem.Full(it.Point(), it.problem.View(r.euclidean))
	}
	for idle := norm == 0 || r.progress.idling(loss, norm); !idle && r.radius > epsilon && !it.interrupted(); {
		onEdge := r.solve(norm)
		slope, length := it.Inner(r.gradient, r.step), it.Norm(r.step)
		promised := slope + it.Inner(r.curved, r.step)/2
		it.Retract(r.step)
		g := it.FullGradient()
		gained := g.Loss - loss
		if blurred(trial{0, loss, 0}, trial{length, g.Loss, 0}) { // the mean of the two slopes is more accurate
			it.Transport(r.step)
			gained = (slope + it.Inner(g.Tangent, r.step)) / 2
		}
		share := gained / promised
		if !g.Finite() || !(promised < 0 && share > 0.1) {
			it.Undo()
			r.radius = min(r.radius, length) / 4
			continue
		}
		if share < 0.25 {
			r.radius = length / 4
		} else if share > 0.75 && onEdge {
			r.radius *= 2
		}
		copy(r.gradient, g.Tangent)
		return nil
	}
	return Stalled
}

// solve sets the step by the method of Steihaug and Toint, and reports whether it reaches the radius. It works
// on the gradient divided by its norm, so that no square overflows.
func (r *trustRegion) solve(norm float64) (onEdge bool) {
	it := r.it
	clear(r.step)
	clear(r.curved)
	residual := floats.ScaleTo(it.NewTangent(), 1/norm, r.gradient)
	direction, product := floats.ScaleTo(it.NewTangent(), -1, residual), it.NewTangent()
	enough, square := max(1e-6, min(0.1, math.Sqrt(norm/r.first))), 1.0
	for range min(2*len(residual), 500) {
		r.hessian(product, direction)
		length := square * norm / it.Inner(direction, product)
		ss, sd, dd := it.Inner(r.step, r.step), it.Inner(r.step, direction), it.Inner(direction, direction)
		edge := (math.Sqrt(sd*sd+dd*(r.radius*r.radius-ss)) - sd) / dd
		if onEdge = !(length > 0 && length < edge); onEdge {
			length = edge
		}
		floats.AddScaled(r.step, length, direction)
		floats.AddScaled(r.curved, length, product)
		floats.AddScaled(residual, length/norm, product)
		before := square
		if square = it.Inner(residual, residual); onEdge || square <= enough*enough || it.interrupted() {
			break
		}
		floats.Scale(square/before, direction)
		floats.Sub(direction, residual)
	}
	return onEdge
}

// hessian sets dst to the change of the gradient along v, by central differences, or to zero if the loss is
// undefined there. Given the problem's Hessian, the differences are of the geometry alone.
func (r *trustRegion) hessian(dst, v []float64) {
	it := r.it
	loss, t := it.problem.Full, 1e-5/it.Norm(v)
	if it.problem.Hessian != nil {
		loss = it.linearized(r.euclidean)
	}
	clear(dst)
	for _, t := range []float64{t, -t} {
		r.there.valid = it.space.Retract(r.there.Point, it.Here(), floats.ScaleTo(it.NewTangent(), t, v))
		it.evaluations += it.problem.Samples
		if it.evaluate(&r.other, loss, r.there); !r.other.Finite() {
			clear(dst)
			return
		}
		it.space.Transport(r.other.Tangent, r.there.Point, it.Here())
		floats.AddScaled(dst, 0.5/t, r.other.Tangent)
	}
	it.space.Project(dst, it.Here())
}
