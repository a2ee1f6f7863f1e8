package rules

import (
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

// The clock counts the steps n for which noise has ruled the gradient, and as n grows it takes the run out of the
// cell's hands. A cell whose coefficients depend on the gradient that they multiply converges to the wrong point, and
// one trained on short runs lets η fall too fast, or not at all. So with the influence q = min(1, 10/n):
//
//   - the cell's outputs are smoothed at the pace q·min(1, 20/n), so the step becomes linear in the new gradient;
//   - the cell moves log η by q² of what it asks, a finite amount in all, and η falls as q^0.7;
//   - the result is a running mean of the factors, over a share of the last n steps.
//
// That is Polyak and Ruppert's averaging, whose gap falls as 1/n whatever the weights are. The clock runs back while
// the gradients still point one way or keep shrinking, and so hardly starts without noise. But it never falls below a
// thousandth of all the steps, so that it takes over in the end.

// clockNumbers are those that the clock remembers.
var clockNumbers = []string{
	"age",      // n
	"level",    // a running mean of log |g|
	"mark",     // the level when n last ran back
	"variance", // the square that the sum would have if the gradients were pure noise
}

// sumFormula gives the weights of the old sum of recent gradients, and of the new gradient's direction. The sum is kept
// in units of the level.
const sumFormula = `
	logNorm = log(max(norm, tiny))
	if variance == 0 {
		level = logNorm
		mark = logNorm
	}

	levelPace = 1 / (3 + age/4)
	rise = levelPace * clip(logNorm - level, -20, 20)
	level += rise

	ofSum = (1 - levelPace) * exp(-rise)
	ofGradient = exp(min(logNorm - level, 50))
	variance = ofSum*ofSum*variance + ofGradient*ofGradient + tiny
`

const tickFormula = `
	influenceBefore = 10 / max(age, 10)
	signal = sumSquare / variance // at most about 1 around an optimum, and more on the way

	// The level may wander by a factor of e before its fall counts as progress. The mark rises slowly, so that a level
	// that goes up and down makes none.
	fall = max(mark - level - 1, 0)
	mark += 0.02*max(level - mark, 0) - fall
	age = max(age*exp(-2*fall) + min(1, 2 - signal), 0, steps/1000 - 1)

	influence = 10 / max(age, 10)
	following = influence * 20 / max(age, 20)
	decay = 0.7 * log(influence / influenceBefore) // this step's change of log η

	// This keeps the step 1/(h·n) from falling faster than η in the end, in case h is too large.
	lift = pow(1 + age/300, 0.3)

	// The result averages leastWindow steps, and a share of windowRange more that the cell chooses.
	noisy = max(age - 2, 0)
	leastWindow = 1 + noisy*(0.02 + 0.3*age/(age + 500))
	windowRange = 1 + 0.8*noisy - leastWindow
`

// tick advances the clock by the gradient, whose direction is in r.next already.
func (r reading) tick() {
	r.Set(r.old.clock, clockNumbers...)
	r.Do(sumFormula)
	r.next.sum = op.Stop(alg.Mix(r.Get("ofSum"), r.old.sum, r.Get("ofGradient"), r.next.gradient))

	r.Set(alg.Dot(r.next.sum, r.next.sum), "sumSquare")
	r.Do(tickFormula)
	r.next.clock = r.Table(clockNumbers...)
}

// share returns the new factor's share in the result, for the cell's choice of a window from 0 to 1.
func (r reading) share(window *G.Node) *G.Node {
	steps := alg.Add(r.Get("leastWindow"), alg.Hadamard(r.Get("windowRange"), window))
	return alg.Divide(op.Fill(steps, 1), steps)
}
