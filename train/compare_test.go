package train_test

import (
	"context"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train"
)

func compared(t *testing.T, p tasks.Problem, o train.CompareOptions) *train.Comparison {
	t.Helper()
	c, err := train.Compare(t.Context(), p, o)
	require.NoError(t, err)
	return c
}

// timeless returns the curves without their seconds, which alone are not repeatable.
func timeless(c *train.Comparison) []train.Curve {
	curves := slices.Clone(c.Solvers)
	for i := range curves {
		curves[i].Seconds = nil
	}
	return curves
}

func TestTunedVarianceReductionIsExact(t *testing.T) {
	c := compared(t, meanOf(t, scattered(100, 3, 1, 1, 1), 10), train.CompareOptions{
		Solvers: []model.Optimizer{model.RSVRG{}, model.RSRG{}}, Steps: 600, Seeds: 1,
	})
	for _, s := range c.Solvers {
		assert.InDelta(t, c.Optimum, s.LossAt(600), 1e-7, s.Name)
	}
}

func TestTuningMatchesAnExhaustiveGrid(t *testing.T) {
	nearness, err := tasks.Nearness(tasks.NearnessOptions{Dim: 3, Batch: 4, Condition: 100})
	require.NoError(t, err)
	for _, p := range []tasks.Problem{meanOf(t, scattered(40, 2, -8, 0.7, 1), 3), nearness.Problem()} {
		grid := []model.Optimizer{model.RSGD{}}
		for k := -12; k <= 6; k++ {
			for _, decay := range []float64{0, 0.1, 1} {
				grid = append(grid, model.RSGD{Rate: math.Ldexp(1, k), Decay: decay},
					model.RSGD{Rate: math.Ldexp(1, k), Decay: decay, Bound: 3})
			}
		}
		c := compared(t, p, train.CompareOptions{
			Solvers: grid, Steps: 30, Seeds: 1, Measures: []train.Measure{{Step: 5}, {}, {MeanLogGap: true}},
		})
		for _, s := range c.Solvers[3:] {
			assert.LessOrEqual(t, c.Solvers[0].LossAt(5)-c.Optimum, 1.1*(s.LossAt(5)-c.Optimum),
				"%s: %v", p.Name, s.Settings)
			assert.LessOrEqual(t, c.Solvers[1].LossAt(30)-c.Optimum, 1.1*(s.LossAt(30)-c.Optimum),
				"%s: %v", p.Name, s.Settings)
			assert.LessOrEqual(t, c.Solvers[2].MeanLogGap, s.MeanLogGap+0.04, "%s: %v", p.Name, s.Settings)
		}
	}
}

func TestTheGridWidensUntilItsBestPointIsInside(t *testing.T) {
	// At I the gradient is a million times what it is near the answer, and so misleads the first guess.
	p := gmmlCost(symmetric(1, 0, 0, 1), symmetric(1e12, 0, 0, 4e12))
	o := train.CompareOptions{Solvers: []model.Optimizer{model.RSGD{}}, Steps: 20, RateOnly: true}
	tuned := compared(t, p, o).Solvers[0]
	rate := tuned.Settings["rate"]
	assert.Equal(t, model.Settings{"rate": rate, "decay": 0, "bound": 2}, tuned.Settings)
	assert.InDelta(t, 6e6, tuned.LossAt(20), 1)
	for _, other := range []float64{rate / 2, rate * 2} {
		assert.Greater(t, minimized(t, p, train.Options{Optimizer: model.RSGD{Rate: other}, Steps: 20}).Loss,
			tuned.LossAt(20))
	}
}

func TestCurvesAreMediansOfTheRunsThatMinimizeMakes(t *testing.T) {
	p, solver := meanOf(t, scattered(20, 3, 1, 1, 1), 2), model.RSGDM{Rate: 0.05}
	exact := p.Optimum()
	p.Optimum = nil
	c := compared(t, p, train.CompareOptions{Solvers: []model.Optimizer{solver}, Steps: 12, Seeds: 3, Seed: 7})
	assert.False(t, c.Exact)
	assert.InDelta(t, exact, c.Optimum, 1e-13)

	var last, means []float64
	for seed := range uint64(3) {
		var mean float64
		last = append(last, minimized(t, p,
			train.Options{Optimizer: solver, Steps: 12, Seed: 7 + seed, OnStep: func(it *model.Iterate) {
				mean += math.Log10(it.Loss()-exact) / 12
			}}).Loss)
		means = append(means, mean)
	}
	slices.Sort(last)
	slices.Sort(means)
	s := c.Solvers[0]
	assert.InDelta(t, last[1], s.LossAt(12), 1e-13)
	assert.InDelta(t, means[1], s.MeanLogGap, 1e-9)
	assert.Equal(t, 24, s.Evaluations[12])
	assert.Empty(t, s.TunedFor)
}

func TestTheOptimumIsSoughtAgainFromARunThatPassesIt(t *testing.T) {
	// In u = log M the loss u²(u − 4)²/8 − u/4 has a minimum near 0, where descent ends, and a lower one near 4.
	loss := func(u float64) float64 { return u*u*(u-4)*(u-4)/8 - u/4 }
	p := tasks.Func(1, func(m, grad *mat.SymDense) float64 {
		u := math.Log(m.At(0, 0))
		if grad != nil {
			grad.SetSym(0, 0, (u*(u-4)*(u-2)/2-0.25)/m.At(0, 0))
		}
		return loss(u)
	})
	near := compared(t, p, train.CompareOptions{Solvers: []model.Optimizer{model.RLBFGS{}}, Steps: 1})
	assert.InDelta(t, loss(0.066), near.Optimum, 1e-5)
	far := compared(t, p, train.CompareOptions{
		Solvers: []model.Optimizer{model.RSGD{Rate: 15, Bound: math.Inf(1)}}, Steps: 1,
	})
	assert.InDelta(t, loss(4.06), far.Optimum, 1e-5)
}

// A metric can undo any change of units, so the least loss does not depend on them.
func TestTheOptimumOfBadlyScaledFeatures(t *testing.T) {
	wine, err := dataset.ReadTable("../testdata/wine.csv", "")
	require.NoError(t, err)
	optimum := func(unit func(column int) float64) float64 {
		var rows mat.Dense
		rows.Apply(func(_, j int, v float64) float64 { return v * unit(j) / wine.Rows.At(0, j) }, wine.Rows)
		f, err := tasks.Similarity(&rows, wine.Labels.Class, 160)
		require.NoError(t, err)
		return compared(t, f.Problem(), train.CompareOptions{Solvers: []model.Optimizer{model.RGD{}}, Steps: 1}).Optimum
	}
	even := optimum(func(int) float64 { return 1 })
	assert.InEpsilon(t, even, optimum(func(j int) float64 { return math.Pow(10, float64(j%7-3)) }), 0.01)
}

func TestCostlyProblemsAreRecordedAtLogSpacedSteps(t *testing.T) {
	p := meanOf(t, scattered(50, 2, 1, 1, 1), 1)
	o := train.CompareOptions{
		Solvers: []model.Optimizer{model.RSGD{Rate: 0.1}}, Steps: 25, Seeds: 1, Measures: []train.Measure{{Step: 8}},
	}
	s := compared(t, p, o).Solvers[0]
	assert.Equal(t, []int{0, 1, 2, 3, 5, 7, 8, 10, 15, 20, 25}, s.Steps)
	assert.True(t, math.IsNaN(s.LossAt(4)))
	o.EveryStep = true
	assert.Len(t, compared(t, p, o).Solvers[0].Loss, 26)
}

func TestAComparisonResumesAndIgnoresTheThreadCount(t *testing.T) {
	p := meanOf(t, scattered(20, 2, 1, 1, 1), 2)
	var draws atomic.Int64
	draw := p.Draw
	p.Draw = func(key uint64) tasks.Loss {
		draws.Add(1)
		return draw(key)
	}
	o := train.CompareOptions{Solvers: []model.Optimizer{model.RAdam{}, model.RCG{}}, Steps: 10, Seeds: 2}
	threads := runtime.GOMAXPROCS(1)
	want := compared(t, p, o)
	runtime.GOMAXPROCS(threads)
	whole := draws.Swap(0)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o.Trials = filepath.Join(t.TempDir(), "new", "trials.jsonl")
	o.Progress = func(done, total int) {
		if 2*done > total {
			cancel()
		}
	}
	_, err := train.Compare(ctx, p, o)
	require.ErrorIs(t, err, context.Canceled)

	// A crash can leave half a line.
	kept, err := os.ReadFile(o.Trials)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(o.Trials, kept[:len(kept)-20], 0o600))
	var shares []float64
	o.Progress = func(done, total int) { shares = append(shares, float64(done)/float64(total)) }
	assert.Equal(t, timeless(want), timeless(compared(t, p, o)))
	assert.Less(t, draws.Swap(0), whole+50, "little is done twice")
	assert.True(t, slices.IsSorted(shares))
	assert.Equal(t, []float64{0, 1}, []float64{shares[0], shares[len(shares)-1]})

	assert.Equal(t, timeless(want), timeless(compared(t, p, o)))
	assert.Less(t, draws.Load(), int64(o.Steps), "no trial is run again")

	other := meanOf(t, scattered(20, 2, 1, 1, 2), 2)
	got := compared(t, other, o)
	o.Trials = ""
	assert.Equal(t, timeless(compared(t, other, o)), timeless(got), "the trials of other data are not taken")
}

func TestTrialsOfVersion1(t *testing.T) {
	saved, err := os.ReadFile("../testdata/trials-v1.jsonl")
	require.NoError(t, err)
	o := train.CompareOptions{Solvers: []model.Optimizer{model.RSGD{Rate: 0.25}}, Steps: 2,
		Seeds: 1, Trials: filepath.Join(t.TempDir(), "trials")}
	p := meanOf(t, stackOf(t, symmetric(4), symmetric(9)), 1)
	require.NoError(t, os.WriteFile(o.Trials, saved, 0o600))
	assert.Contains(t, string(saved), `"seconds":`+mustJSON(t, compared(t, p, o).Solvers[0].Seconds))

	for content, want := range map[string]string{
		`{"version":2}`: "format version 2", "my notes\n": "not a file of trials",
	} {
		require.NoError(t, os.WriteFile(o.Trials, []byte(content), 0o600))
		_, err = train.Compare(t.Context(), p, o)
		assert.ErrorIs(t, err, fault.ErrInput)
		assert.ErrorContains(t, err, want)
	}
}

func mustJSON(t *testing.T, value any) string {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

func TestADivergedSolverIsShownAsSuch(t *testing.T) {
	p := gmmlCost(symmetric(1, 0, 0, 1), symmetric(1000, 0, 0, 1))
	p.Name = "<b>mine</b>"
	c := compared(t, p, train.CompareOptions{
		Solvers: []model.Optimizer{model.RSGD{Rate: 1, Bound: math.Inf(1)}, model.RLBFGS{}},
	})
	assert.Equal(t, model.Diverged, c.Solvers[0].Stop)
	assert.Equal(t, 1003.0, c.Solvers[0].LossAt(100))
	assert.InDelta(t, 2*math.Sqrt(1000)+2, c.Optimum, 1e-12)

	var decoded train.Comparison
	require.NoError(t, json.Unmarshal([]byte(mustJSON(t, c)), &decoded))
	assert.Equal(t, c.Solvers, decoded.Solvers)
	assert.Regexp(t, `(?m)^rsgd +9.38e\+02 +9.38e\+02 +1003 .* diverged +rate 1$`, decoded.String())
	assert.Equal(t, 3, strings.Count(c.HTML(), "&lt;b&gt;mine"))
	assert.NotContains(t, c.HTML(), "<b>")
}

func TestCompareRefusesBadInput(t *testing.T) {
	otherSize, err := model.NewLearned(model.Architecture{Name: model.Frame, Dim: 3, Rate: 1}, 1)
	require.NoError(t, err)
	for want, o := range map[string]train.CompareOptions{
		"-1 steps":          {Steps: -1},
		"5000 seeds":        {Seeds: 5000},
		"of step 101":       {Measures: []train.Measure{{Step: 101}}},
		"solver 1 is nil":   {Solvers: []model.Optimizer{nil}},
		"the epoch is -1":   {Solvers: []model.Optimizer{model.RSRG{Epoch: -1}}},
		"trained on 3×3":    {Solvers: []model.Optimizer{otherSize}},
		"cannot keep the t": {Trials: t.TempDir()},
	} {
		_, err := train.Compare(t.Context(), rootCost(symmetric(5, 4, 4, 5)), o)
		assert.ErrorIs(t, err, fault.ErrInput, want)
		assert.ErrorContains(t, err, want)
	}
}

func TestTheOptimumAgreesWithAnIndependentOne(t *testing.T) {
	wine, cancer := table(t, "wine").Rows, table(t, "breast_cancer")
	for _, c := range []known{
		{name: "similarity", problem: similarity(t, cancer.Rows, cancer.Labels.Class), least: 0.191530},
		{name: "singular", problem: quadratic(withSpectrum(3, 1e3, 2, -1, -2)), least: 5},
		{name: "nearness", problem: nearness(t, 8, 1e6)},
		knownElliptical("Student t", wine, true, student(4, 13)),
		procrustes(),
	} {
		c.problem.Optimum = nil
		got := compared(t, c.problem, train.CompareOptions{Solvers: []model.Optimizer{model.RGD{}}, Steps: 1})
		assert.InDelta(t, c.least, got.Optimum, 1e-6, c.name)
	}
}

func TestTuningChoosesTheGeometryAveragingAndEpoch(t *testing.T) {
	singular := compared(t, quadratic(withSpectrum(3, 3, 2, -1)), train.CompareOptions{
		Solvers: []model.Optimizer{model.RSGD{}, model.RGD{}}, Steps: 30,
	})
	for _, s := range singular.Solvers {
		assert.Equal(t, train.BuresWasserstein, s.Geometry, s.Name)
	}

	// A decay that the caller cannot set leaves averaging as the only way past the noise.
	noisy := meanOf(t, scattered(400, 2, 1, 0.5, 1), 2)
	noisy.Geometry = noisy.Space()
	c := compared(t, noisy, train.CompareOptions{
		Solvers: []model.Optimizer{undecaying{}, model.RSVRG{}}, Steps: 600, Seeds: 1,
	})
	assert.Equal(t, 1.0, c.Solvers[0].Settings["average"])
	assert.Empty(t, c.Solvers[0].Geometry)
	// A mean is found in a few steps of each epoch, so more epochs are worth their full gradients.
	assert.Positive(t, c.Solvers[1].Settings["epoch"])
	assert.Less(t, c.Solvers[1].Settings["epoch"], 200.0)
}

type undecaying struct{ model.RSGD }

func (undecaying) Name() string               { return "undecaying" }
func (o undecaying) Settings() model.Settings { return model.Settings{"rate": o.Rate} }
func (undecaying) With(s model.Settings) model.Tunable {
	return undecaying{model.RSGD{Rate: s["rate"]}}
}
