package estimate_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate"
)

var mixtureSolvers = []string{"rlbfgs", "rcg", "em", "rcg-plain", "cg-cholesky"}

func irisRows(t *testing.T) *mat.Dense {
	table, err := dataset.ReadTable(filepath.Join("..", "..", "testdata", "iris.csv"), "")
	require.NoError(t, err)
	return table.Rows
}

func fitMixture(t *testing.T, o estimate.GaussianMixture, x *mat.Dense) *estimate.Mixture {
	t.Helper()
	m, err := o.Fit(t.Context(), x)
	require.NoError(t, err, o.Solver)
	return m
}

// mappedRows returns the table whose entries f makes from the rows of x.
func mappedRows(x *mat.Dense, d int, f func(row []float64, j int) float64) *mat.Dense {
	y := mat.NewDense(x.RawMatrix().Rows, d, nil)
	y.Apply(func(i, j int, _ float64) float64 { return f(x.RawRowView(i), j) }, y)
	return y
}

// separated returns n rows from k spherical Gaussians of equal weight and unit variance in d columns, whose
// means are separation·√d apart.
func separated(n, d, k int, separation float64) *mat.Dense {
	x, random := mat.NewDense(n, d, nil), rand.New(rand.NewPCG(1, 2))
	for i := range n {
		row := x.RawRowView(i)
		for j := range row {
			row[j] = random.NormFloat64()
		}
		row[i%k] += separation * math.Sqrt(float64(d)/2)
	}
	return x
}

func oneColumn(values ...float64) *mat.Dense { return mat.NewDense(len(values), 1, values) }

func TestEverySolverReachesAStationaryMixture(t *testing.T) {
	x := irisRows(t)
	for _, solver := range mixtureSolvers {
		m := fitMixture(t, estimate.GaussianMixture{Components: 3, Solver: solver, Tolerance: 1e-10, MaxSteps: 10000},
			x)
		assert.True(t, m.Converged, solver)
		assert.InDelta(t, -180.1855/150, m.LogLikelihood, 1e-6, "%s: the published maximum for iris", solver)

		// By the usual formula for a density, each component is the weighted Gaussian of its own responsibilities.
		component, logDensity, err := m.Predict(t.Context(), x)
		require.NoError(t, err)
		assert.InDelta(t, m.LogLikelihood, stat.Mean(logDensity, nil), 1e-12)
		shares := mat.NewDense(150, 3, nil)
		for k, weight := range m.Weights() {
			var root mat.Cholesky
			require.True(t, root.Factorize(m.Covariances().Sym(k)))
			for i := range 150 {
				distance := stat.Mahalanobis(x.RowView(i), m.Means().RowView(k), &root)
				exponent := -(distance*distance+root.LogDet())/2 - logDensity[i]
				shares.Set(i, k, weight*math.Exp(exponent)/(4*math.Pi*math.Pi))
			}
			share := mat.Col(nil, k, shares)
			assert.InDelta(t, weight, stat.Mean(share, nil), 1e-4, solver)
			mean, variance := stat.PopMeanVariance(mat.Col(nil, 2, x), share)
			assert.InDelta(t, mean, m.Means().At(k, 2), 1e-4, solver)
			assert.InDelta(t, variance, m.Covariances().Sym(k).At(2, 2), 1e-4, solver)
		}
		for i, k := range component {
			assert.InDelta(t, 1, floats.Sum(shares.RawRowView(i)), 1e-10)
			assert.Equal(t, floats.MaxIdx(shares.RawRowView(i)), k)
		}
	}
}

func TestOneGaussianAtAHugeOffset(t *testing.T) {
	for _, offset := range []float64{0, 10000, 1e8, -1e15} {
		for _, penalty := range []float64{0, 0.01} {
			m := fitMixture(t, estimate.GaussianMixture{Components: 1, Penalty: penalty},
				oneColumn(offset-1, offset, offset+1))
			assert.InDelta(t, offset, m.Means().At(0, 0), 1e-12)
			assert.InDelta(t, 2.0/3, m.Covariances().Data[0], 1e-10)
			assert.InDelta(t, -(1+math.Log(2*math.Pi*2/3))/2, m.LogLikelihood, 1e-10)
		}
	}
}

func TestCollapseIsReportedAndThePenaltyPreventsIt(t *testing.T) {
	x := oneColumn(0, 0, 0, 0, 10, 11, 12, 13)
	for _, solver := range mixtureSolvers {
		for _, starts := range []int{0, 1} {
			o := estimate.GaussianMixture{Components: 2, Solver: solver, Starts: starts}
			_, err := o.Fit(t.Context(), x)
			require.ErrorIs(t, err, estimate.ErrCollapsed, solver)
			assert.ErrorContains(t, err, "onto 4 rows in which column 1 is constant")

			o.Penalty = 0.01
			m := fitMixture(t, o, x)
			low := floats.MinIdx(m.Means().RawMatrix().Data)
			assert.InDeltaSlice(t, []float64{0.5, 0.5}, m.Weights(), 1e-6)
			assert.InDeltaSlice(t, []float64{0.01434, 11.48566, 0.16625, 1.41313},
				[]float64{m.Means().At(low, 0), m.Means().At(1-low, 0), m.Covariances().Data[low],
					m.Covariances().Data[1-low]}, 1e-5, solver)
		}
	}
}

func TestOtherKindsOfCollapse(t *testing.T) {
	blobs := separated(200, 3, 2, 20)
	for message, x := range map[string]*mat.Dense{
		"onto a single row": oneColumn(1, 2, 3, 4, 5, 6, 1e6),
		"onto 3 rows in":    oneColumn(0.1, 0.1, 0.1, 0.7, 0.7, 0.7),
		"too few for":       mat.NewDense(22, 2, append(separated(20, 2, 1, 0).RawMatrix().Data, 100, 100, 101, 103)),
		"onto 100 rows in which column 4 is constant or a combination": mappedRows(blobs,
			4, func(row []float64, j int) float64 {
				if row[0] > 10 {
					row[2] = 0.3*row[0] - 0.7*row[1]
				}
				return append([]float64{7}, row...)[j] + 1e6
			}),
	} {
		for _, solver := range mixtureSolvers[:3] {
			o := estimate.GaussianMixture{Components: 2, Solver: solver, Starts: 1}
			_, err := o.Fit(t.Context(), x)
			require.ErrorIs(t, err, estimate.ErrCollapsed, "%s, %s", message, solver)
			assert.ErrorContains(t, err, message, solver)
			o.Penalty = 0.01
			assert.True(t, fitMixture(t, o, x).Converged)
		}
	}
}

func TestNarrowComponentsFarApartAreNoCollapse(t *testing.T) {
	near := separated(400, 2, 2, 100)
	far := mappedRows(near, 2, func(row []float64, j int) float64 {
		if row[0] > 50 {
			return row[j] + 1e9
		}
		return row[j]
	})
	for _, solver := range mixtureSolvers[:3] {
		o := estimate.GaussianMixture{Components: 2, Solver: solver}
		m := fitMixture(t, o, far)
		for _, note := range m.Advice() {
			assert.NotEqual(t, spd.Warning, note.Kind, note)
		}
		assert.InDelta(t, fitMixture(t, o, near).LogLikelihood, m.LogLikelihood, 1e-6, solver)
	}
}

func TestMixtureIgnoresUnitsAndOrigins(t *testing.T) {
	x, units, origins := irisRows(t), []float64{1e-120, 1e100, -3, 1}, []float64{0, 1e101, 5, 1e8}
	y := mappedRows(x, 4, func(row []float64, j int) float64 { return units[j]*row[j] + origins[j] })
	for _, penalty := range []float64{0, 0.01} {
		o := estimate.GaussianMixture{Components: 3, Penalty: penalty, Tolerance: 1e-10}
		plain, scaled := fitMixture(t, o, x), fitMixture(t, o, y)
		assert.InDelta(t, plain.LogLikelihood, scaled.LogLikelihood+math.Log(3e-20), 1e-5)
		want, _, err := plain.Predict(t.Context(), x)
		require.NoError(t, err)
		got, _, err := scaled.Predict(t.Context(), y)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestConstantAndDependentColumnsAreLeftOutByName(t *testing.T) {
	x := irisRows(t)
	want := fitMixture(t, estimate.GaussianMixture{Components: 2}, x)
	for _, store := range []func(float64) float64{
		func(v float64) float64 { return v },
		func(v float64) float64 { return v + 1e7 },
		func(v float64) float64 { return float64(float32(v)) },
	} {
		wide := mappedRows(x, 7, func(r []float64, j int) float64 {
			return store([]float64{r[0], 0.1, r[1], r[0]/3 - 2*r[1], r[2], r[3], r[2]}[j])
		})
		m := fitMixture(t, estimate.GaussianMixture{Components: 2,
			Columns: []string{"a", "b", "c", "d", "e", "f", "g"}}, wide)
		assert.Equal(t, []int{0, 2, 4, 5}, m.Kept())
		assert.Equal(t, []spd.Note{
			{Kind: spd.Warning, Text: `left out what is constant: column 2 ("b")`},
			{Kind: spd.Warning,
				Text: `left out what is a linear combination of earlier columns: columns 4 ("d"), 7 ("g")`},
		}, m.Advice())
		assert.Equal(t, m.Advice(), reloaded(t, m).Advice())
		_, logDensity, err := m.Predict(t.Context(), wide)
		require.NoError(t, err)
		assert.InDelta(t, want.LogLikelihood, stat.Mean(logDensity, nil), 1e-5)
	}
}

func TestMixtureRefusesBadInput(t *testing.T) {
	good := oneColumn(1, 2, 4, 8)
	for message, c := range map[string]struct {
		o estimate.GaussianMixture
		x *mat.Dense
	}{
		"no rows":                         {estimate.GaussianMixture{Components: 1}, nil},
		"cannot fit 0 components":         {estimate.GaussianMixture{}, good},
		"cannot fit 5 components":         {estimate.GaussianMixture{Components: 5}, good},
		"too many for 2 distinct rows":    {estimate.GaussianMixture{Components: 3, Penalty: 1}, oneColumn(1, 2, 1, 2)},
		"all rows are the same":           {estimate.GaussianMixture{Components: 1}, oneColumn(3, 3)},
		"row 2, column 1 is NaN":          {estimate.GaussianMixture{Components: 1}, oneColumn(3, math.NaN())},
		"row 1, column 1 is 1e+200":       {estimate.GaussianMixture{Components: 1}, oneColumn(1e200, 0)},
		"varies by only 1e-200":           {estimate.GaussianMixture{Components: 1}, oneColumn(1e-200, 0)},
		"4 distinct rows are too few":     {estimate.GaussianMixture{Components: 1}, separated(4, 9, 1, 0)},
		`there is no mixture solver "sgd`: {estimate.GaussianMixture{Components: 1, Solver: "sgd"}, good},
		"the penalty is -1":               {estimate.GaussianMixture{Components: 1, Penalty: -1}, good},
		"2 names for 1 columns":           {estimate.GaussianMixture{Components: 1, Columns: []string{"a", "b"}}, good},
	} {
		_, err := c.o.Fit(t.Context(), c.x)
		assert.ErrorIs(t, err, fault.ErrInput, message)
		assert.ErrorContains(t, err, message)
	}
	m := fitMixture(t, estimate.GaussianMixture{Components: 1}, good)
	for _, x := range []*mat.Dense{
		nil, mat.NewDense(1, 2, nil), oneColumn(1, math.NaN()), oneColumn(1e300), oneColumn(math.Inf(1)),
	} {
		_, _, err := m.Predict(t.Context(), x)
		assert.ErrorIs(t, err, fault.ErrInput)
	}
}

// Small tables of small integers are full of duplicates, ties and flat parts.
func TestDegenerateTablesGiveAFitOrAReason(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for trial := range 300 {
		x := mat.NewDense(1+random.IntN(30), 1+random.IntN(4), nil)
		x.Apply(func(_, _ int, _ float64) float64 { return float64(random.IntN(2 + trial%5)) }, x)
		o := estimate.GaussianMixture{
			Components: 1 + random.IntN(4), Solver: mixtureSolvers[trial%3], Penalty: float64(trial%2) / 100, Starts: 2,
		}
		m, err := o.Fit(t.Context(), x)
		if err != nil {
			if o.Penalty > 0 || !errors.Is(err, estimate.ErrCollapsed) {
				require.ErrorIs(t, err, fault.ErrInput, "trial %d", trial)
			}
			continue
		}
		require.NoError(t, spd.Validate(m.Covariances()), "trial %d", trial)
		require.Less(t, m.LogLikelihood, 10.0, "trial %d: a collapse went unseen", trial)
	}
}

func TestMixtureIsTheSameOnAnyNumberOfThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	x, o := separated(9000, 3, 3, 2), estimate.GaussianMixture{Components: 3, Starts: 2}
	one := fitMixture(t, o, x)
	runtime.GOMAXPROCS(5)
	assert.Equal(t, one, fitMixture(t, o, x))

	_, want, err := one.Predict(t.Context(), x)
	require.NoError(t, err)
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			_, got, err := one.Predict(t.Context(), x)
			assert.NoError(t, err)
			assert.True(t, slices.Equal(want, got))
		})
	}
	wg.Wait()
}

func TestMixtureFitStopsWhenCancelledOrOutOfSteps(t *testing.T) {
	x := separated(500, 3, 3, 0.5)
	for _, solver := range mixtureSolvers {
		ctx, cancel := context.WithCancel(t.Context())
		o := estimate.GaussianMixture{Components: 3, Solver: solver, Starts: 1, MaxSteps: 3}
		m := fitMixture(t, o, x)
		assert.False(t, m.Converged)
		assert.Equal(t, 3, m.Steps)
		o.OnStep = cancel
		_, err := o.Fit(ctx, x)
		assert.ErrorIs(t, err, context.Canceled)
	}
}

func TestSavedMixtures(t *testing.T) {
	x, path := irisRows(t), filepath.Join(t.TempDir(), "mixture.safetensors")
	m := fitMixture(t, estimate.GaussianMixture{Components: 3}, x)
	require.NoError(t, m.Save(path))
	loaded, err := estimate.Load(path)
	require.NoError(t, err)
	assert.Equal(t, m, loaded)

	for array, value := range map[string]float64{"weights": 2, "means": math.NaN(), "cholesky": 0} {
		f, err := archive.Read(path)
		require.NoError(t, err)
		f.Arrays[array].Data[0] = value
		require.NoError(t, f.Write(path+".bad"))
		_, err = estimate.Load(path + ".bad")
		assert.ErrorIs(t, err, fault.ErrInput, array)
	}

	loaded, err = estimate.Load(filepath.Join("..", "..", "testdata", "mixture.safetensors"))
	require.NoError(t, err)
	_, logDensity, err := loaded.(*estimate.Mixture).Predict(t.Context(), x)
	require.NoError(t, err)
	assert.InDelta(t, -180.1855, floats.Sum(logDensity), 1e-3)
}

func TestMixtureChoosesItsSizeByBICAndDrawsFromItself(t *testing.T) {
	random, x := rand.New(rand.NewPCG(1, 2)), mat.NewDense(900, 2, nil)
	for i := range 900 {
		x.SetRow(i, []float64{random.NormFloat64() + 6*float64(i%3), random.NormFloat64() * float64(1+i%3)})
	}
	m, bic, err := estimate.GaussianMixture{}.Select(t.Context(), x, []int{1, 2, 3, 4})
	require.NoError(t, err)
	assert.Len(t, m.Weights(), 3)
	assert.InDelta(t, 17*math.Log(900)-2*900*m.LogLikelihood, bic[2], 1e-9)

	rows, component, err := m.Sample(30_000, 1)
	require.NoError(t, err)
	out := must(m.Apply(t.Context(), estimate.Input{Table: dataset.Table{Rows: rows}, Probabilities: true}))
	assert.InDelta(t, m.LogLikelihood, floats.Sum(out.LogDensities)/30_000, 0.03)
	own := 0.0
	for i, k := range component {
		own += out.Probabilities.At(i, k)
	}
	assert.Greater(t, own, 0.99*30_000)
	for k, weight := range m.Weights() {
		assert.InDelta(t, weight, mat.Sum(out.Probabilities.ColView(k))/30_000, 0.01)
	}
}

func TestSelectRefusesTooLargeAMixtureBeforeItFitsAny(t *testing.T) {
	rows := must(dataset.ReadTable(testdata("iris.csv"), "")).Rows
	o := estimate.GaussianMixture{OnStep: func() { t.Error("a fit began") }}
	_, _, err := o.Select(spd.WithMaxMemory(t.Context(), 1<<20), rows, []int{2, 100})
	assert.ErrorIs(t, err, spd.ErrMemory)
}
