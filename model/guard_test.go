package model_test

import (
	"flag"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/streams"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/geometry"
)

var cases = flag.Int("cases", 20, "the number of mixed streams; the manual's figures are for 1000")

// errorsOf returns the worst of each error over the seeds. It stops early once the late one is over the limit.
func errorsOf(
	t testing.TB,
	o model.Optimizer,
	s streams.Stream,
	limit float64,
	seeds ...uint64,
) (worst streams.Errors) {
	for _, seed := range seeds {
		stepper, err := model.NewStepper(o, s.Space, s.Start)
		assert.NoError(t, err)

		e := s.Run(stepper, seed)
		worst = streams.Errors{Late: max(worst.Late, e.Late), Left: max(worst.Left, e.Left)}
		if worst.Late > limit {
			break
		}
	}
	return worst
}

// tunedError is that of averaged RSGD at the best of five rates.
func tunedError(t testing.TB, s streams.Stream, seeds ...uint64) float64 {
	best := math.Inf(1)
	for _, rate := range []float64{0.03, 0.01, 0.1, 0.003, 0.3} {
		best = min(best, errorsOf(t, model.Averaged(model.RSGD{Rate: rate}), s, best, seeds...).Late)
	}
	return best
}

func TestEachNamedStreamEndsNearATunedSolver(t *testing.T) {
	all := streams.Named()
	for _, s := range all {
		t.Run(s.Name, func(t *testing.T) {
			t.Parallel()
			rival, factor := s, 2.0
			switch s.Name {
			case streams.OneInFifty:
				factor = 3
			case streams.WithNaN:
				rival = all[0]
			}

			ours, tuned := errorsOf(t, nil, s, math.Inf(1), 0, 1, 2), tunedError(t, rival, 0, 1, 2)
			t.Logf("%.2g, and tuned %.2g", ours.Late, tuned)
			assert.Less(t, ours.Late, max(factor*tuned, 1e-6))
			assert.Less(t, ours.Left, 1e-6)
		})
	}
}

// withRandomWeights has weights of up to thirty times the size that training begins with.
func withRandomWeights(t testing.TB, seed uint64) *model.Learned {
	general, err := model.Pretrained()
	assert.NoError(t, err)

	weights, random := general.Weights(), rand.New(rand.NewPCG(seed, 5))
	for i := range weights {
		weights[i] = []float64{0.03, 0.1, 0.3, 1}[seed%4] * random.NormFloat64()
	}
	o, err := general.WithWeights(weights)
	assert.NoError(t, err)
	return o
}

func TestMixedStreams(t *testing.T) {
	var near, nearAtRandom atomic.Int64
	require.NoError(t, work.Each(t.Context(), *cases, func(i int) error {
		seed := uint64(i)
		traits := streams.Mixed(seed)
		s, finite := traits.Stream(seed), traits
		finite.NaN = 0 // which would stop RSGD
		bound := max(3*tunedError(t, finite.Stream(seed), seed), 1e-6)

		// A run has run away if it ends further off than it began, by a factor of e in each direction.
		away := max(bound, s.Error(s.Start)+math.Sqrt(float64(traits.Dim)))
		for o, count := range map[model.Optimizer]*atomic.Int64{nil: &near, withRandomWeights(t, seed): &nearAtRandom} {
			e := errorsOf(t, o, s, math.Inf(1), seed)
			assert.Less(t, e.Late, away, "case %d runs away (random weights: %v): %s", seed, o != nil, s.Name)
			if traits.Rows == 0 { // noise draws any solver away from a start that happens to be the optimum
				assert.Less(t, e.Left, 1e-6, "case %d leaves its optimum (random weights: %v)", seed, o != nil)
			}
			if e.Late <= bound {
				count.Add(1)
			} else if o == nil {
				t.Logf("case %d ends at %.2g times tuned RSGD's error: %s", seed, 3*e.Late/bound, s.Name)
			}
		}
		return nil
	}))

	t.Logf("of %d, %d end within three times tuned RSGD's error, and %d with random weights", *cases, near.Load(),
		nearAtRandom.Load())

	// One in twenty may miss. A short run cannot measure that share, and is allowed two deviations of its count more.
	mayMiss := 0.05 * float64(*cases)
	if *cases < 1000 {
		mayMiss += 2 * math.Sqrt(mayMiss)
	}
	assert.LessOrEqual(t, float64(*cases)-float64(near.Load()), mayMiss)
}

// On each of these streams, with its seed, the error is many times larger without one part of the guard.
func TestStreamsThatNeedOnePartOfTheGuard(t *testing.T) {
	for _, c := range []struct {
		part   string
		seed   uint64
		traits streams.Traits
	}{
		{"the pull", 7, streams.Traits{Model: streams.Gaussian, Dim: 3, Rows: 50, Sorted: 6}},
		{"wider limits", 16, streams.Traits{Model: streams.Precision, Dim: 5, Rows: 20, Off: 0.1, Sorted: 22}},
		{
			"a long rest", 79,
			streams.Traits{Model: streams.Gaussian, Dim: 2, Rows: 32, Flag: 0.1, OneIn: 12, Sorted: 10},
		},
		{"a short vector's reach", 671, streams.Traits{Model: streams.Mean, Dim: 2, Off: -math.Log(1e12)}},
		{
			"the second round's judgement", 268,
			streams.Traits{Model: streams.Precision, Dim: 4, Rows: 4, Off: -3, Seldom: 0.32, Corrupt: 10},
		},
	} {
		t.Run(c.part, func(t *testing.T) {
			t.Parallel()
			s := c.traits.Stream(c.seed)
			assert.Less(t, errorsOf(t, nil, s, math.Inf(1), c.seed).Late, max(3*tunedError(t, s, c.seed), 1e-6))
		})
	}
}

func TestAStartThatIsFarOffIsLeftQuickly(t *testing.T) {
	plain := streams.Named()[0]
	for _, size := range []float64{1e-12, 1e12} {
		s, err := model.NewStepper(nil, plain.Space, floats.ScaleTo(make([]float64, 9), size, plain.Start))
		require.NoError(t, err)

		random := rand.New(rand.NewPCG(1, 1))
		for step := range 60 {
			_, err := s.Step(plain.Gradient(s.Point(), random, step))
			require.NoError(t, err)
		}
		assert.Less(t, plain.Error(s.Result()), 0.3, size)
	}
}

func TestAGoodStartIsNotThrownAway(t *testing.T) {
	for _, off := range []float64{1e-14, 1e-9, 1e-4} {
		s := stepperOf(t, nil, geometry.AffineInvariant{Dim: 2})
		target, strays := []float64{1 + off, off, off, 1}, 0
		for range 100 {
			_, err := s.Step(floats.SubTo(make([]float64, 4), s.Point(), target))
			require.NoError(t, err)
			if floats.Distance(s.Point(), target, 2) > max(0.02, 3*off) {
				strays++
			}
		}
		assert.LessOrEqual(t, strays, 2, "the first step is tried, and taken back")
		assert.Less(t, floats.Distance(s.Result(), target, 2), max(1e-13, off/1e4))
	}
}

func TestWhatTheGuardCannotHoldIsToldOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for words, gradient := range map[string]func(x float64, step int) float64{
		"may have no minimum": func(x float64, _ int) float64 { return -1 / x },
		"erratic": func(_ float64, step int) float64 {
			return random.NormFloat64() * math.Pow(1e10, float64(step/300)/3)
		},
	} {
		s := stepperOf(t, nil, geometry.AffineInvariant{Dim: 1})
		var alarms []error
		for step := range 20000 {
			if _, err := s.Step([]float64{gradient(s.Point()[0], step)}); err != nil {
				alarms = append(alarms, err)
			}
			if len(alarms) > 0 && step%100 == 0 {
				break
			}
		}

		require.Len(t, alarms, 1, words)
		assert.ErrorIs(t, alarms[0], model.ErrAstray)
		assert.ErrorContains(t, alarms[0], words)
	}
}

func TestARuleThatOnlyOverflowsIsTold(t *testing.T) {
	general, err := model.Pretrained()
	require.NoError(t, err)
	o, err := general.WithWeights(slices.Repeat([]float64{1e6}, len(general.Weights())))
	require.NoError(t, err)

	s := stepperOf(t, o, geometry.AffineInvariant{Dim: 1})
	for step := 0; err == nil && step < 5000; step++ {
		_, err = s.Step([]float64{s.Point()[0] - 2})
	}
	assert.ErrorIs(t, err, model.ErrAstray)
}

// One matrix has rare data and NaN, one a gradient now and then, and one none.
func TestEachMatrixOfAStackGoesItsOwnWay(t *testing.T) {
	all := streams.Named()
	gradients := []func([]float64, *rand.Rand, int) []float64{all[0].Gradient, all[2].Gradient, all[9].Gradient}
	gradients = append(gradients, func(x []float64, r *rand.Rand, step int) []float64 {
		return floats.ScaleTo(x[:9:9], float64(step%7/6), all[0].Gradient(x, r, step))
	}, func([]float64, *rand.Rand, int) []float64 { return make([]float64, 9) })

	run := func(gradients ...func([]float64, *rand.Rand, int) []float64) []float64 {
		s := stepperOf(t, nil, geometry.AffineInvariant{Dim: 3, Matrices: len(gradients)})
		for step := range 40 {
			var whole []float64
			for k, gradient := range gradients {
				x := batch.Of(s.Point(), len(gradients), 3, 3).Clone().At(k)
				whole = append(whole, gradient(x, rand.New(rand.NewPCG(uint64(step), 0)), step)...)
			}
			_, err := s.Step(whole)
			require.NoError(t, err)
		}
		return s.Result()
	}

	together := run(gradients...)
	for k, gradient := range gradients {
		assert.InDeltaSlice(t, run(gradient), together[9*k:][:9], 1e-7, "matrix %d", k)
	}
}
