package constrain

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/num"
)

const (
	// probeStep is the length of the step over which a curvature is measured. Only its order of magnitude matters.
	probeStep = 1e-4

	// similarSizes is a ratio of sizes that harms neither a difference nor the solver's test of convergence.
	similarSizes = 16
	// mostResizings is enough for units that are off by 1e40.
	mostResizings = 12

	// vanishedSize is the share of its nominal size below which an entry counts as zero. Without it, X₀₀ = 0 could
	// never be met: that constraint's unit is X₀₀ itself.
	vanishedSize = 1e-30
	// roundingUnit is the least unit of a constraint, as a share of row.magnitude. At a singular matrix the Riemannian
	// gradient may vanish, and the tolerance would then be below the value's rounding error.
	roundingUnit = 1e-3
)

// scales is what was last measured at x.
type scales struct {
	loss     float64
	gradient []float64 // of the loss
	force    []float64 // on each entry: the sum of the absolute values of the terms of the Lagrangian's gradient
	slope    float64   // the norm of the loss's Riemannian gradient
	probedAt []float64 // where the loss's curvatures were last taken

	sizes      []float64 // of the entries
	nominal    []float64 // the same, but for rows of a matrix that are vanishing: see nominal.go
	leastSizes []float64 // below which no nominal size falls

	lossReach    []float64 // of each plain number: see plain.go
	equilibrated bool      // the plain numbers' sizes have stopped changing

	stretch    []float64 // x/y: see stretch.go
	byVariable bool      // each variable of a matrix has its own stretch
}

// firstScales has the geometry's own sizes for plain numbers, and no change of variables.
func firstScales(l layout) scales {
	n := len(l.mirror)
	s := scales{
		sizes:      make([]float64, n),
		nominal:    make([]float64, n),
		leastSizes: make([]float64, n),
		lossReach:  slices.Repeat([]float64{math.Inf(1)}, len(l.plain)),
		stretch:    slices.Repeat([]float64{1}, n),
	}
	for _, b := range l.blocks {
		if b.kind == plain {
			floats.AddConst(b.expected[0], b.of(s.sizes))
		}
	}
	return s
}

// setLeastSizes ends the shrinking of a size that follows its entry towards zero, as it does for X₀₀² = 0.
func (m *method) setLeastSizes() { floats.ScaleTo(m.leastSizes, vanishedSize, m.sizes) }

// measure takes all the scales at x. It reports false, and leaves them, if the loss is not finite there.
func (m *method) measure(ctx context.Context) bool {
	if !m.measureSizes(ctx, withLoss) {
		return false
	}
	m.measureSlope()
	m.measureCurvatures()
	m.probedAt = m.x
	return true
}

// remeasure is measure after a round. It saves the probes of the loss if little has changed since the last ones.
func (m *method) remeasure(ctx context.Context) {
	const little = 0.01 // of the loss's slope; the sizes depend on the multipliers

	if m.movedFarFrom(m.probedAt) || m.lastShift() > little*m.slope || !m.equilibrated {
		m.measure(ctx)
		return
	}
	m.loss, m.gradient = m.lossAt(m.x)
	m.measureSlope()
}

// movedFarFrom reports whether an entry has changed by much of its size since that point.
func (m *method) movedFarFrom(before []float64) bool {
	const far = 0.5

	for j := range before {
		if math.Abs(m.x[j]-before[j]) > far*m.sizes[j] {
			return true
		}
	}
	return false
}

// measureSlope takes the loss's slope, and the units of the L1 penalty in which that is also measured.
func (m *method) measureSlope() {
	m.measureL1()

	// As a row of a matrix vanishes the Riemannian gradient does too, while the pull on a penalised entry does not.
	var onPenalised float64
	for _, e := range m.l1 {
		onPenalised = math.Hypot(onPenalised, e.unit*m.gradient[e.place])
	}
	slope := max(m.norm(m.gradient), onPenalised)
	m.slope = cmp.Or(slope, m.slope, m.l1Norm(m.x), math.Abs(m.loss), 1) // the first that is not zero
}

// scale is the loss's slope or, if that is more, its greatest curvature across a constraint.
func (m *method) scale() float64 {
	scale := m.slope
	for _, t := range m.terms {
		scale = max(scale, t.curvature)
	}
	return scale
}

// A lossUse says whether a measurement may call the loss.
type lossUse bool

const withLoss, withoutLoss lossUse = true, false

// measureSizes takes the entries' sizes and the rows' units at x, and changes the variables to suit them. It reports
// false if the loss is not finite there. Without the loss, what that has said of the sizes stays as it was.
func (m *method) measureSizes(ctx context.Context, use lossUse) bool {
	if use == withLoss {
		m.loss, m.gradient = m.lossAt(m.x)
		if !num.Finite(m.loss) || !num.AllFinite(m.gradient) {
			return false
		}
	}

	m.layout.setSizes(m.sizes, m.x)
	if m.movedFarFrom(m.linearity.confirmedAt) {
		m.confirmLinearity()
	}
	m.equilibrate(ctx, use)
	if ctx.Err() != nil {
		return true
	}

	m.measureNominal(use)
	m.changeVariables()
	for _, r := range m.rows {
		r.unit = m.unitOf(r)
	}
	return true
}

// equilibrate linearises the constraints at x and sizes the plain numbers, in turns, since each needs the other.
func (m *method) equilibrate(ctx context.Context, use lossUse) {
	for range mostResizings {
		for _, f := range m.functions {
			f.evaluate(m.x)
			f.differentiate(ctx, m.x, m.sizes)
		}
		for _, r := range m.rows {
			r.level = r.levelAt(m.x)
		}
		if use == withLoss {
			m.sumForces()
		}

		before := slices.Clone(m.sizes)
		m.resizePlain(ctx, use)
		m.equilibrated = !farLarger(before, m.sizes) && !farLarger(m.sizes, before)
		if m.equilibrated || ctx.Err() != nil {
			return
		}

		for _, f := range m.functions {
			f.forgetDifferences() // they took steps of the wrong sizes
		}
	}
}

// unitOf is the norm of the row's Riemannian gradient, unless that is too small to measure by.
func (m *method) unitOf(r *row) float64 {
	const farOff = 100 // units: how far from its bound a row with no gradient counts as being

	least := max(roundingUnit*r.magnitude(m.x), vanishedSize*r.magnitude(m.nominal))
	if unit := max(m.norm(r.gradient), least); unit != 0 {
		return unit
	}
	if distance := math.Abs(r.c - r.nearestBound()); distance > 0 && num.Finite(distance) {
		return distance / farOff
	}
	return r.unit
}

// A checkpoint is where a round began.
type checkpoint struct{ x, sizes, nominal []float64 }

func (m *method) checkpoint() checkpoint {
	return checkpoint{x: m.x, sizes: slices.Clone(m.sizes), nominal: m.nominal}
}

func (m *method) restore(ctx context.Context, c checkpoint) {
	m.sizes, m.nominal = c.sizes, c.nominal
	m.moveTo(c.x)
	m.measure(ctx)
}

// shrunkSince reports whether a round began with a nominal size far larger than the one found at its end.
func (m *method) shrunkSince(c checkpoint) bool { return farLarger(c.nominal, m.nominal) }

// farLarger reports whether any size of a is so, beside that of b.
func farLarger(a, b []float64) bool {
	return !slices.EqualFunc(a, b, func(a, b float64) bool { return a <= similarSizes*b })
}

// sumForces adds up, for each entry, the absolute values of all that makes up the Lagrangian's gradient.
func (m *method) sumForces() {
	m.force = make([]float64, len(m.gradient))
	for j, slope := range m.gradient {
		m.force[j] = math.Abs(slope)
	}
	for _, e := range m.l1 {
		m.force[e.place] += e.weight
	}
	for _, r := range m.rows {
		for j, slope := range r.gradient {
			m.force[j] += math.Abs(r.multiplier * slope)
		}
	}
}

// measureCurvatures finds how the loss curves across each constraint that binds. Near the unconstrained minimum it has
// no slope, and it is this that a penalty must outweigh. Each is the root mean square over some probes.
func (m *method) measureCurvatures() {
	for _, t := range m.terms {
		t.curvature = 0
	}
	binding := slices.DeleteFunc(slices.Clone(m.rows), func(r *row) bool { return !r.binds(probeStep) })

	probes := min(lossProbes, len(binding)+len(m.l1))
	include := func(t *term, change float64) {
		t.curvature = math.Hypot(t.curvature, change/probeStep/math.Sqrt(float64(probes)))
	}

	for seed := range uint64(probes) {
		_, change := m.lossAt(m.retract(m.stepAcross(binding, seed)))
		floats.Sub(change, m.gradient)
		if !num.AllFinite(change) {
			continue
		}

		turn := m.riemannian(change)
		for _, r := range binding {
			include(&r.term, m.layout.space.Inner(m.y, turn, m.riemannian(r.gradient))/r.unit)
		}
		for _, e := range m.l1 {
			include(&e.term, change[e.place]*e.unit)
		}
	}
	m.evenCurvatures()
}

// evenCurvatures gives the terms the median curvature, unless their own is of another order. Terms that are alike give
// the Hessian of L a cluster of equal eigenvalues, and that halves the solver's calls.
func (m *method) evenCurvatures() {
	const order = 100

	var measured []float64
	for _, t := range m.terms {
		if t.curvature > 0 {
			measured = append(measured, t.curvature)
		}
	}
	if len(measured) == 0 {
		return
	}

	median := lowerMedian(measured)
	for _, t := range m.terms {
		if t.curvature > 0 {
			t.curvature = median * nearestPower(order, t.curvature/median)
		}
	}
}

// lowerMedian sorts the values, of which there must be some.
func lowerMedian(values []float64) float64 {
	slices.Sort(values)
	return values[(len(values)-1)/2]
}

// stepAcross returns a step that crosses all those rows and all penalised entries, each by probeStep either way.
func (m *method) stepAcross(rows []*row, seed uint64) []float64 {
	random := rand.New(rand.NewPCG(seed, 2))
	either := func() float64 { return probeStep * float64(2*random.IntN(2)-1) }

	across := make([]float64, len(m.x))
	for _, r := range rows {
		floats.AddScaled(across, either()/r.unit, r.gradient)
	}
	for _, e := range m.l1 {
		if e.place <= m.layout.mirror[e.place] {
			across[e.place] += either() / e.unit
		}
	}
	return m.riemannian(across)
}
