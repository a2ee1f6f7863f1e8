package model

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/krylov"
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
}

// Start implements [Optimizer].
func (o RTR) Start(it *Iterate) (Step, error) {
	r := &trustRegion{
		it: it, radius: 1, progress: newProgress(),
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
	residual := floats.ScaleTo(it.NewTangent(), -1/norm, r.gradient)
	onEdge, _ = krylov.System{ // an interrupted step is judged like any other
		Times: func(dst, v []float64) error {
			if it.interrupted() {
				return Cancelled
			}
			r.hessian(dst, v)
			floats.Scale(1/norm, dst)
			return nil
		},
		Inner: it.Inner, Limit: min(2*len(residual), 500), Enough: max(1e-6, min(0.1, math.Sqrt(norm/r.first))), Radius: r.radius,
	}.Solve(r.step, residual)
	floats.AddScaledTo(r.curved, floats.ScaleTo(r.curved, -1, r.gradient), -norm, residual)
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
		it.evaluations += it.problem.Samples
		g := it.gradientBeside(loss, t, v)
		if g == nil {
			clear(dst)
			return
		}
		floats.AddScaled(dst, 0.5/t, g)
	}
	it.space.Project(dst, it.Here())
}
