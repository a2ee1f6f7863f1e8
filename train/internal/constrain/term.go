package constrain

import (
	"math"

	"gonum.org/v1/gonum/floats"
)

// A term is the λr + ρr²/2 that one scalar constraint adds to the augmented Lagrangian.
type term struct {
	multiplier float64 // λ
	penalty    float64 // ρ
	residual   float64 // r, at the point last evaluated
	settled    float64 // the best λ of the last rounds: see keepSettledMultipliers

	unit      float64 // the change of the constrained value over a step of length 1
	curvature float64 // of the loss, along the step that changes that value most

	// A term has pieces: it is quadratic in the constrained value where the constraint is active, and flat elsewhere.
	// Its curvature jumps between them, and a jump next to the minimum defeats the solver's test of convergence. A
	// pinned term stays on the piece where it is, and so is smooth.
	pinned bool
}

// shifted is c + λ/ρ, whose projection is where the constrained value c should settle.
func (t *term) shifted(value float64) float64 { return value + t.multiplier/t.penalty }

func (t *term) value() float64 { return t.residual * (t.multiplier + t.penalty*t.residual/2) }

// slope is the derivative of the term by the constrained value, and so also the next multiplier.
func (t *term) slope() float64 { return t.multiplier + t.penalty*t.residual }

func (m *method) pinTerms(pinned bool) {
	for _, t := range m.terms {
		t.pinned = pinned
	}
}

// A row is one scalar constraint, lower ≤ c(x) ≤ upper.
type row struct {
	term
	lower, upper float64
	of           *function

	c        float64   // at the point last evaluated
	gradient []float64 // the Euclidean one, at the point last differentiated
	level    float64   // at the point last measured: see levelAt

	active bool    // the shifted value is not strictly within the bounds
	target float64 // its projection Π, which for an active row is a bound
}

// project returns the nearest value within the bounds.
func (r *row) project(value float64) float64 { return min(max(value, r.lower), r.upper) }

// violation is how far c lies outside the bounds.
func (r *row) violation() float64 { return math.Abs(r.c - r.project(r.c)) }

// updateResidual follows a new c.
func (r *row) updateResidual() {
	if !r.pinned {
		shifted := r.shifted(r.c)
		r.target = r.project(shifted)
		r.active = r.target != shifted || r.lower == r.upper
	}

	if r.active {
		r.residual = r.c - r.target
	} else {
		r.residual = -r.multiplier / r.penalty // which is c − Π(c + λ/ρ), without the cancellation
	}
}

// nextMultiplier is the term's slope, without the rounding that would leave an inactive constraint a multiplier.
func (r *row) nextMultiplier() float64 {
	if !r.active {
		return 0
	}
	return r.slope()
}

// nearestBound is infinite only if both are.
func (r *row) nearestBound() float64 {
	if r.c-r.lower < r.upper-r.c {
		return r.lower
	}
	return r.upper
}

// binds reports whether the row has a multiplier, or is within so many units of a bound.
func (r *row) binds(units float64) bool {
	return r.multiplier != 0 || math.Abs(r.c-r.nearestBound()) <= units*r.unit
}

// withRightSign returns the multiplier, or zero if it would pull c towards the nearest bound of an inequality.
func (r *row) withRightSign(multiplier float64) float64 {
	switch {
	case r.lower == r.upper:
		return multiplier
	case r.nearestBound() == r.upper:
		return max(multiplier, 0)
	}
	return min(multiplier, 0)
}

// magnitude is Σ|aⱼxⱼ|, for the row's gradient a. The rounding error of c is in proportion to it.
func (r *row) magnitude(x []float64) (sum float64) {
	for j, slope := range r.gradient {
		sum += math.Abs(slope * x[j])
	}
	return sum
}

// levelAt is |b| when the constraint is linearised at x, as a·x = b. That is a scale which the constraint itself
// states, wherever the user has put the constant. It is zero for one such as x₁ ≥ x₂, which states none.
func (r *row) levelAt(x []float64) float64 {
	const slight = 0.01 // of the magnitude: a smaller b may be no more than the linearisation's error

	b := math.Abs(r.nearestBound() - r.c + floats.Dot(r.gradient, x))
	if b <= slight*r.magnitude(x)+roundingError*r.magnitude(r.of.anchor) || math.IsInf(b, 1) {
		return 0
	}
	return b
}
