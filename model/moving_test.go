package model_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A stream has the loss mean x'Px − logdet P, over draws from N(0, C) with C = expm(a·A + b·B).
type stream struct {
	*rand.Rand
	d, draws   int
	a, b, root batch.Matrices
}

func newStream(d int, seed uint64) *stream {
	s := &stream{Rand: rand.New(rand.NewPCG(seed, 22)), d: d, draws: 32, root: batch.New(1, d, d)}
	s.a, s.b = s.normal(d, math.Sqrt(2/float64(d))), s.normal(d, math.Sqrt(2/float64(d)))
	batch.Symmetrize(s.a, s.a)
	batch.Symmetrize(s.b, s.b)
	s.mix(1, 0)
	return s
}

func (s *stream) normal(rows int, size float64) batch.Matrices {
	z := batch.New(1, rows, s.d)
	for i := range z.Data {
		z.Data[i] = size * s.NormFloat64()
	}
	return z
}

func (s *stream) mix(a, b float64) {
	log := s.a.Clone()
	floats.AddScaled(floats.ScaleTo(log.Data, a/2, log.Data), b/2, s.b.Data)
	batch.Expm(s.root, log)
}

func (s *stream) gradient(p []float64) []float64 {
	z, x, g := s.normal(s.draws, 1/math.Sqrt(float64(s.draws))), batch.New(1, s.draws, s.d), batch.New(1, s.d, s.d)
	batch.Mul(x, z, s.root)
	batch.MulSym(g, x.T(), x)
	var inverse mat.Dense
	_ = inverse.Inverse(mat.NewDense(s.d, s.d, p)) // it only warns of the condition number
	return floats.SubTo(g.Data, g.Data, inverse.RawMatrix().Data)
}

func (s *stream) gap(p []float64) float64 {
	w := batch.New(1, s.d, s.d)
	batch.Congruence(w, batch.Of(p, 1, s.d, s.d), s.root)
	return w.Sym(0).Trace() - math.Log(mat.Det(w.Sym(0))) - float64(s.d)
}

func (s *stream) stepper(t testing.TB, o model.Optimizer) *model.Stepper {
	stepper, err := model.NewStepper(o, geometry.AffineInvariant{Dim: s.d}, nil)
	require.NoError(t, err)
	return stepper
}

func (s *stream) run(t testing.TB, stepper *model.Stepper, steps int) {
	for range steps {
		_, err := stepper.Step(s.gradient(stepper.Point()))
		require.NoError(t, err)
	}
}

func medianOver(seeds int, f func(seed uint64) float64) float64 {
	var all []float64
	for seed := range uint64(seeds) {
		all = append(all, f(seed))
	}
	slices.Sort(all)
	return all[seeds/2]
}

func TestGeneralFollowsAJump(t *testing.T) {
	for seed := range uint64(3) {
		s := newStream(10, seed)
		stepper := s.stepper(t, nil)
		s.run(t, stepper, 5000)
		s.mix(0, 1)
		s.run(t, stepper, 30)
		t.Logf("the result's gap is %.3g, and the point's %.3g", s.gap(stepper.Result()), s.gap(stepper.Point()))
		assert.Less(t, s.gap(stepper.Result()), 0.3)
	}
}

func TestGeneralFollowsADrift(t *testing.T) {
	meanGap := func(o model.Optimizer) float64 {
		return medianOver(3, func(seed uint64) (mean float64) {
			s := newStream(10, seed)
			stepper := s.stepper(t, o)
			for step := range 5000 {
				s.mix(math.Cos(float64(step)/1000), math.Sin(float64(step)/1000))
				if s.run(t, stepper, 1); step >= 1000 {
					mean += s.gap(stepper.Point()) / 4000
				}
			}
			return mean
		})
	}
	own, best := meanGap(nil), math.Inf(1)
	for _, rate := range []float64{0.02, 0.028, 0.04} {
		best = min(best, meanGap(model.RSGD{Rate: rate}))
	}
	t.Logf("the mean gap is %.3g, and at the best constant rate %.3g", own, best)
	assert.Less(t, own, 1.1*best)
}

// The least that n draws allow is d(d + 1)/(2n).
func TestGeneralKeepsItsMemoryWhileTheOptimumStays(t *testing.T) {
	for _, d := range []int{1, 2, 10} {
		mean := 0.0
		for seed := range uint64(4) {
			s := newStream(d, seed)
			stepper := s.stepper(t, nil)
			s.run(t, stepper, 5000)
			mean += s.gap(stepper.Result()) / 4
		}
		assert.Less(t, mean, 4*float64(d*(d+1))/(2*32*5000), d)
	}
}
