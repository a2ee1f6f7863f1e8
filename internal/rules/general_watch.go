package rules

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/batch"
)

// A Watch notices that the optimum has moved, and then has general let go of its long memory. Around an optimum a gradient
// agrees with those just before it no more often than not. The watch adds up their agreement, less a toll for each step (Page's
// cumulative sum), and starts the rule afresh when that sum is large. A slow drift is met by longer steps.
//
// Agreement counts only as far as it shows both in the angle, which no outlier or burst of noise can fake, and in the size, without
// which a gradient that is small but for rare samples would always agree with itself.
type Watch struct {
	Memory []float64 // for each problem, a running mean of its recent gradients and then the numbers below
	size   int
}

const (
	watchLevel  = iota // the root mean square of the gradient's length, over the noisy steps
	watchCosine        // the mean square of its cosine with the running mean
	watchSum
	watchCeiling // of η, since an explosion; zero if there has been none
	watchBoost   // what it has added to log η
	watchNumbers
)

const (
	watchAge      = 30   // noisy steps, before which there is little memory to lose
	watchPace     = 0.25 // of the running mean
	mostAgreement = 3    // of one step, in standard deviations
	watchToll     = 0.5
	watchAlarm    = 14 // which a jump reaches in 6 steps or, in one dimension, about 30; pure noise has not in millions
)

// NewWatch returns a watch on n problems whose gradients have so many entries.
func NewWatch(n, size int) *Watch { return &Watch{make([]float64, n*(size+watchNumbers)), size} }

// Look takes the gradients in the frame, before the rule does, and may change its state.
func (w *Watch) Look(gradients []float64, state [][]float64) {
	n := len(gradients) / w.size
	for k := range n {
		of := func(part int) []float64 { return state[part][k*len(state[part])/n:][:len(state[part])/n] }
		g, memory := gradients[k*w.size:][:w.size], w.Memory[k*(w.size+watchNumbers):][:w.size+watchNumbers]
		m, age := memory[w.size:], of(stateClock)[clockAge]
		if num.AllZero(g) {
			continue
		}
		brake(g, m, of)
		switch m[watchSum] = max(m[watchSum]+agreement(g, memory[:w.size], m, age)-watchToll, 0); {
		case age < watchAge:
			m[watchSum] = 0
		case m[watchSum] > watchAlarm:
			for part := range state {
				clear(of(part))
			}
			m[watchSum], m[watchBoost], m[watchCeiling] = 0, 0, 0
		default:
			keepUp(m, of)
		}
	}
}

// agreement is that of g with the recent gradients, which it then joins.
func agreement(g, recent, m []float64, age float64) float64 {
	norm, before := max(length(g), tiny), length(recent)
	size, cosine := min(norm/max(m[watchLevel], tiny), mostAgreement), batch.Dot(g, recent)/norm/max(before, tiny)
	found := min(cosine/math.Sqrt(m[watchCosine]+tiny), 2*cosine*size*before, mostAgreement)
	pace := 1 / (2 + age)
	m[watchLevel] = math.Hypot(math.Sqrt(1-pace)*m[watchLevel], math.Sqrt(pace)*norm)
	m[watchCosine] += pace * (cosine*cosine - m[watchCosine])
	batch.Scale(recent, 1-watchPace, recent)
	batch.AddScaled(recent, watchPace*size/norm, g)
	return found
}

// keepUp follows a drift. At the best step size the gradients are as unrelated as pure noise, so while the clock's sum is longer
// than that the steps grow. Once they have grown by more than chance explains, the clock runs back too, which shortens the mean.
func keepUp(m []float64, of func(part int) []float64) {
	const (
		lagging, mostSignal = 1.3, 3 // squares of the sum, where noise gives 1
		chance, mostBoost   = 0.4, 2 // of log η
		youngAge            = 150    // at which the clock runs back as fast as it runs on
	)
	sum, clock := of(stateSum), of(stateClock)
	age, signal := clock[clockAge], min(batch.Dot(sum, sum)/clock[clockVariance], mostSignal)
	boost := min(max(m[watchBoost]+(signal-lagging)/(2*age), 0), mostBoost)
	clock[clockAge] -= min(max(4*(boost-chance), 0), 1) * min(2, age/youngAge)
	of(stateLogRate)[0] += boost - m[watchBoost] + decayPower*math.Log(age/clock[clockAge])
	of(stateNumbers)[numberCurvature] -= boost - m[watchBoost]
	m[watchBoost] = boost
}

// brake stops an explosion, which the clock would take for noise, so that the cell could no longer lower η. It comes without noise,
// where the optimum is singular and η has grown for the sake of the directions that collapse.
func brake(g, m []float64, of func(part int) []float64) {
	const steep, young = 1.5, 300 // the rise of log |g| above its level, in each of two steps; and noisy steps
	clock, before := of(stateClock), of(stateNumbers)[numberLogNorm]
	if rise := math.Log(length(g)) - before; clock[clockVariance] > 0 && clock[clockAge] < young && min(rise, before-clock[clockLevel]) > steep {
		m[watchCeiling] = math.Exp(of(stateLogRate)[0] - steep)
		slowGeneral([][]float64{stateStep: of(stateStep), stateDrift: of(stateDrift), stateLogRate: of(stateLogRate), stateNumbers: of(stateNumbers)}, math.Exp(-rise))
		clock[clockAge] = 0
	}
	if m[watchCeiling] > 0 { // it lifts as the point moves on, to where the curvature may be lower
		m[watchCeiling] *= math.Exp(min(length(of(stateStep))/math.Sqrt(math.Sqrt(float64(len(g)))), 0.03))
		of(stateLogRate)[0] = min(of(stateLogRate)[0], math.Log(m[watchCeiling]))
	}
}

// The places of what the watch reads and changes in general's state.
const (
	stateStep, stateDrift, stateLogRate, stateNumbers, stateSum, stateClock = 0, 1, 3, 11, 13, 14
	numberLogNorm, numberCurvature, numbers                                 = 2, 9, 12
	clockAge, clockLevel, clockVariance                                     = 0, 1, 3
	decayPower                                                              = 0.7
)

func length(x []float64) float64 { return floats.Norm(x, 2) }

// slowGeneral scales the step sizes in the state of general or a specialist.
func slowGeneral(state [][]float64, by float64) {
	floats.Scale(by, state[stateStep])
	floats.Scale(by, state[stateDrift])
	floats.AddConst(math.Log(by), state[stateLogRate])
	for k := range state[stateLogRate] {
		state[stateNumbers][k*numbers+numberCurvature] -= math.Log(by)
	}
}
