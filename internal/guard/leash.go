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
	f.Set(m.Age, "age")
	f.Set(m.Signal, "signal")
	f.Set(alg.Dot(cmp.Or(m.Step, m.Shift), m.Descent), "downhill")
	f.Do(leashFormula)
	ofRule, ofDescent := f.Get("ofRule"), f.Get("ofDescent")

	if m.Step == nil {
		m.Shift = alg.Mix(ofRule, m.Shift, ofDescent, m.Descent)
		return m
	}
	if m.Shift != nil {
		m.Shift = alg.ScaleEach(ofRule, m.Shift)
	}

	bounded := op.Like(m.Step)
	bounded.Radius = op.Radius(m.Step) + 1
	m.Step = op.View(alg.Mix(ofRule, m.Step, ofDescent, m.Descent), 0, bounded)
	return m
}

// leashFormula leaves a good rule alone. The leash lets a run go straight downhill by a factor of 1e15 at full speed, and then
// ever more slowly. The plain step begins at a millionth of the rule's, and is left out below a thousandth. So it counts only
// after some fifty rounds in which the gradients have kept to one direction: when the rule has stalled, or goes the wrong way.
const leashFormula = `
	leash = min(5, 3 * budget*budget / max(away*away, 1))
	if radius > 0 {
		leash = min(leash, radius)
	}
	own = min(proposed, leash, allowance / max(waste, 1))
	ofRule = min(1, own / max(proposed, 1e-300))

	ofDescent = 0
	if steps {
		slope = max(ofSum * sum, 1e-300)
		growth = up * min(signal - 2, 5 * (signal - 2), 3)
		rate = exp(growth) * max(rate * slowed, max(seed * own, 1e-16) / max(slope, level))
		rate = min(rate, min(1, leash) / slope)
		ofDescent = max(0, rate*slope - 1e-3*own)
	}
`

// Length is the Length of a move that has only a Step. It is the size of the eigenvalues if they are alike, and of the largest if
// that stands alone.
func Length(step *G.Node) *G.Node {
	f := formula.New(step.Shape()[0], nil)
	f.Set(alg.Norm(step), "norm")
	f.Set(alg.Norm(alg.Gram(step)), "ofSquare")
	return f.Get("ofSquare / max(norm, 1e-300)")
}

// arriveFormula keeps the account of the steps. A rule whose state has overflowed stays where it is, and begins afresh.
const arriveFormula = `
	if steps && !(finite(reached) && finite(proposed)) {
		steps = 0
		afresh = 1
		level = 0
	}

	rests = 0
	if steps {
		length = own + ofDescent
		slowing = 0
		radius *= 2 * (radius < 5)

		calledFor = signal > 2 && downhill > 0
		if calledFor {
			away += length
		} else {
			away /= 2
			waste += length * length
		}

		rested = (rested + 1) * (length <= 0.1)
		rests = rested >= 5
		strayed = strayed * !rests + length
		if rests || calledFor {
			trusted = level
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

// share is the new point's in the result. It is never so small that the result would remember a place far from this one.
func share(f *formula.Sheet, rules *G.Node) *G.Node {
	if rules == nil {
		return nil
	}

	f.Set(rules, "share")
	return alg.Add(rules, f.Get("max(min(1, length*length/10) - share, 0)"))
}
