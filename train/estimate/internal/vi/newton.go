package vi

import (
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/krylov"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

// A direction is an estimate of the bound's gradient g with respect to a [step], and of Newton's step H⁻¹g.
//
// With m the gradient of log p − log q at a draw z,
//
//	g = E[m] for a, and the symmetric part of E[m z']/√2 for √2·B.
//
// That is the natural gradient, in a form with no noise where p is Gaussian (Roeder, Wu and Duvenaud, 2017). There the
// bound's curvature H is I. But a wall t deviations away makes it t² times that in one direction and 1/t² times in
// another, so steps along g would bounce off the wall and crawl along it. By Stein's identity, a draw's −m'z estimates
// the curvature of log q − log p along n = m/|m|. So, as in the Gauss-Newton method,
//
//	v'Hv = |v|² + E[−m'z · (n'(a + Bz))²] − a'Fa,
//
// where the mean is over the stiff draws alone, and F is the [flatness] of p between the walls.
type direction struct {
	gradient, newton step
}

const (
	// inwardPull is the −m/z that is taken where p is not finite. It leaves a few draws in a hundred there.
	inwardPull = 4

	// leastCurvature is the least eigenvalue of H. With less, noise would send the mean far along a wall.
	leastCurvature = 0.03
)

// directionOf returns the direction that two samples of one Gaussian give, and the gain of its noise alone.
func directionOf(first, second sample, walled bool) (mean direction, noise float64) {
	h := curvature{dim: first.z.Cols}
	one := direction{gradient: first.gradient(&h)}
	other := direction{gradient: second.gradient(&h)}

	if walled { // elsewhere m has no trend near the best Gaussian, and to look for one only adds noise
		firstTrend, secondTrend := first.trend(), second.trend()
		if firstTrend.known() && secondTrend.known() {
			floats.Sub(one.gradient, secondTrend.errorOn(first))
			floats.Sub(other.gradient, firstTrend.errorOn(second))
			h.flatness = flatness(firstTrend, secondTrend)
		}
	}
	one.newton = h.solve(one.gradient)
	other.newton = h.solve(other.gradient)

	mean = one.towards(other, 0.5)
	return mean, max(0, (one.gain()+other.gain())/2-mean.gain())
}

// gain is g'H⁻¹g/2, by which the step would raise the bound. A mean of directions has no one H, and its g and its step
// may even be opposed, so the gain is also no less than the length of the step implies.
func (a direction) gain() float64 {
	return max(floats.Dot(a.gradient, a.newton)/2, leastCurvature*halfSquare(a.newton))
}

func (a direction) towards(b direction, share float64) direction {
	return direction{between(a.gradient, b.gradient, share), between(a.newton, b.newton, share)}
}

// gradient returns g, and adds the sample to a curvature as one of its two halves.
func (s sample) gradient(h *curvature) step {
	d := s.z.Cols
	forces := s.slopes.Clone()
	for i, weight := range s.weights {
		z, force := dense.Row(s.z, i), dense.Row(forces, i)
		if !num.Finite(s.ratios[i]) {
			floats.ScaleTo(force, -inwardPull, z)
		}
		h.add(z, force, weight/2)
		floats.Scale(weight, force)
	}
	return pull(lift(s.z.Data, d), forces)
}

// A curvature is H.
type curvature struct {
	dim        int
	z, normals []float64      // of the stiff draws, in rows
	stiffness  []float64      // their −m'z, times their weights
	flatness   batch.Matrices // F, if it is known
}

// add takes in a draw, if it is stiff. The term |v|² stands for the others. H comes from the same draws as g, so each
// one that it takes in biases the step.
func (h *curvature) add(z, slope []float64, weight float64) {
	const (
		leastStiffness = 2
		negligible     = 1e-12 // what a draw adds, if it is not worth its arithmetic
	)
	stiffness := -floats.Dot(slope, z)
	steep := floats.Dot(slope, slope) > stiffness // |m| > |n'z|, or else −m'z is large only because z is long
	if stiffness > leastStiffness && steep && weight*stiffness > negligible {
		h.z = append(h.z, z...)
		h.normals = append(h.normals, unitVector(slope)...)
		h.stiffness = append(h.stiffness, weight*stiffness)
	}
}

// solve returns H⁻¹g, by conjugate gradients.
func (h curvature) solve(gradient step) step {
	const (
		mostProducts = 50
		precision    = 0.003 // of the residual, beside the gradient or 1

		// mostStiffness, for each dimension, is the most by which the draws outweigh |v|². With no limit, the step from
		// a very bad Gaussian would fit its few stiffest draws exactly, and the solve would overflow.
		mostStiffness = 10
	)
	d := h.dim
	if len(h.stiffness) == 0 { // no wall holds the mean back, so F must not speed it on
		return slices.Clone(gradient)
	}

	unit := max(1, floats.Sum(h.stiffness)/float64(mostStiffness*d))
	lifted := lift(h.z, d)
	times := func(product, v []float64) error {
		moves := dense.Product(lifted, batch.Of(v, 1, d+1, d), batch.Mul)
		forces := batch.New(1, moves.Rows, d)
		for i, stiffness := range h.stiffness {
			normal := h.normals[i*d:][:d]
			floats.ScaleTo(dense.Row(forces, i), stiffness/unit*floats.Dot(normal, dense.Row(moves, i)), normal)
		}
		floats.AddTo(product, v, pull(lifted, forces))

		if h.flatness.Data != nil {
			floats.Sub(product[d*d:], dense.Product(asRow(v[d*d:]), h.flatness, batch.Mul).Data)
		}
		return nil
	}

	residual := floats.ScaleTo(make([]float64, len(gradient)), 1/unit, gradient)
	system := krylov.System{
		Times: times, Inner: floats.Dot, Limit: mostProducts, Enough: precision * min(1, floats.Norm(residual, 2)),
	}
	solution := make(step, len(gradient))
	_, _ = system.Solve(solution, residual) // times never fails
	return solution
}
