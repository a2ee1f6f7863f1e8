package rules

import (
	"math"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/op"
)

// The clock counts the steps n for which noise has ruled the gradient, and as n grows it takes the run out
// of the cell's hands. A cell whose coefficients depend on the gradient that they multiply converges to the
// wrong point, and one trained on short runs lets η fall too fast, or not at all. So with q = min(1, grace/n):
//
//   - the cell's outputs are smoothed at the pace q·min(1, smoothingAge/n), so the step becomes linear in the new gradient;
//   - the cell moves log η by q² of what it asks, a finite amount in all, and η falls as q^decayPower;
//   - the result is a running mean of the factors, over a share of the last n steps.
//
// That is Polyak and Ruppert's averaging, whose gap falls as 1/n whatever the weights are. The clock runs
// back while the gradients still point one way or keep shrinking, and so hardly starts without noise.
const (
	grace        = 10
	smoothingAge = 20
	decayPower   = 0.7
)

// The numbers that the clock remembers.
const (
	clockAge      = iota // n
	clockLevel           // a running mean of log |g|
	clockMark            // the highest level since n last ran back
	clockVariance        // the square that stateSum would have if the gradients were pure noise
	clockNumbers
)

// A clock has one constant for each problem in each of its nodes.
type clock struct {
	features  *G.Node
	influence *G.Node // q
	following *G.Node // the pace at which the outputs follow the cell
	decay     *G.Node // this step's change of log η
	lift      *G.Node // keeps the step 1/(h·n) from falling faster than η in the end, in case h is too large

	// The mean's window is least + range·(what the cell asks for).
	leastWindow, windowRange *G.Node
}

// share returns the new factor's share in the result.
func (c clock) share(window *G.Node) *G.Node {
	steps := alg.Add(c.leastWindow, alg.Hadamard(c.windowRange, window))
	return alg.Divide(op.Fill(steps, 1), steps)
}

func influenceAt(age float64) float64 { return grace / max(age, grace) }

// readClock advances the clock by the gradient g, and fills in its parts of next.
func readClock(g *G.Node, old, next []*G.Node) clock {
	const width = featureLeftTurn - featureNoiseBegins
	n, size := g.Shape()[0], g.Shape()[1]*g.Shape()[1]
	nodes := op.Apply(op.Def{
		Name: "clock", Constant: true,
		Results: []op.Result{{Shape: []int{n, width}}, {Shape: []int{6, n}}, op.Like(old[stateSum]), op.Like(old[stateClock])},
		Run: func(out, in [][]float64) error {
			copy(out[2], in[1])
			copy(out[3], in[2])
			for i := range n {
				m := out[3][i*clockNumbers:][:clockNumbers]
				before := m[clockAge]
				signal := tick(m, out[2][i*size:][:size], in[0][i*size:][:size])
				age := m[clockAge]
				x := [features]float64{
					featureNoiseBegins: 1 / (1 + age/5),
					featureNoiseLasts:  1 / (1 + age/50),
					featureSignal:      squash(math.Log(signal + 1e-3)),
				}
				copy(out[0][i*width:][:width], x[featureNoiseBegins:])
				noisy := max(age-2, 0)
				least := noisy * (0.02 + 0.3*age/(age+500))
				for k, v := range [...]float64{
					influenceAt(age), influenceAt(age) * min(1, smoothingAge/age), decayPower * math.Log(influenceAt(age)/influenceAt(before)), math.Pow(1+age/300, 1-decayPower),
					1 + least, 0.8*noisy - least,
				} {
					out[1][k*n+i] = v
				}
			}
			return nil
		},
	}, g, old[stateSum], old[stateClock])
	next[stateSum], next[stateClock] = op.Stop(nodes[2]), op.Stop(nodes[3])
	row := func(k int) *G.Node { return alg.Index(op.Stop(nodes[1]), k) }
	return clock{op.Stop(nodes[0]), row(0), row(1), row(2), row(3), row(4), row(5)}
}

// tick updates one problem's numbers m and its sum, which is kept in units of the level. It returns the
// square of the sum over what pure noise would give: at most about 1 around an optimum, and more on the way.
func tick(m, sum, g []float64) (signal float64) {
	norm := max(length(g), tiny)
	if m[clockVariance] == 0 {
		m[clockLevel], m[clockMark] = math.Log(norm), math.Log(norm)
	}
	pace := 1 / (3 + m[clockAge]/4)
	rise := pace * min(max(math.Log(norm)-m[clockLevel], -20), 20)
	m[clockLevel] += rise
	keep, size := (1-pace)*math.Exp(-rise), math.Exp(min(math.Log(norm)-m[clockLevel], 50))
	batch.Scale(sum, keep, sum)
	batch.AddScaled(sum, size/norm, g)
	m[clockVariance] = keep*keep*m[clockVariance] + size*size + tiny
	signal = batch.Dot(sum, sum) / m[clockVariance]

	// The level may wander by a factor of e before its fall counts as progress.
	fall := max(m[clockMark]-m[clockLevel]-1, 0)
	m[clockMark] = max(m[clockMark]-fall, m[clockLevel])
	m[clockAge] = max(m[clockAge]*math.Exp(-2*fall)+min(1, 2-signal), 0)
	return signal
}
