package guard

import (
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/formula"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

// pulled adds a calm round to the pull, and puts the length of that on the sheet.
func (s State) pulled(f *formula.Sheet) *G.Node {
	f.Do(pullFormula)
	round := alg.Choose(f.Get("moves"), s.Sums[0], nil)
	pull := op.Stop(alg.Add(alg.ScaleEach(f.Get("ofPull"), s.Pull), round))

	f.Set(alg.Norm(pull), "pullNorm")
	return pull
}

// pullFormula remembers the last quarter of the rounds, but not those from a place that the run has since left.
const pullFormula = `
	ofPull = 1
	if moves {
		ofPull = exp(-length) * (1 - 1/(3 + rounds/4))
		pullSize = hypot(ofPull*pullSize, sumNorm)
	}
	if afresh {
		ofPull = 0
		pullSize = 0
	}
`

// descentFormula sets ofDescent, the length of the plain gradient step. Its rate is negligible while the rule does its
// job, and grows while the gradients keep to one direction: when the rule has stalled, or goes the wrong way.
//
// The rule's signal tells that from its last few gradients. Under noise that misses a weak slope, which the pull sees.
// A rate that is too large cancels the pull, and falls again. So it settles where the run forgets its past as fast as
// the pull does, which makes it fall as 1/n, as Robbins and Monro's does.
const descentFormula = `
	ofDescent = 0
	if moves {
		excess = signal - oneWay
		growth = min(excess, quickFall * excess, mostGrowth)
		least = seed

		// Without noise the signal is enough.
		if noisy {
			pullSignal = pullNorm / max(pullSize, tiny)
			excess = pullSignal*pullSignal - oneWay
			pace = min(sqrt(taken), 4) // long rounds are few, so each may do more
			growth = max(growth, min(excess, pace * mostGrowth))
			if excess > 0 {
				least = stalledSeed
			}
		}

		slope = max(ofSum * sumNorm, tiny)
		leastRate = max(least * own, 1e-16) / max(slope, level)
		rate = exp(growthPace * growth) * max(rate * slowed, leastRate)
		rate = min(rate, min(1, leash) / slope)
		ofDescent = max(0, rate*slope - negligible*own)
	}
`
