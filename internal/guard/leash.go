package guard

import (
	"cmp"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/formula"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

// leashed returns the move that is made: the rule's, shortened if it must be, and a plain gradient step.
func leashed(f *formula.Sheet, m graph.Move) graph.Move {
	f.Set(m.Length, "proposed")
	f.Set(cmp.Or(m.Reach, op.Fill(m.Length, 1)), "reach")
	f.Set(m.Age, "age")
	f.Set(m.Signal, "signal")
	f.Set(cmp.Or(m.Downhill, alg.Dot(cmp.Or(m.Step, m.Shift), m.Descent)), "downhill")
	f.Do(leashFormula + descentFormula)
	ofRule, ofDescent := f.Get("ofRule"), f.Get("ofDescent")

	if m.Step == nil {
		m.Shift = alg.Mix(ofRule, m.Shift, ofDescent, m.Descent)
		return m
	}
	if m.Shift != nil {
		m.Shift = alg.ScaleEach(ofRule, m.Shift)
	}

	// The retraction needs a bound on the step, and the plain one is at most 1 long.
	bounded := op.Like(m.Step)
	bounded.Radius = op.Radius(m.Step) + 1
	m.Step = op.View(alg.Mix(ofRule, m.Step, ofDescent, m.Descent), 0, bounded)
	return m
}

// leashFormula sets own, the length that the rule's step may have. Neither of its limits touches a good rule.
//
// The leash holds for the plain step too. A run may go a long distance downhill at full speed, which is a length of 3;
// beyond that the distance grows only as the cube root of the steps, which leaves time to raise the alarm.
//
// The credit limits the rule alone. Once it is below 1 it counts cubed, so the steps of a rule that goes on wasting
// shrink at least as n^−3/7, and if they go uphill as n^−3/4.
const leashFormula = `
	leash = min(longestStep, 3 * freeDistance*freeDistance / max(away*away, 1))
	if radius > 0 {
		leash = min(leash, radius)
	}

	credit = freeWaste / max(waste, 1)
	own = min(proposed, leash, credit, credit*credit*credit)
	ofRule = min(1, own / max(proposed, tiny))
`

// Length is the Length of a move that has only a Step. It is the size of the eigenvalues if they are alike, and of the
// largest if that stands alone.
func Length(step *G.Node) *G.Node {
	f := formula.New(step.Shape()[0], constants)
	f.Set(alg.Norm(step), "norm")
	f.Set(alg.Norm(alg.Gram(step)), "ofSquare")
	return f.Get("ofSquare / max(norm, tiny)")
}

// arriveFormula keeps the account of the steps. One is called for if the gradients point one way, and it follows them.
const arriveFormula = `
	// A rule whose state has overflowed stays where it is, and begins afresh. That is an accident too, so that a rule
	// which does nothing else raises the alarm.
	if moves && !(finite(reached) && finite(proposed)) {
		moves = 0
		afresh = 1
		leastRound *= 2
		level = 0
	}

	rests = 0
	if moves {
		length = own + ofDescent
		slowing = 0

		radius *= 2
		if radius >= 2*longestStep {
			radius = 0
		}

		calledFor = signal > oneWay && downhill > 0
		if calledFor {
			away += reach * length
		} else {
			if away > longRun && rounds > youth {
				swung += min(away/2, 3)
			}
			away /= 2
			waste += length*length + uphillCost*length*(downhill < 0)
		}

		// A run that keeps swinging to and fro is following the order of its data, and its rounds should span that.
		// With no noise there are no data, and it only overshoots.
		if swung > mostSwung && noisy {
			leastRound = max(2*leastRound, min(32*leastRound, mostWait))
			swung = 0
		}

		// A long distance needs a long rest, or a runaway that rounding has stopped would pass for one.
		rested = (rested + 1) * (length <= restingStep && !atEdge)
		rests = rested >= 5 + strayed/4
		strayed = strayed * !rests + length
		if rests || calledFor {
			trusted = level
		}

		if origin == 0 {
			origin = max(reached, 1) // a start may be zero but for rounding
		}
	}

	rested *= !surprised
	if home {
		length = 0
		strayed = 0
	}
	if afresh {
		away = 0
		waste = 0
		rate = 0
		radius = 0
	}
	forgets = back || afresh
`
