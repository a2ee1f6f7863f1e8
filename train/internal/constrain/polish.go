package constrain

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/num"
)

const (
	// levelTolerance is the share of its own level by which a constraint may be violated at the result.
	levelTolerance = 1e-6
	// sweeps is enough for constraints that are far from parallel. Others keep some of a violation that was tolerable.
	sweeps = 30
	// harmlessChange is the share of its scale by which the loss may change in the projection. More means that the
	// move, though small in each entry, was a long one for a matrix that is nearly singular.
	harmlessChange = 1e-6
)

// polish makes the answer from an x that has converged, and reports whether it meets every constraint.
//
// So far a constraint holds to the tolerance in its unit. That is not enough where it is about something much smaller
// than the point, as X₀₁ = 0.5 is if the diagonal is 1e8. So the point is projected onto the constraints, which moves
// it by no more than the tolerance, and each must then also hold beside its own level.
func (m *method) polish(ctx context.Context) bool {
	answer, zeroed := m.withZeros()
	m.evaluateRows(answer)
	before := m.worstViolation()

	projected := m.project(answer, zeroed)
	if !slices.Equal(projected, answer) && m.harmless(projected) {
		m.evaluateRows(projected)
		if m.worstViolation() <= max(before, roundingError) {
			answer = projected
		}
	}

	m.evaluateRows(answer)
	missesLevel := func(r *row) bool { return r.missesLevel(answer) }
	if ctx.Err() != nil || !(m.worstViolation() <= unseenResidual) || slices.ContainsFunc(m.rows, missesLevel) {
		return false
	}

	m.answer = answer
	m.fitMultipliers(zeroed)
	return true
}

// withZeros returns a copy of x with the zeros of z, and marks those.
func (m *method) withZeros() (x []float64, zeroed []bool) {
	const tie = 1e-6 // where the loss's slope equals the weight to within that share, z is zero but for rounding

	x = slices.Clone(m.x)
	zeroed = make([]bool, len(x))
	for _, e := range m.l1 {
		if e.vanished || math.Abs(e.z)*e.penalty <= tie*e.weight {
			x[e.place] = 0
			zeroed[e.place] = true
		}
	}
	return x, zeroed
}

// project returns a point near x at which the linearised constraints hold, and those with a multiplier are at their
// bounds. It projects onto one after another, which is Kaczmarz's method (1937), and measures each entry by its size.
// The rows must have their values at x.
func (m *method) project(x []float64, zeroed []bool) []float64 {
	weights := m.movableSizes(zeroed)
	move, normal := make([]float64, len(x)), make([]float64, len(x))
	for range sweeps {
		for _, r := range m.rows {
			value := r.c + floats.Dot(r.gradient, move)
			target := r.project(value)
			if r.multiplier != 0 {
				target = r.nearestBound()
			}
			if value == target {
				continue
			}

			length := floats.Norm(floats.MulTo(normal, r.gradient, weights), 2)
			if length > 0 {
				floats.Scale(1/length, normal)
				floats.Mul(normal, weights)
				floats.AddScaled(move, (target-value)/length, normal)
			}
		}
	}
	return floats.AddTo(move, move, x)
}

// movableSizes has the sizes of the entries that are free to change by themselves, and zero for the others.
func (m *method) movableSizes(zeroed []bool) []float64 {
	sizes := make([]float64, len(zeroed))
	for _, b := range m.layout.blocks {
		for _, j := range b.places() {
			if b.isOpen() && !zeroed[j] {
				sizes[j] = m.sizes[j]
			}
		}
	}
	return sizes
}

// fitMultipliers lets the multipliers follow the projection. It makes the Lagrangian's gradient at the answer least, by
// one multiplier after another.
func (m *method) fitMultipliers(zeroed []bool) {
	// A larger share of the loss's scale is no error. At a singular matrix, the cone bears a part of the gradient.
	const correctable = 1e-4

	_, imbalance := m.lossAt(m.answer)
	if !num.AllFinite(imbalance) {
		return
	}
	for _, e := range m.l1 {
		imbalance[e.place] += e.multiplier
	}
	for _, r := range m.rows {
		floats.AddScaled(imbalance, r.multiplier, r.gradient)
	}

	weights := m.movableSizes(zeroed)
	floats.Mul(imbalance, weights)
	if floats.Norm(imbalance, 2) > correctable*m.scale() {
		return
	}

	normal := make([]float64, len(weights))
	for range sweeps {
		for _, r := range m.rows {
			if !r.binds(tolerance) {
				continue
			}

			length := floats.Norm(floats.MulTo(normal, r.gradient, weights), 2)
			if length > 0 {
				fitted := r.withRightSign(r.multiplier - floats.Dot(normal, imbalance)/length/length)
				floats.AddScaled(imbalance, fitted-r.multiplier, normal)
				r.multiplier = fitted
			}
		}
	}
}

// harmless reports whether a point near x is in the space, and has about the same loss.
func (m *method) harmless(near []float64) bool {
	if _, err := m.problem.Place(m.problem.View(near)); err != nil {
		return false
	}
	loss, _ := m.lossAt(near)
	return math.Abs(loss-m.loss) <= harmlessChange*m.scale()+roundingError*math.Abs(m.loss)
}

// missesLevel reports whether the violation is large beside the constraint's own numbers. The level of one that is not
// linear may be an effect of the violation itself, so there only the bound counts.
func (r *row) missesLevel(x []float64) bool {
	level := math.Abs(r.nearestBound())
	if r.of.linear {
		level = r.level
	}
	return level > 0 && !(r.violation() <= levelTolerance*max(level, r.magnitude(x)))
}
