package constrain

import (
	"context"
	"math"
	"slices"

	"github.com/spdopt/spdopt/model"
)

// The solver ends within about 1e-6 of a step of length 1 from the minimum of L. That is not near enough for a residual
// a little above the tolerance, or for a number that is much smaller than its size, as X₀₁ = 0.5 is if the diagonal is
// 1e8. Where there is a sign of either, the run goes on with rounds whose test of convergence cannot pass.

const (
	// unseenResidual is one that the solver may leave, since a step so short passes its own test of convergence.
	unseenResidual = 1e-5
	// uncancelled is a share of the loss's slope that no ordinary round within the tolerance leaves in ∇L.
	uncancelled = 1e-3
)

// refine takes such rounds from a point at which ∇L is the imbalance, for as long as they gain.
func (s *rounds) refine(ctx context.Context, imbalance []float64) {
	verdict := s.last
	defer func() { s.last = verdict }()

	o := s.solver
	o.Optimizer = model.Auto{}
	o.Tolerance = math.SmallestNonzeroFloat64 // which no gradient meets; zero would select the usual test
	o.Steps = firstRoundSteps

	wanted := s.unsettled() || s.unresolved(imbalance)
	for wanted {
		before := s.residual
		if stop, err := s.minimizeL(ctx, o); stop != "" || err != nil {
			s.residual = math.Inf(1) // the next round will meet the same limit
			return
		}

		s.updateMultipliers(ctx)
		gained := s.residual < before/2 || before == 0 // or it has found what had shown no residual at all
		wanted = gained && s.unsettled()
	}
}

// unsettled reports whether a residual is left, or the multipliers still change by much.
func (s *rounds) unsettled() bool {
	const rounding = 1e-17 // a residual, in units, below which nothing can be gained

	return s.residual > tolerance || s.residual > rounding && s.lastShift() > uncancelled*s.slope
}

// unresolved reports whether something that matters may be too small for the solver to have seen.
func (m *method) unresolved(imbalance []float64) bool {
	const small = 1e-3 // of its size or its unit: such a number would have only three digits

	smallLevel := func(r *row) bool { return 0 < r.level && r.level < small*r.unit }
	smallAndPulled := func(j int) bool {
		return math.Abs(m.x[j]) < small*m.sizes[j] && math.Abs(imbalance[j]) > uncancelled*m.force[j]
	}
	binds := func(r *row) bool { return r.binds(tolerance) }
	unbalanced := slices.ContainsFunc(m.rows, binds) && m.norm(imbalance) > uncancelled*m.slope

	return unbalanced || slices.ContainsFunc(m.rows, smallLevel) || slices.ContainsFunc(m.layout.plain, smallAndPulled)
}

// keepSettledMultipliers keeps the multipliers that changed least, among the last rounds that were all but done.
// A residual that the solver cannot see is added to them again in each round, times a growing ρ, and spoils them.
func (s *rounds) keepSettledMultipliers() {
	if !(s.residual <= unseenResidual) {
		s.leastShift = math.Inf(1)
		return
	}

	if shift := s.lastShift(); shift <= s.leastShift {
		s.leastShift = shift
		for _, t := range s.terms {
			t.settled = t.multiplier
		}
	}
}

// lastShift is the most by which the last change of a multiplier, ρr, has moved the gradient of L.
func (m *method) lastShift() (most float64) {
	for _, t := range m.terms {
		most = max(most, t.penalty*math.Abs(t.residual)*t.unit)
	}
	return most
}
