package constrain

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// A function that seems linear is differentiated once. Its values then come from c(anchor) + a·(x − anchor), with no
// call of the user's code. But it may bend further off, so that model is confirmed again whenever the point has moved
// far, and before any verdict. A function whose model has failed once is called from then on.

// roundingError is the share of its terms by which rounding may change a value.
const roundingError = 1e-12

// linearity is what is known of the linear models, all together.
type linearity struct {
	confirmedAt []float64 // the point at which they last held
	failed      bool      // one has failed since the round began
}

// tryLinear makes a model of the function at x, if it is straight between the points p and q and the model holds
// there. They must be in no special place: the least eigenvalue, for one, is straight along any ray from I.
func (f *function) tryLinear(ctx context.Context, x, p, q, sizes []float64) {
	middle := floats.AddTo(make([]float64, len(x)), p, q)
	floats.Scale(0.5, middle)

	// The terms are not known yet, and may be far larger than their sum. So this first test is a rough one.
	const straight = 1e-6
	values := f.valuesAt(p, middle, q)
	for i := range f.rows {
		atP, atQ := values[0][i], values[2][i]
		bend := math.Abs((atP+atQ)/2 - values[1][i])
		if !(bend <= straight*math.Abs(atP-atQ)+roundingError*math.Abs(atP)) {
			return
		}
	}

	f.linear = true
	f.setGradients(f.jacobian(ctx, x, sizes))
	f.linear = f.finite() && f.modelGives(values[0], p) && f.modelGives(values[2], q)
}

// confirmLinear checks the model at x and at a point near it, which tests its gradient too, and anchors it at x. It
// reports false if the model has failed.
func (f *function) confirmLinear(x, near []float64) bool {
	if !f.linear {
		return true
	}

	values := f.valuesAt(x, near)
	f.linear = f.modelGives(values[0], x) && f.modelGives(values[1], near)
	if f.linear {
		f.anchor, f.anchored = slices.Clone(x), values[0]
	}
	return f.linear
}

// extrapolate returns the model's values at x.
func (f *function) extrapolate(x []float64) []float64 {
	move := floats.SubTo(make([]float64, len(x)), x, f.anchor)
	values := make([]float64, len(f.rows))
	for i, r := range f.rows {
		values[i] = f.anchored[i] + floats.Dot(r.gradient, move)
	}
	return values
}

// modelGives reports whether those are the model's values at x, but for rounding.
func (f *function) modelGives(values, x []float64) bool {
	for i, predicted := range f.extrapolate(x) {
		terms := math.Abs(f.anchored[i]) + f.rows[i].magnitude(f.anchor) + f.rows[i].magnitude(x)
		if !(math.Abs(values[i]-predicted) <= roundingError*terms) {
			return false
		}
	}
	return true
}

// confirmLinearity reports whether every function that passes for linear still is at x.
func (m *method) confirmLinearity() bool {
	m.linearity.confirmedAt = slices.Clone(m.x)
	near := m.nearby(0)

	all := true
	for _, f := range m.functions {
		all = f.confirmLinear(m.x, near) && all
	}
	m.linearity.failed = m.linearity.failed || !all
	return all
}
