package constrain

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
	"github.com/spdopt/spdopt/train/internal/loop"
)

// A Constraint holds some smooth functions of the point within bounds.
type Constraint struct {
	// Lower and Upper have an entry for each function. Equal ones make an equality, and an infinite one is no bound.
	Lower, Upper []float64
	// Values sets the functions' values at x.
	Values func(x tasks.Point, values []float64)
	// Gradients sets the Euclidean gradient of each, which arrives zeroed. If it is nil, they are found by differences, with two calls
	// of Values for each free number of the point.
	Gradients func(x tasks.Point, gradients []tasks.Point)
}

func (c Constraint) check(number int) error {
	if c.Values == nil || len(c.Lower) != len(c.Upper) {
		return fault.Inputf("constraint %d needs its Values, and as many lower bounds as upper ones", number)
	}
	for i, lower := range c.Lower {
		if upper := c.Upper[i]; !(lower <= upper) || math.IsInf(lower, 1) || math.IsInf(upper, -1) {
			return fault.Inputf("constraint %d asks for a value from %g to %g, and there is none", number, lower, upper)
		}
	}
	return nil
}

// A demand is the state of one constrained function, or of one penalised entry, in an augmented Lagrangian.
type demand struct {
	multiplier, stiffness float64
	unit                  float64 // how much the value changes in a step of length 1
	miss                  float64 // how far it was, at the last look, from where it should settle
	vanished              bool    // it is an entry in a row that is zero, as nearly as the solver can tell
}

// aim is where the value would settle if nothing held it.
func (d *demand) aim(value float64) float64 { return value + d.multiplier/d.stiffness }

// term returns what a miss adds to the loss, and the slope of that, which is also the next multiplier.
func (d *demand) term(miss float64) (value, slope float64) {
	d.miss = miss
	return miss * (d.multiplier + d.stiffness*miss/2), d.multiplier + d.stiffness*miss
}

// bounds is a Constraint in a run.
type bounds struct {
	Constraint
	p        tasks.Problem
	demands  []demand
	values   []float64
	jacobian []float64 // in rows
	rows     []tasks.Point

	least  []float64 // units, once a variable has all but vanished
	first  []entry   // the variables at the start
	linear bool      // differences have given the same gradients wherever they were taken, so a round need not take them
}

func newBounds(c Constraint, p tasks.Problem) *bounds {
	n, _, _ := geometry.Sizes(p.Space())
	b := &bounds{Constraint: c, p: p, demands: make([]demand, len(c.Lower)), values: make([]float64, len(c.Lower)), jacobian: make([]float64, len(c.Lower)*n)}
	for row := range slices.Chunk(b.jacobian, n) {
		b.rows = append(b.rows, p.View(row))
	}
	return b
}

func (b *bounds) row(i int) []float64 {
	n := len(b.jacobian) / len(b.rows)
	return b.jacobian[i*n:][:n]
}

// outside is the signed distance of a value of function i from its bounds.
func (b *bounds) outside(i int, value float64) float64 {
	return value - min(max(value, b.Lower[i]), b.Upper[i])
}

// add returns the constraint's terms at x, and adds their gradient, which may be asymmetric, unless that is nil.
func (b *bounds) add(x tasks.Point, gradient []float64) (sum float64) {
	b.Values(x, b.values)
	known := b.linear
	for i, v := range b.values {
		d := &b.demands[i]
		beyond := b.outside(i, d.aim(v))
		term, slope := d.term(v - min(max(d.aim(v), b.Lower[i]), b.Upper[i]))
		if sum += term; gradient != nil && beyond != 0 && num.Finite(term) {
			if !known {
				b.differentiate(x, shortStep)
			}
			floats.AddScaled(gradient, slope, b.row(i))
			known = true
		}
	}
	return sum
}

// Differences take a short step, the cube root of the rounding error, unless the functions are linear.
const shortStep, longStep = 6e-6, 0.125

func (b *bounds) differentiate(x tasks.Point, step float64) {
	if clear(b.jacobian); b.Gradients != nil {
		b.Gradients(x, b.rows)
		return
	}
	value, above, below := x.Flat(), slices.Clone(b.values), slices.Clone(b.values)
	for _, e := range entries(b.p.Space(), variables(b.p.Space(), value), value) {
		if e.mirror < e.place {
			continue
		}
		at, h := value[e.place], step*e.size
		move := func(by float64, values []float64) {
			value[e.place], value[e.mirror] = at+by, at+by
			b.Values(b.p.View(value), values)
			value[e.place], value[e.mirror] = at, at
		}
		move(h, above)
		move(-h, below)
		for i := range above {
			b.row(i)[e.place] = (above[i] - below[i]) / (2 * h)
		}
	}
}

// begin takes the first measure, at x and, to see whether the functions are linear, a step away.
func (b *bounds) begin(x geometry.Point) {
	g, away := b.p.Space(), x.Clone()
	if b.linear = b.Gradients == nil && g.Retract(away, x, loop.AnyStep(g, x)); b.linear {
		b.differentiate(b.p.View(away.Value), shortStep)
	}
	b.measure(x)
	b.first = variables(g, x.Value)
	for _, d := range b.demands {
		b.least = append(b.least, 1e-14*d.unit)
	}
}

// wrongGradient returns the first function whose given gradient disagrees with its differences a step from x, or −1.
func (b *bounds) wrongGradient(x geometry.Point) int {
	g, away := b.p.Space(), x.Clone()
	if b.Gradients == nil || !g.Retract(away, x, loop.AnyStep(g, x)) {
		return -1
	}
	direction, right := floats.SubTo(slices.Clone(x.Value), x.Value, away.Value), make([]bool, len(b.values))
	at := func(h float64) []float64 {
		values := slices.Clone(b.values)
		b.Values(b.p.View(floats.AddScaledTo(slices.Clone(x.Value), away.Value, h, direction)), values)
		return values
	}
	defer b.differentiate(b.p.View(x.Value), shortStep)
	b.differentiate(b.p.View(away.Value), shortStep)
	for _, h := range []float64{1e-2, 1e-5} { // one clears rounding to float32, and the other a kink
		above, below := at(h), at(-h)
		for i := range right {
			terms := floats.MulTo(slices.Clone(direction), direction, b.row(i))
			miss := math.Abs((above[i]-below[i])/(2*h) - floats.Sum(terms))
			right[i] = right[i] || !(miss > 0.01*floats.Norm(terms, 1)+1e-6*math.Abs(above[i]))
		}
	}
	return slices.Index(right, false)
}

func (b *bounds) binds() bool {
	return slices.ContainsFunc(b.demands, func(d demand) bool { _, slope := d.term(d.miss); return slope != 0 })
}

// measure takes the units at x, and reports whether the functions have turned out not to be linear. A constraint that only a singular
// matrix meets would lose its unit, so none falls to where rounding hides the miss, or far below the first.
func (b *bounds) measure(x geometry.Point) (bent bool) {
	before := slices.Clone(b.jacobian)
	b.Values(b.p.View(x.Value), b.values)
	b.differentiate(b.p.View(x.Value), shortStep)
	now, shrunk := variables(b.p.Space(), x.Value), false
	for j, e := range b.first {
		shrunk = shrunk || now[j].size < 1e-6*e.size
	}
	all := entries(b.p.Space(), now, x.Value)
	for i := range b.demands {
		row, least, change, noise := b.row(i), 0.0, 0.0, 0.0
		for j, slope := range row {
			least += 1e-3 * math.Abs(slope*x.Value[j])
			change, noise = max(change, all[j].size*math.Abs(slope-before[i*len(row)+j])), noise+1e-8*all[j].size*math.Abs(slope)
		}
		bent = bent || b.linear && !(change <= noise+1e-9*math.Abs(b.values[i]))
		unit, miss := max(slopeAt(b.p.Space(), x, slices.Clone(row)), least), math.Abs(b.outside(i, b.values[i]))
		if shrunk { // but a miss that the shrinking no longer lessens is not met
			unit = max(unit, min(b.least[i], miss/lost/2))
			if miss < lost*unit {
				unit = max(unit, b.least[i])
			}
		}
		b.demands[i].unit = cmp.Or(unit, miss, 1)
	}
	if b.linear = b.linear && !bent; b.linear {
		b.differentiate(b.p.View(x.Value), longStep)
	}
	return bent
}

// slopeAt is the norm of the Riemannian gradient that goes with a Euclidean one, which it overwrites.
func slopeAt(g geometry.Geometry, x geometry.Point, euclidean []float64) float64 {
	_, _, n := geometry.Sizes(g)
	tangent := make([]float64, n)
	geometry.Symmetrize(g, euclidean)
	g.Gradient(tangent, x, euclidean)
	return geometry.Norm(g, x, tangent)
}
