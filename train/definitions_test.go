package train_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
)

// textbook is the geometry as the solvers' papers write it, with no moving frame.
type textbook struct{ t *testing.T }

func (b textbook) must(m *mat.SymDense, err error) *mat.SymDense {
	require.NoError(b.t, err)
	return m
}

func (b textbook) gradient(loss tasks.Loss, x *mat.SymDense) *mat.SymDense {
	d := x.SymmetricDim()
	at, euclidean, g := stackOf(b.t, x), batch.New(1, d, d), batch.New(1, d, d)
	loss(tasks.Point{Matrices: at}, tasks.Point{Matrices: euclidean})
	batch.Congruence(g, euclidean, at)
	return g.Sym(0)
}

func (textbook) sum(a float64, u *mat.SymDense, c float64, v *mat.SymDense) *mat.SymDense {
	var au, cv mat.SymDense
	au.ScaleSym(a, u)
	cv.ScaleSym(c, v)
	au.AddSym(&au, &cv)
	return &au
}

func TestStochasticSolversFollowTheirDefinitions(t *testing.T) {
	const rate, decay, momentum, epoch, steps, seed = 0.2, 0.1, 0.6, 5, 12, 3
	b, p, none := textbook{t}, meanOf(t, scattered(20, 3, 0.5, 0.8, 1), 2), math.Inf(1)
	var (
		before, x, snapshot *mat.SymDense
		v, full             *mat.SymDense // what the solver remembers
		square              float64
	)
	carried := func(from, v *mat.SymDense) *mat.SymDense { return b.must(spd.Transport(from, x, v)) }
	for _, c := range []struct {
		solver      model.Optimizer
		evaluations int
		descent     func(k int, a float64, loss tasks.Loss) (float64, *mat.SymDense) // a length and a direction
	}{
		{model.RSGD{Rate: rate, Decay: decay, Bound: none}, 24,
			func(_ int, a float64, loss tasks.Loss) (float64, *mat.SymDense) {
				return a, b.gradient(loss, x)
			}},
		{model.RSGDM{Rate: rate, Decay: decay, Bound: none, Momentum: momentum}, 24,
			func(_ int, a float64, loss tasks.Loss) (float64, *mat.SymDense) {
				v = b.sum(a, b.gradient(loss, x), momentum, carried(before, v))
				return 1, v
			}},
		{model.RAdam{Rate: rate, Decay: decay, Bound: none, Momentum: momentum}, 24,
			func(k int, a float64, loss tasks.Loss) (float64, *mat.SymDense) {
				g := b.gradient(loss, x)
				norm, err := spd.Inner(x, g, g)
				require.NoError(t, err)
				v, square = b.sum(1-momentum, g, momentum, carried(before, v)), 0.999*square+0.001*norm
				return a / (1 - math.Pow(momentum,
					float64(k+1))) / math.Sqrt(square/(1-math.Pow(0.999, float64(k+1)))), v
			}},
		{model.RSVRG{Rate: rate, Decay: decay, Bound: none, Epoch: epoch}, 3*20 + 9*4,
			func(k int, a float64, loss tasks.Loss) (float64, *mat.SymDense) {
				if k%epoch == 0 {
					snapshot, full = x, b.gradient(p.Full, x)
				}
				return a, b.sum(1, b.gradient(loss, x), -1,
					carried(snapshot, b.sum(1, b.gradient(loss, snapshot), -1, full)))
			}},
		{model.RSRG{Rate: rate, Decay: decay, Bound: none, Epoch: epoch}, 3*20 + 9*4,
			func(k int, a float64, loss tasks.Loss) (float64, *mat.SymDense) {
				v = b.sum(1, b.gradient(loss, x), 1, carried(before, b.sum(1, v, -1, b.gradient(loss, before))))
				if k%epoch == 0 {
					v = b.gradient(p.Full, x)
				}
				return a, v
			}},
	} {
		x, v, square = batch.Identity(1, 3).Sym(0), mat.NewSymDense(3, nil), 0
		before = x
		for k := range steps {
			length, direction := c.descent(k, rate/(1+decay*float64(k)), p.Draw(tasks.Key(seed, uint64(k))))
			before, x = x, b.must(spd.Exp(x, b.sum(-length, direction, 0, direction)))
		}
		r := minimized(t, p, train.Options{Optimizer: c.solver, Steps: steps, Seed: seed})
		assert.InDeltaSlice(t, stackOf(t, x).Data, r.Point.Matrices.Data, 1e-10, c.solver.Name())
		assert.Equal(t, c.evaluations, r.Evaluations, c.solver.Name())
	}
}

func TestRSRGPlusEndsAnEpochOnceTheGradientHasFallen(t *testing.T) {
	p := meanOf(t, scattered(200, 3, 2, 0.1, 1), 2)
	plain := minimized(t, p, train.Options{Optimizer: model.RSRG{Rate: 0.3}, Steps: 30})
	plus := minimized(t, p, train.Options{Optimizer: model.RSRG{Rate: 0.3, Restart: 0.05}, Steps: 30})
	assert.Equal(t, 200+29*4, plain.Evaluations)
	assert.Greater(t, plus.Evaluations, 3*200)
	assert.Less(t, plus.GradientNorm, 1e-3*plain.GradientNorm)
}
