package rules

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/spdopt/spdopt/internal/num"
)

// alarms counts those in 100,000 gradients of a run that is 1,000 noisy steps old.
func alarms(d int, entry func(step int) float64) (count int) {
	var state [][]float64
	for _, part := range generalLayout(d) {
		state = append(state, make([]float64, num.Count(part.Shape)))
	}
	w, g := NewWatch(1, d*d), make([]float64, d*d)
	for step := range 100_000 {
		state[stateClock][clockAge], state[stateClock][clockVariance] = float64(min(step, 1000)), 1
		for i := range g {
			g[i] = entry(step)
		}
		if w.Look(g, state); state[stateClock][clockVariance] == 0 && step >= 1000 {
			count++
		}
	}
	return count
}

func TestTheWatchTellsAJumpFromNoise(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, d := range []int{1, 2} {
		for name, entry := range map[string]func(int) float64{
			"normal": func(int) float64 { return random.NormFloat64() },
			"skewed": func(int) float64 { return math.Pow(random.NormFloat64(), 2) - 1 },
			"rare":   func(int) float64 { return 100*float64(random.IntN(100)/99) - 1 },
			"bursts": func(step int) float64 { return random.NormFloat64() * (1 + 30*float64(step%1000/980)) },
		} {
			assert.Zero(t, alarms(d, entry), "%s at size %d", name, d)
		}
		assert.Positive(t, alarms(d, func(step int) float64 { return random.NormFloat64() + 3*float64(step/99_950) }))
	}
}
