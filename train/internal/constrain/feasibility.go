package constrain

import (
	"context"
	"math"
	"slices"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/train/internal/loop"
)

const (
	// nearlyFeasible is the violation, in units, that phase two may begin with if this one can get no nearer.
	nearlyFeasible = 100 * tolerance

	// A round is stuck if it leaves that share of the violation: when the solver has ended of itself, and when it has
	// used all its steps. Without the latter, a problem that is only just infeasible would take all the run's steps.
	noProgress, slowProgress = 0.99, 0.5
)

// findFeasible is phase one. It moves x until that meets the constraints, in rounds that minimise ½ Σ (violation/unit)²
// and never call the loss. Without it, a problem that is infeasible would look like one that is merely hard.
func (m *method) findFeasible(ctx context.Context) (model.Stop, error) {
	perturbed := false
	for {
		before := m.worstViolation()
		if before <= tolerance {
			return "", nil
		}

		if stop, err := m.reduceViolation(ctx, before); stop != "" || err != nil {
			return stop, err
		}
		stuck := m.isStuck(before)
		if stuck && !perturbed && before > nearlyFeasible {
			m.perturb()
			perturbed = true
			stuck = false
		}
		m.measureSizes(ctx, withoutLoss)

		switch {
		case ctx.Err() != nil:
			return loop.Interruption(ctx), nil
		case stuck && before <= nearlyFeasible:
			return "", nil
		case stuck || m.leansOnVanished():
			return model.Infeasible, nil
		}
	}
}

// worstViolation is the most by which a row's value lies outside its bounds, in its unit.
func (m *method) worstViolation() (worst float64) {
	for _, r := range m.rows {
		worst = max(worst, r.violation()/r.unit)
	}
	return worst
}

// reduceViolation is one round, from the worst violation given. There are no multipliers yet, so with ρ = 1/unit² the
// constraints' terms are its objective.
func (m *method) reduceViolation(ctx context.Context, worst float64) (model.Stop, error) {
	const staleUnits = 1e-3 // the fall of the objective at which the round ends, as the units may be others by then

	for _, r := range m.rows {
		r.penalty = 1 / r.unit / r.unit
	}
	terms := func(x, gradient []float64) float64 { return m.constraintTerms(ctx, x, gradient) }

	round, endRound := context.WithCancel(ctx)
	defer endRound()
	met := tolerance * tolerance / 100 // an objective at which each violation is well within the tolerance
	enough := max(staleUnits*worst*worst, met)
	o := loop.Options{Steps: loop.DefaultSteps, OnStep: func(it *model.Iterate) {
		if it.Loss() < enough {
			endRound()
		}
	}}

	stop, err := m.solve(round, terms, o)
	if onlyTheRound := stop == model.Cancelled && ctx.Err() == nil; onlyTheRound {
		return "", nil
	}
	return stop, err
}

// isStuck reports whether the last round has left nearly all of the violation before it. If so it confirms the linear
// models, and a failure of one of those excuses the round.
func (m *method) isStuck(before float64) bool {
	most := noProgress
	if m.last.Stop == model.StepLimit {
		most = slowProgress
	}

	m.evaluateRows(m.x)
	return !(m.worstViolation() <= most*before) && m.confirmLinearity()
}

// perturb gives a search that is stuck one more chance. Its start may have been a saddle, as I often is, and any step
// leaves that. Or some entries were so much too small that a constraint's constant hid their effect, and these are
// magnified until it shows.
func (m *method) perturb() {
	const magnification, most = 1e3, 1e30
	const noticeable = 1e-6 // of the violation; a smaller change would still leave the differences no digits

	before := m.worstViolation()
	near := m.nearby(0)
	unseen := m.unseenEntries()

	for factor := 1.0; factor < most && len(unseen) > 0; factor *= magnification {
		x := slices.Clone(m.x)
		for _, j := range unseen {
			x[j] = factor * near[j]
		}
		for _, f := range m.functions {
			f.evaluateExactly(x)
		}

		if math.Abs(m.worstViolation()-before) > noticeable*before {
			m.moveTo(x)
			m.confirmLinearity()
			return
		}
	}
	m.moveTo(near)
}

// unseenEntries returns the places of the plain numbers, and of the whole matrices, in which no violated row has any
// slope.
func (m *method) unseenEntries() (places []int) {
	seen := func(j int) bool {
		return slices.ContainsFunc(m.rows, func(r *row) bool { return r.violation() > 0 && r.gradient[j] != 0 })
	}

	for _, b := range m.layout.blocks {
		switch {
		case b.kind == plain:
			places = append(places, slices.DeleteFunc(b.places(), seen)...)
		case b.kind == definite && !slices.ContainsFunc(b.places(), seen):
			places = append(places, b.places()...)
		}
	}
	return places
}

// leansOnVanished reports whether a constraint is only met by entries that ought to be zero, because they or the
// diagonal entry of their row of a matrix have vanished. So it is with X₀₀ = 0 and X₀₁ = 1. No matrix meets these, and
// yet one comes within any tolerance as X₁₁ runs off.
func (m *method) leansOnVanished() bool {
	const nearly = 1e6 // times the size that counts as zero; nearer to that, the rounds become slow
	const much = 0.1   // in units

	zeroed := slices.Clone(m.x)
	for _, j := range m.layout.plain {
		if m.sizes[j] < nearly*m.leastSizes[j] {
			zeroed[j] = 0
		}
	}
	for _, b := range m.layout.matrices() {
		for i := range b.dim {
			if j := b.at(i, i); m.sizes[j] < nearly*vanishedSize*m.nominal[j] {
				b.clearRowAndColumn(zeroed, i)
			}
		}
	}
	if slices.Equal(zeroed, m.x) {
		return false
	}

	allowed := map[*row]float64{}
	for _, r := range m.rows {
		allowed[r] = r.violation() + much*r.unit
	}
	m.evaluateRows(zeroed)
	defer m.evaluateRows(m.x)
	return slices.ContainsFunc(m.rows, func(r *row) bool { return r.violation() > allowed[r] })
}
