package constrain

import (
	"context"
	"math"
	"slices"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/train/internal/loop"
)

// tolerance is the residual, in its unit, that counts as none.
const tolerance = 1e-8

// Each term has the penalty parameter
//
//	ρ = σ · max(the loss's slope, coupling · its curvature across that term) / unit²,
//
// where σ is one pure number for all. A round then leaves about 1/σ of the residual.
const (
	firstSigma = 10
	mostSigma  = 1e12 // beyond it, the loss is lost in the rounding of the terms

	// coupling is a margin on the curvature. That is measured along one direction, while a term that pulls on x drags
	// other entries along, and the loss resists those too.
	coupling = 3

	// wantedFall is the factor by which a round should cut the residual. If it does not, σ grows by that factor.
	wantedFall = 4
	// strayGrowth multiplies σ before a round that has strayed is taken again.
	strayGrowth = 10
)

const (
	// firstRoundSteps is few, since an exact minimum of L is wasted while the multipliers are wrong. It doubles after
	// each round that uses them all.
	firstRoundSteps = 40

	// mostFailures counts the rounds that may leave no residual, and yet fail the test of convergence.
	mostFailures = 4

	// mostRounds ends a run whose scales never come to rest. One that converges takes some tens.
	mostRounds = 500

	// pinBelow is the residual from which a solver that stalls is given pinned terms. Above it, too many would be
	// pinned to the wrong piece.
	pinBelow = 1e-4
)

// rounds is the state of phase two.
type rounds struct {
	*method
	solver loop.Options // for each subproblem

	sigma    float64 // σ
	residual float64 // the worst after the last round, in units
	pinned   bool    // the next round keeps each term on its present piece: see term.pinned
	failures int

	leastShift float64 // the lastShift of the multipliers that the terms keep as settled
}

// descend is phase two. It takes rounds from a feasible x, until that has converged or they cannot go on.
func (m *method) descend(ctx context.Context) (model.Stop, error) {
	finite := m.measure(ctx)
	if ctx.Err() != nil {
		return loop.Interruption(ctx), nil
	}
	if !finite {
		return "", fault.Inputf("the loss is not finite at the first point found that meets the constraints; " +
			"start from one at which it is")
	}

	onStep, err := m.observer()
	if err != nil {
		return "", err
	}
	s := &rounds{method: m, sigma: firstSigma, residual: math.Inf(1), leastShift: math.Inf(1)}
	s.solver = loop.Options{
		Optimizer: m.options.Optimizer,
		WithRate:  m.options.WithRate,
		Tolerance: m.options.Tolerance,
		Seed:      m.options.Seed,
		Steps:     firstRoundSteps,
		OnStep:    onStep,
	}

	for round := 0; round < mostRounds && s.sigma <= mostSigma && s.failures < mostFailures; round++ {
		if stop, err := s.round(ctx); stop != "" || err != nil {
			return stop, err
		}
		if ctx.Err() != nil {
			return loop.Interruption(ctx), nil
		}
	}
	return model.Stalled, nil
}

// round solves one subproblem and updates the multipliers. It then ends the run, or prepares the next round.
func (s *rounds) round(ctx context.Context) (model.Stop, error) {
	from := s.checkpoint()
	s.linearity.failed = false
	if stop, err := s.minimizeL(ctx, s.solver); stop != "" || err != nil {
		return stop, err
	}

	strayed := s.strayed(ctx)
	if strayed {
		if !s.pinned && !s.linearity.failed { // with neither to blame, the terms were too soft
			s.sigma *= strayGrowth
		}
		s.pinned = false
		s.restore(ctx, from)
		return "", nil
	}

	before := s.residual
	imbalance := s.updateMultipliers(ctx)
	if s.noResidual(before) && s.stationary(from, imbalance) {
		finished := s.finish(ctx, imbalance)
		if finished {
			return model.Converged, nil
		}
	}

	s.adapt(ctx, from, before)
	return "", nil
}

// adapt prepares the next round, after one that began at from with that residual, and has not ended the run.
func (s *rounds) adapt(ctx context.Context, from checkpoint, before float64) {
	s.pinned = s.residual < pinBelow && (s.pinned || s.last.Stop == model.Stalled)

	switch {
	case s.shrunkSince(from):
		s.sigma = firstSigma // it may have grown only to make up for scales that were far too large
	case s.last.Stop == model.StepLimit:
		s.solver.Steps *= 2
	case s.residual <= tolerance: // so a larger σ would not help: it is the solver that has failed
		s.failures++
		s.toggleStretch(ctx)
	case !(s.residual < before/wantedFall):
		s.sigma *= wantedFall
	}
}

// minimizeL sets the penalty parameters, and moves x to the minimum of L.
func (s *rounds) minimizeL(ctx context.Context, o loop.Options) (model.Stop, error) {
	for _, t := range s.terms {
		t.penalty = s.sigma * max(s.slope, coupling*t.curvature) / t.unit / t.unit
	}

	if s.pinned {
		s.updateResiduals()
		s.pinTerms(true)
		defer s.pinTerms(false)
	}
	return s.solve(ctx, func(x, gradient []float64) float64 { return s.augmented(ctx, x, gradient) }, o)
}

// strayed reports whether the last round has ended too far from the constraints to go on from there. It measures the
// sizes at that end. A round strays if the loss falls faster than the terms rise, so that L has no minimum nearby; if a
// term was pinned to the wrong piece; or if a constraint was wrongly taken for linear.
func (s *rounds) strayed(ctx context.Context) bool {
	const (
		far       = 0.1 // a violation, in units, that a first round should not exceed by much
		noWayBack = 10  // one from which the constraint's own gradient would not lead back
	)

	s.evaluateRows(s.x)
	if s.pinned && !(s.overstep() <= max(s.residual, tolerance)) {
		return true
	}

	// Both ends' units count. A point that has grown misses by much only in the old ones, and has not strayed. A
	// matrix that has collapsed misses det X = 1 by much only in the new ones, and has.
	inOldUnits := s.worstViolation()
	s.measureSizes(ctx, withoutLoss)
	inNewUnits := s.worstViolation()
	if ctx.Err() != nil {
		return false
	}
	if s.linearity.failed {
		return true
	}

	allowed := far
	if s.last.Stop == model.Converged {
		allowed = 1 // it is a minimum of L, so the multipliers will correct it
	}
	lost := !(inNewUnits <= noWayBack)
	farInBoth := inNewUnits > far && inOldUnits > allowed
	return lost || farInBoth
}

// overstep is how far, in units, x has left the pieces that the terms were pinned to. A quadratic piece holds it close
// in any case, so only the others are looked at.
func (m *method) overstep() (worst float64) {
	for _, r := range m.rows {
		if !r.active {
			worst = max(worst, r.violation()/r.unit)
		}
	}
	for _, e := range m.l1 {
		z := m.x[e.place] - e.residual // it has overstepped if that has crossed zero
		worst = max(worst, -e.sign*z/e.unit)
	}
	return worst
}

// updateMultipliers sets λ ← λ + ρr, and measures the scales and the worst residual at the new x. It returns ∇L, which
// is the imbalance with the new multipliers.
func (s *rounds) updateMultipliers(ctx context.Context) (imbalance []float64) {
	imbalance = make([]float64, len(s.x))
	s.augmented(ctx, s.x, imbalance)
	if ctx.Err() != nil {
		s.residual = math.Inf(1)
		return imbalance
	}

	for _, r := range s.rows {
		r.multiplier = r.nextMultiplier()
	}
	for _, e := range s.l1 {
		e.multiplier = e.slope()
	}

	s.remeasure(ctx)
	s.residual = s.worstResidual()
	s.keepSettledMultipliers()
	return imbalance
}

// worstResidual is in units.
func (m *method) worstResidual() (worst float64) {
	for _, r := range m.rows {
		worst = max(worst, math.Abs(r.residual)/r.unit)
	}
	for _, e := range m.l1 {
		if !e.vanished {
			worst = max(worst, math.Abs(e.residual)/e.unit)
		}
	}
	return worst
}

// noResidual reports whether none is left, or none that the solver can see. The sign of that is a small residual which
// is hardly below the one before this round. Since refine removes it, it only counts where that will run.
func (s *rounds) noResidual(before float64) bool {
	const hardly = 0.9

	unseen := s.residual <= unseenResidual && s.residual > hardly*before && s.options.Tolerance == 0
	return s.residual <= tolerance || unseen
}

// stationary reports whether x is a minimum of L, after a round that began at from. With no residual, that makes it
// the answer. The solver's verdict only counts if the round had the right sizes.
func (s *rounds) stationary(from checkpoint, imbalance []float64) bool {
	minimum := s.last.Stop == model.Converged && s.equilibrated && !s.shrunkSince(from)
	return minimum && s.balanced(imbalance)
}

// balanced reports whether the multipliers cancel the loss's gradient. The solver judges by the length of Newton's
// step, and terms that are stiff enough make that short at any point.
func (m *method) balanced(imbalance []float64) bool {
	const share = 0.1  // of the loss's slope, which may stay uncancelled
	const noise = 1e-6 // of its value or its curvature, for where the slope itself is next to nothing

	if !slices.ContainsFunc(m.rows, func(r *row) bool { return r.multiplier != 0 }) {
		return true // no constraint stiffens L, or has anything to cancel
	}
	return m.norm(imbalance) <= max(share*m.slope, noise*math.Abs(m.loss), noise*m.scale(), m.options.Tolerance)
}

// finish makes the answer from an x that has converged. It reports false if that fails a last check.
func (s *rounds) finish(ctx context.Context, imbalance []float64) bool {
	if s.options.Tolerance == 0 { // a user who gives one wants fewer calls, and not more digits
		s.refine(ctx, imbalance)
	}
	if !(s.residual <= tolerance) {
		return false
	}
	confirmed := s.confirmLinearity()
	if !confirmed {
		return false
	}

	for _, t := range s.terms {
		t.multiplier = t.settled
	}
	return s.polish(ctx)
}
