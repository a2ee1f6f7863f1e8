package train_test

import (
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
	"github.com/spdopt/spdopt/train"
)

func TestARunThatEndsShortSaysWhatRemains(t *testing.T) {
	for _, p := range []tasks.Problem{quadratic(symmetric(1e4, 0, 0, 0, 1, 0.1, 0, 0.1, 0.05)), nearness(t, 8, 1e4)} {
		for _, solver := range []model.Optimizer{model.RSGD{}, model.RGD{}} {
			r := minimized(t, p, train.Options{Optimizer: solver, Steps: 100})
			assert.NotEqual(t, model.Converged, r.Stop)
			assert.False(t, r.Singular)
			assert.LessOrEqual(t, r.Remaining, r.Loss, "the least loss is 0")
			assert.Greater(t, r.Remaining, r.Loss/10, "%s on %s", solver.Name(), p.Name)
		}
	}
}

func TestAToleranceStopsARunOnMiniBatches(t *testing.T) {
	p := meanOf(t, scattered(40, 3, 1, 0.5, 1), 4)
	general, err := model.Pretrained()
	require.NoError(t, err)
	for _, solver := range []model.Optimizer{
		general, model.RSGD{Rate: 0.25, Decay: 0.5}, model.Averaged(model.RSGD{Rate: 0.25}),
	} {
		r := minimized(t, p, train.Options{Optimizer: solver, Steps: 100_000, Tolerance: 0.1})
		assert.Equal(t, model.Converged, r.Stop, solver.Name())
		assert.LessOrEqual(t, r.GradientNorm, 0.1)
		assert.Less(t, r.Steps, 2000)
	}
}

func TestAGradientThatIsNeverSetIsReported(t *testing.T) {
	both, _ := gaussians()
	noVector := both
	noVector.Full = func(x, grad tasks.Point) float64 {
		grad.Vector = make([]float64, len(grad.Vector))
		if grad.Matrices.Data == nil {
			grad = tasks.Point{}
		}
		return both.Full(x, grad)
	}
	for _, p := range []tasks.Problem{noVector, tasks.Func(2, func(m, _ *mat.SymDense) float64 { return m.Trace() })} {
		_, err := train.Minimize(t.Context(), p, train.Options{})
		assert.ErrorContains(t, err, "its gradient there stays zero")
	}
}

func TestAProblemOfMiniBatchesAlone(t *testing.T) {
	p := meanOf(t, scattered(40, 3, 1, 0.5, 1), 4)
	full, least := p.Full, p.Optimum()
	p.Full, p.Samples = nil, 0
	r := minimized(t, p, train.Options{})
	assert.Equal(t, model.StepLimit, r.Stop)
	assert.InDelta(t, least, full(r.Point, tasks.Point{}), 0.01)

	for _, solver := range []model.Optimizer{model.RLBFGS{}, model.RTR{}, model.RSVRG{}} {
		_, err := train.Minimize(t.Context(), p, train.Options{Optimizer: solver})
		assert.ErrorContains(t, err, "needs the full loss")
	}
	_, err := train.Compare(t.Context(), p, train.CompareOptions{})
	assert.ErrorIs(t, err, fault.ErrInput)
}

func TestLimitsBoundTheDefault(t *testing.T) {
	p := nearness(t, 20, 1e8)
	assert.Equal(t, 3, minimized(t, p, train.Options{Steps: 3}).Steps)
	assert.Equal(t, model.TimeLimit, minimized(t, p, train.Options{TimeLimit: time.Microsecond}).Stop)
}

func TestTheDefaultLeavesASaddle(t *testing.T) {
	// The start, the first axis, is an eigenvector but not the leading one.
	r, err := train.Minimize(t.Context(), leading(geometry.Sphere(3), mat.NewDiagDense(3, []float64{2, 3, 1})),
		train.Options{})
	require.NoError(t, err)
	assert.Equal(t, model.Converged, r.Stop)
	assert.InDelta(t, -3, r.Loss, 1e-12)
}

func TestALossWithKinks(t *testing.T) {
	a := withSpectrum(1, 4, 2, 0.5).RawSymmetric().Data
	p := tasks.Problem{Dim: 3, Full: func(x, grad tasks.Point) float64 {
		for i := range grad.Matrices.Data {
			grad.Matrices.Data[i] = math.Copysign(1, x.Matrices.Data[i]-a[i])
		}
		return floats.Distance(x.Matrices.Data, a, 1)
	}}
	assert.Less(t, minimized(t, p, train.Options{Optimizer: model.RSubgradient{}, Steps: 5000}).Loss, 0.01)
	assert.Less(t, minimized(t, p, train.Options{}).Loss, 1e-6)
}

func TestTrustRegionsUseTheProblemsHessian(t *testing.T) {
	p := quadratic(withSpectrum(1, 1e3, 1, 0.05))
	var losses, products atomic.Int64
	full := p.Full
	p.Full = func(x, grad tasks.Point) float64 {
		losses.Add(1)
		return full(x, grad)
	}
	o := train.Options{Optimizer: model.RTR{}}
	assert.Less(t, minimized(t, p, o).Loss, 1e-12)
	byDifferences := losses.Swap(0)

	p.Hessian = func(_, direction, product tasks.Point) {
		products.Add(1)
		floats.ScaleTo(product.Matrices.Data, 2, direction.Matrices.Data)
	}
	r := minimized(t, p, o)
	assert.Equal(t, model.Converged, r.Stop)
	assert.Less(t, r.Loss, 1e-12)
	assert.Positive(t, products.Load())
	assert.Less(t, losses.Load(), byDifferences/2)
}

func TestTheDefaultRunsGeneralWhereThereIsNoFullLoss(t *testing.T) {
	p := meanOf(t, scattered(40, 2, 1, 0.5, 1), 2)
	p.Full = nil
	general, err := model.New(model.General)
	require.NoError(t, err)
	want := minimized(t, p, train.Options{Optimizer: general, Steps: 20, Start: p.Start()})
	assert.InDeltaSlice(t, want.Point.Flat(), minimized(t, p, train.Options{Steps: 20}).Point.Flat(), 1e-12)
}
