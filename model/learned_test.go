package model_test

import (
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/unroll"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train"
)

var architectures = map[string]model.Architecture{
	"paper":        {Name: model.Paper, Dim: 3, Rate: 0.01, Scale: 0.1},
	"frame":        {Name: model.Frame, Dim: 3, Rate: 0.01, Scale: 0.1},
	"conventional": {Name: model.Frame, Dim: 3, Rate: 0.01, Conventional: true},
	"no skip":      {Name: model.Paper, Dim: 3, Rate: 0.01, NoSkip: true},
	"general":      {Name: model.General},
	"frame only":   {Name: model.General, FrameOnly: true},
	"specialist":   {Name: model.Specialist, Dim: 3},
}

func eachArchitecture(t *testing.T, test func(*testing.T, *model.Learned)) {
	for name, a := range architectures {
		t.Run(name, func(t *testing.T) {
			o, err := model.NewLearned(a, 1)
			require.NoError(t, err)
			test(t, o)
		})
	}
}

func smallNearness(t *testing.T) tasks.Family {
	f, err := tasks.Nearness(tasks.NearnessOptions{Dim: 3, Members: 2, Batch: 16})
	require.NoError(t, err)
	return f
}

// unrollFromI takes six steps on the mini-batches that a run with seed 0 sees.
func unrollFromI(t *testing.T, rule graph.Rule, f tasks.Family) func() (*unroll.Unroll, unroll.Outcome) {
	return unrollFrom(t, rule, f, 6, nil)
}

// unrollFrom takes steps from where another unroll stands, or else from I.
func unrollFrom(
	t *testing.T,
	rule graph.Rule,
	f tasks.Family,
	steps int,
	from *unroll.Unroll,
) func() (*unroll.Unroll, unroll.Outcome) {
	o := unroll.Options{
		Problems: 2,
		Dim:      3,
		Matrices: 1,
		Steps:    steps,
		Loss: func(t int, at unroll.Point) unroll.Evaluation {
			return unroll.Called(at, f.Draw(tasks.Key(0, uint64(t))).Losses)
		},
	}
	u, err := unroll.New(rule, o)
	require.NoError(t, err)
	copy(u.Members, []float64{0, 1})
	if from == nil {
		from, err = unroll.New(rule, o)
		require.NoError(t, err)
		copy(from.Parts[0], batch.Identity(2, 3).Data)
	}
	return func() (*unroll.Unroll, unroll.Outcome) {
		for i, part := range u.Parts {
			copy(part, from.Parts[i])
		}
		outcome, err := u.Run()
		require.NoError(t, err)
		return u, outcome
	}
}

// linear has a gradient that does not depend on the point, so that holding it constant is exact.
func linear(f tasks.Family) tasks.Family {
	f.Draw = func(key uint64) tasks.Sample {
		return tasks.Losses(func(loss []float64, grad, x tasks.Point, members []int) {
			for i, k := range members {
				v := float64(tasks.Key(key, uint64(k))%7) / 7
				copy(grad.Matrices.At(i), []float64{3, v, 0, v, 2, -1, 0, -1, 1 + v})
				loss[i] = floats.Dot(grad.Matrices.At(i), x.Matrices.At(i))
			}
		})
	}
	return f
}

func raised(f tasks.Family, by float64) tasks.Family {
	draw := f.Draw
	f.Draw = func(key uint64) tasks.Sample {
		return tasks.Losses(func(loss []float64, grad, x tasks.Point, members []int) {
			draw(key).Losses(loss, grad, x, members)
			floats.AddConst(by, loss)
		})
	}
	return f
}

// blind takes away the effect of what the general rule observes, which is constant to the meta-gradient. The cell
// then reads only its first input, which is 1, and both whiteners and the running mean are shut out.
func blind(rule graph.Rule) {
	for _, w := range rule.Weights {
		units := w.Shape[len(w.Shape)-1]
		if w.Name == "cell.x" || w.Name == "out.x" {
			for rows := range slices.Chunk(w.Data, w.Shape[len(w.Shape)-2]*units) {
				clear(rows[units:])
			}
		}
		for _, output := range []int{2, 5, 10} { // whiten, average and left, whose places saved weights fix
			if w.Name == "out.x" && output < units {
				w.Data[output] = -40
			}
		}
	}
}

func TestUnrollAgainstFiniteDifferences(t *testing.T) {
	eachArchitecture(t, func(t *testing.T, o *model.Learned) {
		rule, _ := o.Rule()
		f := linear(smallNearness(t))
		a := o.Architecture()
		if a.Name == model.General || a.Name == model.Specialist {
			// Their meta-gradient passes through the inner gradient, so the loss may be curved. Raising it keeps the
			// slope of its logarithm below where that is clipped.
			f = raised(smallNearness(t), 30)
		}
		if a.FrameOnly || a.Name == model.Specialist {
			blind(rule)
		}
		run, random := unrollFromI(t, rule, f), rand.New(rand.NewPCG(1, 2))
		if rule.Move != nil { // its whitener and its clock follow the path, and are constant to the meta-gradient
			warm, _ := unrollFrom(t, rule, f, 2, nil)()
			run = unrollFrom(t, rule, f, 1, warm)
		}
		for i, w := range rule.Weights {
			if strings.HasPrefix(w.Name, "whitener") {
				_, here := run()
				assert.Zero(t, floats.Norm(here.Gradients[i], 1), "%s is not trained", w.Name)
				continue
			}
			const h = 1e-5
			direction, before := make([]float64, len(w.Data)), slices.Clone(w.Data)
			for j := range direction {
				direction[j] = random.NormFloat64() / math.Sqrt(float64(len(direction)))
			}
			_, here := run()
			slope := floats.Dot(here.Gradients[i], direction)
			floats.AddScaledTo(w.Data, before, h, direction)
			_, ahead := run()
			floats.AddScaledTo(w.Data, before, -h, direction)
			_, behind := run()
			copy(w.Data, before)
			assert.NotZero(t, slope, w.Name)
			assert.InDelta(t, (ahead.Objective-behind.Objective)/(2*h), slope, 1e-8+1e-6*math.Abs(slope), w.Name)
		}
	})
}

func TestGoldenFilesAndUnrollOnNarrowerKernels(t *testing.T) {
	for _, path := range []string{"avx2", "go"} {
		command := exec.CommandContext(
			t.Context(),
			os.Args[0],
			"-test.run=^(TestGoldenFiles|TestUnrollAgainstFiniteDifferences)$",
		)
		command.Env = append(os.Environ(), "SPDOPT_KERNEL="+path)
		output, err := command.CombinedOutput()
		assert.NoError(t, err, "%s: %s", path, output)
	}
}

func pointAfter(t *testing.T, o model.Optimizer, p tasks.Problem, steps int) []float64 {
	it, err := model.NewIterate(p, tasks.Point{}, 0)
	require.NoError(t, err)
	step, err := o.Start(it)
	require.NoError(t, err)
	for range steps {
		require.NoError(t, it.Advance(step))
	}
	return it.Point().Matrices.Data
}

func TestRunningAnOptimizerTakesTheStepsThatItWasTrainedOn(t *testing.T) {
	eachArchitecture(t, func(t *testing.T, o *model.Learned) {
		f := smallNearness(t)
		rule, _ := o.Rule()
		u, _ := unrollFromI(t, rule, f)()
		factor := batch.Of(u.Parts[0], 2, 3, 3)
		want := factor.Clone()
		batch.MulSym(want, factor, factor.T())
		assert.InDeltaSlice(t, want.Data, pointAfter(t, o, f.Problem(), 6), 1e-11)

		// On noise the result is a mean, which the unroll must score as the run reports it.
		textures, _ := dataset.Textures()
		corners := batch.New(textures.Matrices.N, 3, 3)
		batch.Congruence(
			corners,
			textures.Matrices,
			batch.Of([]float64{30, 0, 0, 0, 30, 0, 0, 0, 30, 0, 0, 0, 0, 0, 0}, 1, 5, 3),
		)
		means, err := tasks.Clustering(corners, slices.Repeat([]int{0, 1}, corners.N)[:corners.N], 4)
		require.NoError(t, err)
		_, outcome := unrollFrom(t, rule, means, 15, nil)()
		r, err := train.Minimize(
			t.Context(),
			means.Problem(),
			train.Options{Optimizer: o, Steps: 15, NoRemaining: true},
		)
		require.NoError(t, err)
		losses := make([]float64, 2)
		means.Draw(tasks.Key(0, 15)).Losses(losses, tasks.Point{}, tasks.Point{Matrices: r.Point.Matrices}, []int{0, 1})
		assert.InEpsilonSlice(t, outcome.Losses, losses, 1e-7)
	})
}

func TestWeightsSurviveAFile(t *testing.T) {
	eachArchitecture(t, func(t *testing.T, o *model.Learned) {
		path := filepath.Join(t.TempDir(), "weights.safetensors")
		require.NoError(t, o.Save(path))
		loaded, err := model.Load(path)
		require.NoError(t, err)
		assert.Equal(t, o.Architecture(), loaded.Architecture())
		assert.Equal(t, o.Weights(), loaded.Weights())

		require.NoError(t, os.Truncate(path, 1500))
		_, err = model.Load(path)
		assert.ErrorIs(t, err, fault.ErrInput)
	})
}

func TestWeightsOfAnotherSizeAreRefused(t *testing.T) {
	o, err := model.NewLearned(model.Architecture{Name: model.Frame, Dim: 4, Rate: 1}, 1)
	require.NoError(t, err)
	it, err := model.NewIterate(smallNearness(t).Problem(), tasks.Point{}, 0)
	require.NoError(t, err)
	_, err = o.Start(it)
	require.ErrorIs(t, err, fault.ErrInput)
	assert.ErrorContains(t, err, "trained on 4×4 matrices, and the problem's are 3×3")
}

func TestBadArchitecturesAreRefused(t *testing.T) {
	for _, a := range []model.Architecture{
		{}, {Name: "lstm"}, {Name: model.Frame, Rate: 1}, {Name: model.Paper, Dim: 2}, {Name: model.General, Dim: 2},
		{Name: model.Frame, Dim: 2, Rate: math.NaN()}, {Name: model.Frame, Dim: 100, Rate: 1, Conventional: true},
		{Name: model.Frame, Dim: 2, Rate: 1, Bound: -1}, {Name: model.Frame, Dim: 2, Rate: 1, Memory: 2},
	} {
		_, err := model.NewLearned(a, 1)
		assert.ErrorIs(t, err, fault.ErrInput, "%+v", a)
	}
}

func TestMistakesInARuleAreRefusedWhenItIsComposed(t *testing.T) {
	for name, update := range map[string]func(graph.Inputs) *G.Node{
		"a misspelt weight": func(in graph.Inputs) *G.Node { return alg.Mul(in.Frame, in.Weights["x"]) },
		"undeclared state":  func(in graph.Inputs) *G.Node { return in.State[0] },
		"another size":      func(in graph.Inputs) *G.Node { return alg.Mul(in.Frame, alg.Index(in.Weights["w"], 0)) },
	} {
		_, err := model.Compose("mine", 3, graph.Rule{
			Weights: []graph.Weight{model.GateWeights("w", 2, 1, 1)},
			Update:  func(in graph.Inputs) (*G.Node, []*G.Node) { return update(in), nil },
		})
		assert.ErrorIs(t, err, fault.ErrInput, name)
	}
}

func TestAnEmptyOptimizerIsRefused(t *testing.T) {
	for _, o := range []*model.Learned{nil, {}} {
		_, err := train.Minimize(t.Context(), nearnessProblem(t, 2, 1), train.Options{Optimizer: o})
		assert.ErrorIs(t, err, fault.ErrInput)
	}
}
