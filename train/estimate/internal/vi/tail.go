package vi

import "math"

// A tail is the last rounds of a descent, as far back as their mean gradient is zero within its error. Their Gaussians
// then differ by noise alone, which their mean takes out (Polyak and Juditsky, 1992). Each round counts by its draws.
type tail struct {
	rounds int
	draws  float64
	mean   Gaussian
	way    direction
	noise  float64 // the gain that way would have by its error alone, and so about what that costs the bound
}

// add takes in a round that has led to q, or begins again with it.
func (t *tail) add(q Gaussian, way direction, noise, draws float64) {
	const rounding = 1e-6 // a gain that is none, where there is no noise
	if t.rounds > 0 {
		share := draws / (t.draws + draws)
		t.mean = t.mean.towards(q, share)
		t.way = t.way.towards(way, share)
		t.noise = (1-share)*(1-share)*t.noise + share*share*noise
		t.draws += draws
		t.rounds++
	}

	drifting := t.way.gain() > t.chance()*t.noise+rounding
	spoilt := t.noise > noise // by a wild round, so that this one alone is better
	if t.rounds == 0 || drifting || spoilt {
		*t = tail{rounds: 1, draws: draws, mean: q, way: way, noise: noise}
	}
}

func (t tail) unknowns() float64 {
	d := float64(len(t.mean.Mean))
	return d * (d + 3) / 2
}

// chance is the gain, beside its noise, that a run which has arrived seldom shows. One round has the noise of the step
// before it too. Over more, those undo each other, and what is left varies as a χ² with a term for each unknown.
func (t tail) chance() float64 { return 1/float64(t.rounds) + 0.7 + 3/math.Sqrt(t.unknowns()) }

// precise reports whether more calls would be wasted.
func (t tail) precise() bool {
	const (
		leastRounds = 4
		leastDraws  = 400  // with fewer, no scout may have met a wall, and a density with one looks Gaussian
		noiseEach   = 5e-6 // for each unknown; it is an error of 0.003 deviations
		noiseInAll  = 0.01
	)
	return t.rounds >= leastRounds && t.draws >= leastDraws && t.noise <= min(noiseEach*t.unknowns(), noiseInAll)
}

// settled reports whether the gradient is zero within its error, and that error is small.
func (t tail) settled() bool {
	const (
		leastDraws  = 100
		negligible  = 0.005 // a gain of no concern, however well it is measured
		fineNoise   = 0.004 // with more, a slow drift can hide in the noise of one round
		leastRounds = 3     // in which such a drift shows
		mostNoise   = 0.005 // for each dimension
	)
	if t.draws < leastDraws || t.way.gain() > t.chance()*t.noise+negligible {
		return false
	}
	return t.noise <= fineNoise || t.rounds >= leastRounds && t.noise <= mostNoise*float64(len(t.mean.Mean))
}
