package train_test

import (
	"context"
	"errors"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
)

var lineSearchers = []model.Optimizer{model.RGD{}, model.RCG{}, model.RLBFGS{}}

// everySolver runs a subtest for each solver that has a name, and for RSRG+.
func everySolver(t *testing.T, test func(t *testing.T, solver model.Optimizer)) {
	t.Run("rsrg+", func(t *testing.T) { test(t, model.RSRG{Restart: 0.05}) })
	for _, name := range model.Names() {
		solver, err := model.New(name)
		require.NoError(t, err)
		t.Run(name, func(t *testing.T) { test(t, solver) })
	}
}

func minimized(t *testing.T, p tasks.Problem, o train.Options) train.Result {
	t.Helper()
	r, err := train.Minimize(t.Context(), p, o)
	require.NoError(t, err)
	require.NoError(t, spd.Validate(r.Point.Matrices))
	return r
}

func TestEverySolverFindsKnownAnswers(t *testing.T) {
	one := func(entries ...float64) tasks.Point { return tasks.Point{Matrices: stackOf(t, symmetric(entries...))} }
	product, moments := gaussians()
	for _, c := range []struct {
		name    string
		problem tasks.Problem
		want    tasks.Point
	}{
		// Both have determinant 3, so their mean is their sum scaled to that determinant.
		{"mean of two", meanOf(t, stackOf(t, symmetric(2, 1, 1, 2), symmetric(3, 0, 0, 1)), 1),
			one(2.31455025, 0.46291005, 0.46291005, 1.38873015)},
		{"square root", rootCost(symmetric(5, 4, 4, 5)), one(2, 1, 1, 2)},
		{"GMML", gmmlCost(symmetric(1, 0, 0, 2), symmetric(6, 6, 6, 9)), one(2, 1, 1, 2)},
		{"1×1", meanOf(t, stackOf(t, symmetric(4), symmetric(9)), 1), one(6)},
		{"two matrices and a vector", product, moments},
	} {
		t.Run(c.name, func(t *testing.T) {
			everySolver(t, func(t *testing.T, solver model.Optimizer) {
				if adam, ok := solver.(model.RAdam); ok {
					adam.Decay = 0.01 // its steps do not shrink with the gradient
					solver = adam
				}
				r := minimized(t, inOneBatch(c.problem), train.Options{Optimizer: solver, Steps: 5000})
				assert.Equal(t, model.Converged, r.Stop)
				assert.InDeltaSlice(t, c.want.Matrices.Data, r.Point.Matrices.Data, 1e-7)
				assert.InDeltaSlice(t, c.want.Vector, r.Point.Vector, 1e-7)
			})
		})
	}
}

func TestAMeanStartedOnItsDataHasConverged(t *testing.T) {
	a := symmetric(2, 1, 1, 2)
	everySolver(t, func(t *testing.T, solver model.Optimizer) {
		r := minimized(t, meanOf(t, stackOf(t, a, a, a), 2), train.Options{
			Optimizer: solver, Start: tasks.Point{Matrices: stackOf(t, a)},
		})
		assert.Equal(t, model.Converged, r.Stop)
		assert.Zero(t, r.Steps)
		assert.Equal(t, []float64{2, 1, 1, 2}, r.Point.Matrices.Data)
		assert.Less(t, r.Loss, 1e-28)
		assert.Less(t, r.GradientNorm, 1e-14)
	})
}

func TestAStepThatWouldOverflow(t *testing.T) {
	p := gmmlCost(symmetric(1, 0, 0, 1), symmetric(1000, 0, 0, 1))
	for _, solver := range lineSearchers {
		r := minimized(t, p, train.Options{Optimizer: solver})
		assert.Equal(t, model.Converged, r.Stop, solver.Name())
		assert.InDeltaSlice(t, []float64{31.6227766, 0, 0, 1}, r.Point.Matrices.Data, 1e-7, solver.Name())
	}

	r := minimized(t, p, train.Options{Optimizer: model.RSGD{Rate: 1, Bound: math.Inf(1)}})
	assert.Equal(t, model.Diverged, r.Stop)
	assert.Equal(t, []float64{1, 0, 0, 1}, r.Point.Matrices.Data)
	assert.Equal(t, 1003.0, r.Loss)

	r = minimized(t, p, train.Options{Optimizer: model.RSGD{Rate: 1}})
	assert.Equal(t, model.StepLimit, r.Stop)
	assert.Greater(t, r.GradientNorm, 1.0)
}

// rotatedThrice is diag(e⁴, e⁻⁴) turned by 0, 60 and 120 degrees. Their mean is I.
func rotatedThrice() batch.Matrices {
	x := batch.New(3, 2, 2)
	for k := range 3 {
		sin, cos := math.Sincos(float64(k) * math.Pi / 3)
		batch.Spectral(x.Slice(k, k+1), batch.Of([]float64{cos, sin, -sin, cos}, 1, 2, 2),
			[]float64{math.Exp(4), math.Exp(-4)})
	}
	return x
}

func TestConvergenceOnSpreadDataIsReportedTruthfully(t *testing.T) {
	p := meanOf(t, rotatedThrice(), 3)
	p.Draw = nil
	o := train.Options{Steps: 500, Start: tasks.Point{Matrices: stackOf(t, symmetric(2, 0, 0, 0.5))}}

	// The gradient is twice the mean logarithm, so the Karcher iteration's unit step has rate 1/2.
	o.Optimizer = model.RSGD{Rate: 0.5, Bound: math.Inf(1)}
	r := minimized(t, p, o)
	assert.Equal(t, model.StepLimit, r.Stop)
	assert.InDelta(t, 4.1, r.GradientNorm/2, 0.2, "it wanders chaotically in this band")

	for _, o.Optimizer = range append([]model.Optimizer{model.RSGD{Rate: 0.125}}, lineSearchers...) {
		r = minimized(t, p, o)
		assert.Equal(t, model.Converged, r.Stop, o.Optimizer.Name())
		assert.InDeltaSlice(t, []float64{1, 0, 0, 1}, r.Point.Matrices.Data, 1e-8, o.Optimizer.Name())
	}
}

func TestLineSearchesFindTheMeanOfWidelySpreadMatrices(t *testing.T) {
	for _, x := range []batch.Matrices{scattered(30, 5, 0, 2.5, 1), scattered(8, 12, 10, 1.5, 2),
		scattered(50, 3, -60, 3, 3), scattered(2, 8, 0, 2.5, 4)} {
		want, err := spd.Mean(t.Context(), x, spd.MeanOptions{})
		require.NoError(t, err)
		for _, solver := range lineSearchers {
			r := minimized(t, meanOf(t, x, 1), train.Options{Optimizer: solver})
			assert.Equal(t, model.Converged, r.Stop, "%s at d = %d", solver.Name(), x.Rows)
			assert.Less(t, r.GradientNorm, 1e-6, "%s at d = %d", solver.Name(), x.Rows)
			distance, err := spd.Distance(spd.AffineInvariant, want.Matrix, r.Point.Matrices.Sym(0))
			require.NoError(t, err)
			assert.Less(t, distance, 1e-6, "%s at d = %d", solver.Name(), x.Rows)
		}
	}
}

func TestTheScaleOfTheLossDoesNotMatter(t *testing.T) {
	for _, scale := range []float64{1e-30, 1e30} {
		p := gmmlCost(symmetric(scale, 0, 0, 2*scale), symmetric(6*scale, 6*scale, 6*scale, 9*scale))
		for _, solver := range append([]model.Optimizer{model.RSGD{}}, lineSearchers...) {
			r := minimized(t, p, train.Options{Optimizer: solver})
			assert.Equal(t, model.Converged, r.Stop, solver.Name())
			assert.InDeltaSlice(t, []float64{2, 1, 1, 2}, r.Point.Matrices.Data, 1e-7, solver.Name())
		}
	}
}

func TestStopReasons(t *testing.T) {
	noisy, rsgd := meanOf(t, scattered(20, 3, 1, 1, 1), 2), model.RSGD{Rate: 0.1}

	t.Run("step limit", func(t *testing.T) {
		r := minimized(t, noisy, train.Options{Optimizer: rsgd, Steps: 7})
		assert.Equal(t, model.StepLimit, r.Stop)
		assert.Equal(t, []int{7, 14}, []int{r.Steps, r.Evaluations})
		assert.Equal(t, noisy.Full(r.Point, tasks.Point{}), r.Loss)
	})
	t.Run("tolerance", func(t *testing.T) {
		r := minimized(t, noisy, train.Options{Optimizer: model.RGD{}, Tolerance: 0.01})
		assert.Equal(t, model.Converged, r.Stop)
		assert.True(t, 1e-8 < r.GradientNorm && r.GradientNorm <= 0.01, r.GradientNorm)
	})
	t.Run("time limit", func(t *testing.T) {
		r := minimized(t, noisy, train.Options{Optimizer: rsgd, Steps: math.MaxInt, TimeLimit: time.Millisecond})
		assert.Equal(t, model.TimeLimit, r.Stop)
	})
	t.Run("cancelled", func(t *testing.T) {
		everySolver(t, func(t *testing.T, solver model.Optimizer) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			r, err := train.Minimize(ctx, noisy, train.Options{Optimizer: solver, OnStep: func(it *model.Iterate) {
				if it.Steps() == 2 {
					cancel()
				}
			}})
			require.NoError(t, err)
			assert.Equal(t, model.Cancelled, r.Stop)
			assert.Equal(t, 2, r.Steps)
		})
	})
	t.Run("diverged", func(t *testing.T) {
		// Each step multiplies M by more than e^0.4, and the loss is undefined past 10.
		cliff := tasks.Func(1, func(m, grad *mat.SymDense) float64 {
			if grad != nil {
				grad.SetSym(0, 0, -1/m.At(0, 0))
			}
			return -math.Log(m.At(0, 0)) + 0*math.Sqrt(10-m.At(0, 0))
		})
		for _, solver := range []model.Optimizer{model.RSGD{Rate: 0.5}, model.RSGDM{Rate: 0.5},
			model.RAdam{Rate: 0.5}, model.RSVRG{Rate: 0.5}, model.RSRG{Rate: 0.5}} {
			r := minimized(t, inOneBatch(cliff), train.Options{Optimizer: solver})
			assert.Equal(t, model.Diverged, r.Stop, solver.Name())
			assert.InDelta(t, 6, r.Point.Matrices.Data[0], 4, solver.Name())
			assert.InDelta(t, -math.Log(r.Point.Matrices.Data[0]), r.Loss, 1e-15, solver.Name())
		}
	})
	t.Run("stalled", func(t *testing.T) {
		right := rootCost(symmetric(5, 4, 4, 5))
		wrong := right
		wrong.Full = func(x, grad tasks.Point) float64 {
			defer floats.Scale(-1, grad.Matrices.Data)
			return right.Full(x, grad)
		}
		for _, solver := range lineSearchers {
			r := minimized(t, wrong, train.Options{Optimizer: solver})
			assert.Equal(t, model.Stalled, r.Stop, solver.Name())
			assert.InDelta(t, r.StartLoss, r.Loss, 1e-4, solver.Name())
		}
	})
}

func TestALeastLossOnTheEdgeLeavesTheMatrixPositiveDefinite(t *testing.T) {
	// log v'Mv falls without end along v = (1, 1).
	p := tasks.Func(2, func(m, grad *mat.SymDense) float64 {
		if grad != nil {
			grad.SymOuterK(1/mat.Sum(m), mat.NewDense(2, 1, []float64{1, 1}))
		}
		return math.Log(mat.Sum(m))
	})
	var guarded bool
	watch := func(it *model.Iterate) { guarded = it.Guarded() }
	r := minimized(t, p, train.Options{Optimizer: model.RSGD{Rate: 1}, Steps: 200, OnStep: watch})
	assert.True(t, guarded)
	assert.Less(t, r.Loss, -25.0)
}

func TestProbeFindsTheBestStepSize(t *testing.T) {
	// The loss is log²(M/6) plus a constant, which one step of rate 1/2 minimises.
	p := meanOf(t, stackOf(t, symmetric(4), symmetric(9)), 1)
	p.Draw = nil
	rate, err := train.Probe(t.Context(), p, train.Options{Optimizer: model.RSGD{Bound: math.Inf(1)}, Steps: 3})
	require.NoError(t, err)
	assert.Equal(t, 0.5, rate)

	_, err = train.Probe(t.Context(), p, train.Options{Optimizer: model.RCG{}})
	assert.ErrorIs(t, err, fault.ErrInput)
}

type failing struct{ error }

func (failing) Name() string { return "failing" }

func (f failing) Start(*model.Iterate) (model.Step, error) {
	return func() error { return f.error }, nil
}

func TestMinimizeRefusesBadInput(t *testing.T) {
	good := rootCost(symmetric(5, 4, 4, 5))
	at := func(entries ...float64) train.Options {
		return train.Options{Start: tasks.Point{Matrices: stackOf(t, symmetric(entries...))}}
	}
	for want, o := range map[string]train.Options{
		"must not be negative": {Steps: -1},
		"the rate is -1":       {Optimizer: model.RSGD{Rate: -1}},
		"the momentum is 1":    {Optimizer: model.RSGDM{Momentum: 1}},
		"the memory is -2":     {Optimizer: model.RLBFGS{Memory: -2}},
		"1×1":                  at(1),
		"the start":            at(1, 2, 2, 1),
	} {
		_, err := train.Minimize(t.Context(), good, o)
		assert.ErrorIs(t, err, fault.ErrInput, want)
		assert.ErrorContains(t, err, want)
	}
	for want, p := range map[string]tasks.Problem{
		"no loss":         {Dim: 2},
		"the loss is NaN": tasks.Func(2, func(_, _ *mat.SymDense) float64 { return math.NaN() }),
	} {
		_, err := train.Minimize(t.Context(), p, train.Options{})
		assert.ErrorIs(t, err, fault.ErrInput, want)
		assert.ErrorContains(t, err, want)
	}

	broken := errors.New("broken")
	_, err := train.Minimize(t.Context(), good, train.Options{Optimizer: failing{broken}})
	assert.ErrorIs(t, err, broken)
}

func TestAMomentumOfZeroByNameIsNone(t *testing.T) {
	f, err := tasks.Nearness(tasks.NearnessOptions{Dim: 3, Members: 1, Batch: 8})
	require.NoError(t, err)
	end := func(o model.Optimizer, given model.Settings) float64 {
		o, notes, err := model.Configure(o, given)
		require.NoError(t, err)
		require.Empty(t, notes)
		r, err := train.Minimize(t.Context(), f.Problem(), train.Options{Optimizer: o, Steps: 10, NoRemaining: true})
		require.NoError(t, err)
		return r.Loss
	}
	assert.Equal(t, end(model.RSGD{Rate: 0.1}, nil), end(model.RSGDM{}, model.Settings{"rate": 0.1, "momentum": 0}))
	assert.Equal(t, end(model.RSGDM{Rate: 0.1}, nil), end(model.RSGDM{}, model.Settings{"rate": 0.1, "momentum": 0.9}))
	assert.NotEqual(t, end(model.RAdam{Rate: 0.1}, nil), end(model.RAdam{Rate: 0.1}, model.Settings{"momentum": 0}))
}
