package train_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train"
)

func report(t *testing.T, p tasks.Problem, r train.Result) {
	t.Logf("%s at step %d, after %d passes and %v, with loss %.10g", r.Stop, r.Steps,
		r.Evaluations/max(1, p.Samples), r.Elapsed, r.Loss)
}

func TestTheDefaultFindsAMetricInAnyUnits(t *testing.T) {
	cancer := table(t, "breast_cancer")
	for name, by := range map[string]func([]float64) float64{
		"raw":      func([]float64) float64 { return 1 },
		"range 1":  func(x []float64) float64 { return slices.Max(x) - slices.Min(x) },
		"sd 1/600": func(x []float64) float64 { return 600 * stat.StdDev(x, nil) },
	} {
		t.Run(name, func(t *testing.T) {
			p := similarity(t, rescaled(cancer.Rows, by), cancer.Labels.Class)
			r := minimized(t, p, train.Options{})
			report(t, p, r)
			assert.Equal(t, model.Converged, r.Stop)
			assert.InDelta(t, 0.191530, r.Loss, 1e-6)
			assert.True(t, r.Singular)
			assert.Less(t, r.Calls, 350)
		})
	}
}

func TestTheDefaultSolvesHardProblems(t *testing.T) {
	wine, cancer := table(t, "wine").Rows, table(t, "breast_cancer").Rows
	for _, c := range []known{
		{name: "diagonal", problem: quadratic(symmetric(1e6, 0, 0, 2))},
		{name: "diagonal 1e7", problem: quadratic(symmetric(1e7, 0, 0, 2))},
		{name: "diagonal 1e14", problem: quadratic(symmetric(1e14, 0, 0, 2))},
		{name: "blocks", problem: quadratic(symmetric(1e4, 0, 0, 0, 1, 0.1, 0, 0.1, 0.05))},
		{name: "blocks 1e7", problem: quadratic(symmetric(1e7, 0, 0, 0, 1, 0.1, 0, 0.1, 0.05))},
		{name: "turned 1e7", problem: quadratic(withSpectrum(1, 1e7, 1, 0.05))},
		{name: "turned, size 12",
			problem: quadratic(withSpectrum(2, floats.LogSpan(make([]float64, 12), 1e-3, 1e4)...))},
		{name: "indefinite", problem: quadratic(withSpectrum(3, 1e3, 2, -1, -2)), least: 5, singular: true},
		{name: "indefinite diagonal", problem: quadratic(symmetric(1e6, 0, 0, -2)), least: 4, singular: true},
		{name: "negative", problem: quadratic(withSpectrum(3, -1, -2)), least: 5, singular: true},
		{name: "nearness 1e4", problem: nearness(t, 8, 1e4)},
		{name: "nearness 1e6", problem: nearness(t, 8, 1e6)},
		{name: "nearness 1e8, size 20", problem: nearness(t, 20, 1e8)},
		{name: "GMML at 1e-26", problem: gmmlCost(symmetric(1e26, 0, 0, 2e26), symmetric(6e-26, 6e-26, 6e-26, 9e-26)),
			least: 12},
		knownElliptical("Student t on wine", wine, true, student(4, 13)),
		knownElliptical("Student t on coupled features", cancer.Slice(0, 200, 0, 14).(*mat.Dense),
			true, student(4, 14)),
		knownElliptical("Gaussian on wine", wine, true, gaussian),
		knownElliptical("Tyler on wine", wine, false, tyler(13)),
		knownElliptical("Gaussian at 1e4", normalRows(50, 1, 1e4, 1, 1), true, gaussian),
		knownElliptical("Student t at 1e8", normalRows(50, 2, 1e8, 10, 1), true, student(3, 2)),
		knownElliptical("Gaussian of spread 1e-9", normalRows(50, 3, 5e-9, 1e-9, 1), true, gaussian),
		knownElliptical("Gaussian of spread 1e9", normalRows(50, 3, 5e9, 1e9, 1), true, gaussian),
	} {
		t.Run(c.name, func(t *testing.T) {
			r := minimized(t, c.problem, train.Options{})
			report(t, c.problem, r)
			assert.Equal(t, model.Converged, r.Stop)
			assert.InDelta(t, c.least, r.Loss, 1e-12+1e-9*math.Abs(c.least))
			assert.Equal(t, c.singular, r.Singular)
			// Without any one of the rules that only save work, these take twice as many.
			if most, ok := map[string]int{"Student t on wine": 650, "Student t at 1e8": 350}[c.name]; ok {
				assert.Less(t, r.Calls, most)
			}
		})
	}
}

// illConditioned returns a random problem with its answer.
func illConditioned(seed uint64) (name string, p tasks.Problem, answer *mat.SymDense) {
	random := rand.New(rand.NewPCG(seed, 3))
	d := 2 + random.IntN(4)
	values, scale := make([]float64, d), math.Pow(10, 6*random.Float64()-3)
	for i := range values {
		values[i] = scale * math.Pow(10, 7*random.Float64()-3.5)
	}
	turned, build := seed%2 == 0, func(values []float64) *mat.SymDense { return withSpectrum(seed, values...) }
	if !turned {
		build = func(values []float64) *mat.SymDense {
			return diagonal(values...)
		}
	}
	name, answer = fmt.Sprintf("seed %d, turned %t, eigenvalues %.2g", seed, turned, values), build(values)
	switch seed / 2 % 3 {
	case 0:
		return "quadratic, " + name, quadratic(answer), answer
	case 1: // the least is where M S M = D, for which S and D can share their eigenvectors
		s := make([]float64, d)
		for i := range s {
			s[i] = math.Pow(10, 4*random.Float64()) / values[i]
			values[i] *= values[i] * s[i]
		}
		return "GMML, " + name, gmmlCost(build(s), build(values)), answer
	}
	values[0] = -values[0]
	p = quadratic(build(values))
	values[0] = 0
	return "singular, " + name, p, build(values)
}

func TestNoSolverConvergesAtAWrongPoint(t *testing.T) {
	solvers := []model.Optimizer{
		model.Auto{}, model.RLBFGS{}, model.RCG{}, model.RGD{}, model.RTR{}, model.RSGDM{}, model.RAdam{Decay: 0.1},
	}
	general, err := model.Pretrained()
	require.NoError(t, err)
	for seed := range uint64(36) {
		name, p, answer := illConditioned(seed)
		for _, p := range []tasks.Problem{p, p.BuresWasserstein(0)} {
			for _, solver := range append(solvers, general) {
				if solver == general && p.Geometry != nil {
					continue
				}
				o := train.Options{Optimizer: solver, Steps: 200, NoRemaining: true}
				if solver == (model.Auto{}) {
					o.Steps = 0
				}
				r := minimized(t, p, o)
				if r.Stop != model.Converged {
					assert.NotEqual(t, model.Auto{}, solver, "%s: %s at %d", name, r.Stop, r.Steps)
					continue
				}
				var miss mat.Dense
				miss.Sub(r.Point.Matrices.Sym(0), answer)
				distance, err := spd.Distance(spd.AffineInvariant, answer, r.Point.Matrices.Sym(0))
				if singular := seed/2%3 == 2; singular { // the answer itself is infinitely far away
					distance, err = mat.Norm(&miss, 2)/mat.Norm(answer, 2), nil
				} else {
					assert.False(t, r.Singular, "%s on %s", solver.Name(), name)
				}
				require.NoError(t, err)
				assert.Less(t, distance, 1e-4, "%s on %s", solver.Name(), name)
			}
		}
	}
}

// Most directions collapse, some are flat, and rounding spoils the matrix that Newton's step leads to.
func TestTheDefaultFindsAMetricOnAllPixels(t *testing.T) {
	if *cases < 2000 {
		t.Skip("it is slow; give -cases 2000")
	}
	digits := dataset.Digits()
	r := minimized(t, similarity(t, digits.Rows, digits.Labels.Class), train.Options{})
	report(t, tasks.Problem{Samples: 1797}, r)
	assert.Equal(t, model.Converged, r.Stop)
	assert.InDelta(t, 0.1940663, r.Loss, 1e-7)
}
