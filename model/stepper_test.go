package model_test

import (
	"cmp"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
	"github.com/spdopt/spdopt/train"
)

// The loss is the squared distance from [2 1; 1 2], and its gradients are noisy.
func ExampleStepper() {
	stepper, err := model.NewStepper(nil, geometry.AffineInvariant{Dim: 2}, nil)
	if err != nil {
		log.Fatal(err)
	}
	random := rand.New(rand.NewPCG(1, 1))
	for x := stepper.Point(); stepper.Steps() < 2000; {
		noise := 0.3 * random.NormFloat64()
		if x, err = stepper.Step([]float64{x[0] - 2 + noise, x[1] - 1, x[2] - 1, x[3] - 2 - noise}); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Printf("%.1f\n", stepper.Result())
	// Output: [2.0 1.0 1.0 2.0]
}

// Fit a positive definite matrix to [2 1; 1 2], in a graph of Gorgonia's own ops.
func ExampleSolver() {
	g := G.NewGraph()
	matrix := func(name string, entries ...float32) *G.Node {
		return G.NewMatrix(
			g,
			G.Float32,
			G.WithName(name),
			G.WithValue(tensor.New(tensor.WithShape(2, 2), tensor.WithBacking(entries))),
		)
	}
	m := matrix("m", 1, 0, 0, 1)
	if _, err := G.Grad(
		G.Must(G.Sum(G.Must(G.Square(G.Must(G.Sub(matrix("target", 2, 1, 1, 2), m)))))),
		m,
	); err != nil {
		log.Fatal(err)
	}
	machine, solver := G.NewTapeMachine(g, G.BindDualValues(m)), &model.Solver{}
	defer machine.Close()
	for range 100 {
		machine.Reset()
		if err := cmp.Or(machine.RunAll(), solver.Step([]G.ValueGrad{m})); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Printf("%.3f\n", m.Value().Data())
	// Output: [2.000 1.000 1.000 2.000]
}

var framed = geometry.Product(
	geometry.AffineInvariant{Dim: 3, Matrices: 2},
	geometry.Gaussian{Dim: 2},
	geometry.Euclidean{Rows: 4, Scale: 2},
)

// pull is a noisy loss in g, which draws each entry to twice its first value, or to 1.
func pull(g geometry.Geometry) tasks.Problem {
	target := geometry.NewPoint(g).Value
	floats.Scale(2, target)
	return tasks.Problem{Geometry: g, Draw: func(key uint64) tasks.Loss {
		return func(x, grad tasks.Point) float64 {
			random, miss := rand.New(rand.NewPCG(key, 0)), x.Flat()
			for i := range miss {
				miss[i] -= target[i] + 0.1*random.NormFloat64()
			}
			grad.SetFlat(miss)
			return floats.Dot(miss, miss) / 2
		}
	}}
}

func advance(t testing.TB, s *model.Stepper, p tasks.Problem, steps int) {
	for range steps {
		gradient := make([]float64, len(s.Point()))
		p.Draw(tasks.Key(0, uint64(s.Steps())))(p.View(s.Point()), p.View(gradient))
		_, err := s.Step(gradient)
		require.NoError(t, err)
	}
}

func stepperOf(t testing.TB, o model.Optimizer, g geometry.Geometry) *model.Stepper {
	s, err := model.NewStepper(o, g, nil)
	require.NoError(t, err)
	return s
}

func TestAStepperTakesMinimizesStepsAndResumesToTheBit(t *testing.T) {
	general, err := model.Pretrained()
	require.NoError(t, err)
	paper, err := model.Load("../testdata/optimizer-paper.safetensors")
	require.NoError(t, err)
	others := geometry.Product(
		geometry.Stiefel{Rows: 4, Cols: 2},
		geometry.BuresWasserstein{Reference: batch.Identity(1, 3), Rank: 2},
		framed,
	)
	for _, c := range []struct {
		solver model.Optimizer
		space  geometry.Geometry
	}{
		{general, framed}, {paper, geometry.AffineInvariant{Dim: paper.Architecture().Dim}},
		{model.Averaged(general), framed},
		{model.RSGD{Rate: 0.1, Decay: 0.1}, others}, {model.RSGDM{Rate: 0.01}, others},
		{model.RSubgradient{Rate: 0.1}, others},
		{model.Averaged(model.RAdam{Rate: 0.1}), others}, {model.Auto{}, others}, {model.Auto{}, framed},
	} {
		p, whole := pull(c.space), stepperOf(t, c.solver, c.space)
		advance(t, whole, p, 70)
		var want []float64
		_, err := train.Minimize(
			t.Context(),
			p,
			train.Options{Optimizer: c.solver, Steps: 70, NoRemaining: true, OnStep: func(it *model.Iterate) {
				want = it.Answer().Flat()
			}},
		)
		require.NoError(t, err)
		assert.Equal(t, want, whole.Result(), c.solver.Name())

		for _, pause := range []int{0, 1, 45, 70} {
			first, second := stepperOf(t, c.solver, c.space), stepperOf(t, c.solver, c.space)
			path := t.TempDir() + "/state"
			advance(t, first, p, pause)
			require.NoError(t, first.Save(path))
			require.NoError(t, second.Load(path))
			advance(t, second, p, 70-pause)
			assert.Equal(t, whole.Point(), second.Point(), "%s from %d", c.solver.Name(), pause)
			assert.Equal(t, want, second.Result(), "%s from %d", c.solver.Name(), pause)
		}
	}
}

// The fixtures have taken 50 steps. General's has taken them with other weights, so it is only as near as the noise
// allows.
func TestAStateOfFormatOneGoesOn(t *testing.T) {
	within := map[string]float64{"general": 0.02, "radam": 1e-8}
	for name, o := range map[string]model.Optimizer{"general": nil, "radam": model.Averaged(model.RAdam{Rate: 0.1})} {
		whole, resumed := stepperOf(t, o, framed), stepperOf(t, o, framed)
		path := "../testdata/stepper-" + name + ".safetensors"
		require.NoError(t, resumed.Load(path))
		advance(t, whole, pull(framed), 60)
		advance(t, resumed, pull(framed), 10)
		assert.Equal(t, 60, resumed.Steps())
		assert.InDeltaSlice(t, whole.Result(), resumed.Result(), within[name])
		assert.ErrorContains(t, stepperOf(t, o, geometry.AffineInvariant{Dim: 3}).Load(path), "give the same solver")
	}
}

// The fixture has taken 150 steps, and is in the middle of a round.
func TestAStateOfFormatTwoGoesOn(t *testing.T) {
	whole, resumed := stepperOf(t, nil, framed), stepperOf(t, nil, framed)
	require.NoError(t, resumed.Load("../testdata/stepper-general-v2.safetensors"))

	advance(t, whole, pull(framed), 200)
	advance(t, resumed, pull(framed), 50)
	assert.Equal(t, 200, resumed.Steps())
	assert.InDeltaSlice(t, whole.Result(), resumed.Result(), 1e-6)
}

func TestWhatAStepperRefuses(t *testing.T) {
	g := geometry.AffineInvariant{Dim: 2}
	for want, o := range map[string]model.Optimizer{
		"needs its rate": model.RSGD{}, "one gradient a step": model.RSVRG{Rate: 1}, "the full loss": model.RLBFGS{},
	} {
		_, err := model.NewStepper(o, g, nil)
		assert.ErrorContains(t, err, want)
	}
	s := stepperOf(t, nil, g)
	_, err := s.Step([]float64{1})
	assert.ErrorIs(t, err, fault.ErrInput)
	assert.ErrorContains(t, s.Set([]float64{1, 2, 2, 1}), "positive definite")
	assert.Equal(t, []float64{1, 0, 0, 1}, s.Point())
}

func TestAGradientThatIsNotFinite(t *testing.T) {
	g, bad := geometry.AffineInvariant{Dim: 1}, []float64{math.NaN()}
	learned, classical := stepperOf(t, nil, g), stepperOf(t, model.RSGD{Rate: 0.1}, g)
	for _, s := range []*model.Stepper{learned, classical} {
		_, err := s.Step([]float64{-1})
		require.NoError(t, err)
	}

	x, err := classical.Step(bad)
	require.ErrorIs(t, err, model.Diverged)
	assert.Equal(t, []float64{1}, x)

	far := learned.Point()[0]
	for _, want := range []float64{far, 1} { // the first is passed over, and the second takes the step back
		x, err = learned.Step(bad)
		require.NoError(t, err)
		assert.Equal(t, []float64{want}, x)
	}
	x, err = learned.Step([]float64{-1})
	require.NoError(t, err)
	assert.True(t, 1 < x[0] && x[0] < far, "%g after %g", x[0], far)

	failures := 0
	for ; err == nil && failures < 200; failures++ {
		_, err = learned.Step(bad)
	}
	require.ErrorIs(t, err, model.Diverged)
	assert.InDelta(t, 60, failures, 5)
}

// A classical solver can take back the step before a state was saved.
func TestALoadedStateKnowsThePointBefore(t *testing.T) {
	g, o := geometry.AffineInvariant{Dim: 1}, model.RSGD{Rate: 0.1}
	first, second := stepperOf(t, o, g), stepperOf(t, o, g)
	_, err := first.Step([]float64{-1})
	require.NoError(t, err)
	state, err := first.MarshalBinary()
	require.NoError(t, err)
	require.NoError(t, second.UnmarshalBinary(state))

	x, err := second.Step([]float64{math.NaN()})
	require.ErrorIs(t, err, model.Diverged)
	assert.Equal(t, []float64{1}, x)
}

func TestASolverHeedsStrides(t *testing.T) {
	g := G.NewGraph()
	turned := tensor.New(tensor.WithShape(2, 3), tensor.WithBacking([]float64{1, 2, 3, 4, 5, 6}))
	require.NoError(t, turned.T())
	x := G.NewMatrix(g, G.Float64, G.WithName("x"), G.WithValue(turned))
	want := tensor.New(tensor.WithShape(3, 2), tensor.WithBacking([]float64{-1, 0, 1, 2, 3, 7}))
	loss := G.Must(
		G.Sum(G.Must(G.Square(G.Must(G.Sub(G.NewMatrix(g, G.Float64, G.WithName("want"), G.WithValue(want)), x))))),
	)
	_, err := G.Grad(loss, x)
	require.NoError(t, err)

	machine, solver := G.NewTapeMachine(g, G.BindDualValues(x)), &model.Solver{Geometry: "euclidean"}
	defer machine.Close()
	for range 100 {
		machine.Reset()
		require.NoError(t, cmp.Or(machine.RunAll(), solver.Step([]G.ValueGrad{x})))
	}
	corner, err := x.Value().(*tensor.Dense).At(1, 0)
	require.NoError(t, err)
	assert.InDelta(t, 1, corner, 1e-6)

	empty := G.NewMatrix(g, G.Float64, G.WithName("empty"), G.WithShape(2, 2))
	assert.ErrorContains(t, new(model.Solver).Step([]G.ValueGrad{empty}), "must have a value")
}

func TestAProjectionKeepsTheMemoryAndANewStartDropsIt(t *testing.T) {
	s := newStream(6, 1)
	stepper := s.stepper(t, nil)
	for step := range 3000 {
		s.run(t, stepper, 1)
		x := slices.Clone(stepper.Point())
		floats.Scale(1+1e-9, x)
		if require.NoError(t, stepper.Set(x)); step%500 == 499 {
			stepper.Settle()
		}
	}
	assert.Equal(t, 3000, stepper.Steps())
	assert.Less(t, s.gap(stepper.Result()), 4*21.0/(32*3000))

	fresh := batch.Identity(1, 6).Data
	require.NoError(t, stepper.Set(fresh))
	assert.Zero(t, stepper.Steps())
	assert.Equal(t, fresh, stepper.Result())
}

// The target has the eigenvalue 11.5, and eleven times −0.5.
func TestOnTheWayToASingularOptimumWithoutNoise(t *testing.T) {
	const d = 12
	for _, single := range []bool{false, true} {
		s, astray := stepperOf(t, nil, geometry.AffineInvariant{Dim: d}), 0
		s.Float32 = single
		for range 2000 {
			x := slices.Clone(s.Point())
			require.NoError(t, s.Set(x))
			require.NoError(t, spd.Validate(batch.Of(x, 1, d, d)))
			require.True(t, !single || x[1] == float64(float32(x[1])))
			if math.Abs(x[1]-11.5/d) > 0.1 {
				astray++
			}
			floats.AddConst(-1, x)
			for i := range d {
				x[i*(d+1)] += 0.5
			}
			_, err := s.Step(x)
			require.NoError(t, err)
		}
		assert.Equal(t, 2000, s.Steps())
		assert.Less(t, astray, 20, "the first few steps alone")
	}
}
