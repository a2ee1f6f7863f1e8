package train_test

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
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
	"github.com/spdopt/spdopt/train"
)

// asGaussian is the likelihood of a location and a scatter in the Gaussian geometry, with mini-batches of 16 rows.
func asGaussian(rows *mat.Dense, rho func(float64) (value, slope float64)) tasks.Problem {
	n, d := rows.Dims()
	on := func(rows *mat.Dense) tasks.Loss {
		loss := elliptical(rows, true, rho).Full
		apart := func(x tasks.Point) tasks.Point {
			if x.IsZero() {
				return x
			}
			return tasks.Point{Matrices: x.Parts[1], Vector: x.Parts[0].Data}
		}
		return func(x, grad tasks.Point) float64 { return loss(apart(x), apart(grad)) }
	}
	return tasks.Problem{Geometry: geometry.Gaussian{Dim: d}, Samples: n, Batch: 16,
		Full: on(rows), Draw: func(key uint64) tasks.Loss {
			some := mat.NewDense(16, d, nil)
			for i, row := range rand.New(rand.NewPCG(key, 0)).Perm(n)[:16] {
				some.SetRow(i, rows.RawRowView(row))
			}
			return on(some)
		}}
}

func TestGeneralOnTheStudentTOfRawWine(t *testing.T) {
	rows := table(t, "wine").Rows
	p, least := asGaussian(rows, student(3, 13)), knownElliptical("", rows, true, student(3, 13)).least
	general, err := model.Pretrained()
	require.NoError(t, err)
	for steps, most := range map[int]float64{100: 0.15, 10_000: 0.002} {
		assert.Less(t, solved(t, p, train.Options{Optimizer: general, Steps: steps, NoRemaining: true}).Loss-least,
			most)
	}
	assert.InDelta(t, least, solved(t, p, train.Options{}).Loss, 1e-10)
}

func TestAGaussianLosesNoDigitsFarFromZero(t *testing.T) {
	general, err := model.Pretrained()
	require.NoError(t, err)
	far := normalRows(60, 3, 1e9, 1, 1)
	near := mat.DenseCopyOf(far)
	floats.AddConst(-1e9, near.RawMatrix().Data)
	start := tasks.Point{Parts: []batch.Matrices{batch.Of(slices.Repeat([]float64{1e9}, 3), 1, 3, 1), {}}}
	for _, solver := range []model.Optimizer{model.Auto{}, model.RLBFGS{}, model.RSGD{Rate: 0.1}, general} {
		o := train.Options{Optimizer: solver, Steps: 30, NoRemaining: true}
		want := solved(t, asGaussian(near, gaussian), o).Point.Flat()
		o.Start = start
		got := solved(t, asGaussian(far, gaussian), o).Point.Flat()
		floats.AddConst(-1e9, got[:3])
		assert.InDeltaSlice(t, want, got, 1e-5, solver.Name()) // a mean near 1e9 has steps of 1e-7
	}
	r := solved(t, asGaussian(far, gaussian), train.Options{})
	assert.Equal(t, model.Converged, r.Stop)
	assert.InDelta(t, solved(t, asGaussian(near, gaussian), train.Options{}).Loss, r.Loss, 1e-10)
}

func TestASpecialistForGaussians(t *testing.T) {
	member := func(seed uint64) tasks.Problem { return asGaussian(normalRows(100, 2, 30, 2, seed), gaussian) }
	problems := []tasks.Problem{member(1), member(2), member(3)}
	f, err := tasks.FamilyOf(problems...)
	require.NoError(t, err)
	check, err := tasks.CheckGradient(f.Problem(), tasks.CheckOptions{})
	require.NoError(t, err)
	assert.True(t, check.OK, "the lifted loss: %s", check)

	logGap := func(iters int) (mean float64) {
		brief := train.MetaOptions{Iters: iters, Horizon: 20, Unroll: 5, Rate: 0.03}
		r, err := train.Specialise(t.Context(), problems, brief)
		require.NoError(t, err)
		for seed := range uint64(10) {
			p := member(10 + seed)
			mean += math.Log(solved(t, p, train.Options{Optimizer: r.Optimizer, Steps: 10, Seed: seed,
				NoRemaining: true}).Loss-solved(t, p, train.Options{}).Loss) / 10
		}
		return mean
	}
	assert.Less(t, logGap(80), logGap(-1)+math.Log(0.7))
}

// The divergence from N(m, I), where m is a thousand standard deviations from the start, with noise.
func TestGeneralCarriesAMeanAcrossManyStandardDeviations(t *testing.T) {
	general, err := model.Pretrained()
	require.NoError(t, err)
	p := tasks.Problem{Geometry: geometry.Gaussian{Dim: 1}, Draw: func(key uint64) tasks.Loss {
		return func(x, grad tasks.Point) float64 {
			miss, variance := x.Parts[0].Data[0]-1000+rand.New(rand.NewPCG(key, 0)).NormFloat64(), x.Parts[1].Data[0]
			grad.SetFlat([]float64{2 * miss, 1 - 1/variance})
			return miss*miss + variance - math.Log(variance)
		}
	}}
	assert.InDeltaSlice(t, []float64{1000, 1},
		solved(t, p, train.Options{Optimizer: general, Steps: 200, NoRemaining: true}).Point.Flat(), 0.5)
}
