package model

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/krylov"
	"github.com/spdopt/spdopt/model/internal/wolfe"
	"github.com/spdopt/spdopt/tasks"
)

// RTR is the Riemannian trust-region method on the full loss (Absil, Baker and Gallivan, 2007). Each step S solves
//
//	minimise  g·S + S·HS/2   subject to  ‖S‖ ≤ Δ
//
// by truncated conjugate gradients. The radius Δ follows the ratio ρ of the loss's change to the change that this model
// has promised. H comes from the problem's Hessian if it has one, and otherwise from differences of the gradient g.
type RTR struct{}

// Name returns "rtr".
func (RTR) Name() string { return "rtr" }

// The ratios ρ at which the method changes course.
const (
	acceptedRatio = 0.1  // a step with less is taken back
	poorRatio     = 0.25 // with less, the radius becomes a quarter of the step
	goodRatio     = 0.75 // with more, a radius that has held the step back doubles
)

// trustRegion is the state of an [RTR] run.
type trustRegion struct {
	it        *Iterate
	radius    float64 // Δ
	firstNorm float64 // of the gradient
	progress  progress

	gradient, euclidean []float64 // at the current point
	step, curved        []float64 // S and HS
}

// Start implements [Optimizer].
func (o RTR) Start(it *Iterate) (Step, error) {
	r := &trustRegion{
		it:       it,
		radius:   1,
		progress: newProgress(),
		gradient: it.NewTangent(),
		step:     it.NewTangent(),
		curved:   it.NewTangent(),
	}
	return r.advance, it.needsFull(o)
}

// advance shrinks the radius until a step is accepted.
func (r *trustRegion) advance() error {
	it := r.it
	if it.Steps() == 0 {
		if err := it.copyFullGradient(r.gradient); err != nil {
			return err
		}
		r.firstNorm = it.Norm(r.gradient)
	}

	loss, norm := it.full().Loss, it.Norm(r.gradient)
	if it.problem.Hessian != nil {
		r.euclidean = make([]float64, len(it.Here().Value))
		it.problem.Full(it.Point(), it.problem.View(r.euclidean))
	}
	if norm == 0 || r.progress.idling(loss, norm) {
		return Stalled
	}

	for r.radius > epsilon && !it.interrupted() {
		onEdge := r.solve(norm)
		length := it.Norm(r.step)
		ratio := r.take(loss, length)

		switch {
		case !(ratio > acceptedRatio):
			it.Undo()
			r.radius = min(r.radius, length) / 4
			continue
		case ratio < poorRatio:
			r.radius = length / 4
		case ratio > goodRatio && onEdge:
			r.radius *= 2
		}
		copy(r.gradient, it.full().Tangent)
		return nil
	}
	return Stalled
}

// take moves by the step, from a point with that loss. It returns ρ, or zero if the step has failed outright.
func (r *trustRegion) take(loss, length float64) float64 {
	it := r.it
	slope := it.Inner(r.gradient, r.step)
	promised := slope + it.Inner(r.curved, r.step)/2

	it.Retract(r.step)
	g := it.FullGradient()
	if !g.Finite() || !(promised < 0) {
		return 0
	}

	change := g.Loss - loss
	if wolfe.Blurred(wolfe.Trial{Loss: loss}, wolfe.Trial{At: length, Loss: g.Loss}) {
		it.Transport(r.step)
		change = (slope + it.Inner(g.Tangent, r.step)) / 2 // the mean of the two slopes is then more accurate
	}
	return change / promised
}

// solve sets the step by the method of Steihaug (1983) and Toint (1981), and reports whether it reaches the radius. It
// works on the gradient divided by its norm, so that no square overflows.
func (r *trustRegion) solve(norm float64) (onEdge bool) {
	// The share of the gradient that may stay unsolved falls with that gradient, so that the run converges faster than
	// linearly. Below the least, the products' own error is all that is left.
	const leastResidual, mostResidual = 1e-6, 0.1
	const mostProducts = 500

	it := r.it
	residual := floats.ScaleTo(it.NewTangent(), -1/norm, r.gradient)
	system := krylov.System{
		Times: func(dst, v []float64) error {
			if it.interrupted() {
				return Cancelled
			}
			r.hessian(dst, v)
			floats.Scale(1/norm, dst)
			return nil
		},
		Inner:  it.Inner,
		Limit:  min(2*len(residual), mostProducts),
		Enough: max(leastResidual, min(mostResidual, math.Sqrt(norm/r.firstNorm))),
		Radius: r.radius,
	}

	clear(r.step)
	onEdge, _ = system.Solve(r.step, residual) // an interrupted step is judged like any other

	floats.ScaleTo(r.curved, -1, r.gradient)
	floats.AddScaled(r.curved, -norm, residual)
	return onEdge
}

// hessian sets dst to Hv, by central differences of the gradient, or to zero if the loss is undefined there. Given the
// problem's Hessian, the differences are of the geometry alone.
func (r *trustRegion) hessian(dst, v []float64) {
	const nudge = 1e-5 // about the cube root of the rounding error, where a central difference errs least

	it := r.it
	loss := it.problem.Full
	if it.problem.Hessian != nil {
		loss = r.linearized
	}

	clear(dst)
	t := nudge / it.Norm(v)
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

// linearized is a loss whose Euclidean gradient is that at the current point, and changes from there as the problem's
// Hessian says.
func (r *trustRegion) linearized(x, grad tasks.Point) float64 {
	p := r.it.problem
	direction := x.Flat()
	floats.Sub(direction, r.it.Here().Value)

	gradient := make([]float64, len(direction))
	p.Hessian(r.it.Point(), p.View(direction), p.View(gradient))
	floats.Add(gradient, r.euclidean)
	grad.SetFlat(gradient)
	return 0
}
