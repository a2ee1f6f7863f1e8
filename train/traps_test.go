package train_test

import (
	"errors"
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

// Points that look like minima and are not, and minima that do not look it.

func diagonal(values ...float64) *mat.SymDense {
	return mat.NewSymDense(len(values), mat.DenseCopyOf(mat.NewDiagDense(len(values), values)).RawMatrix().Data)
}

func fromMultiple(d int, size float64) tasks.Point {
	start := batch.Identity(1, d)
	floats.Scale(size, start.Data)
	return tasks.Point{Matrices: start}
}

func solved(t testing.TB, p tasks.Problem, o train.Options) train.Result {
	t.Helper()
	r, err := train.Minimize(t.Context(), p, o)
	require.NoError(t, err)
	return r
}

func TestTheDefaultIsNotTrapped(t *testing.T) {
	a := symmetric(2, 1, 1, 2)
	signs := mat.NewSymDense(10, nil)
	signs.SymRankOne(signs, -1, mat.NewVecDense(10, []float64{1, -1, 1, 1, -1, -1, 1, -1, 1, 1}))
	for name, c := range map[string]struct {
		problem   tasks.Problem
		options   train.Options
		least, by float64
	}{
		"a start at the maximum": {leading(geometry.Stiefel{Rows: 3, Cols: 2}, diagonal(1, 2, 3)),
			train.Options{}, -5, 1e-12},
		"a tolerance, a small answer": {quadratic(symmetric(2e-4, 1e-4, 1e-4, 2e-4)),
			train.Options{Tolerance: 1e-8}, 0, 1e-13},
		"a tolerance, a small start": {quadratic(a),
			train.Options{Tolerance: 1e-6, Start: fromMultiple(2, 1e-9)}, 0, 1e-10},
		"an inflection": {inflection(3), train.Options{}, -27.0 / 256, 1e-12},
		"a start at 1e100": {likelihood(a), train.Options{Start: fromMultiple(2, 1e100)},
			2 + math.Log(3), 1e-12},
		"a start at 1e-100": {likelihood(a), train.Options{Start: fromMultiple(2, 1e-100)},
			2 + math.Log(3), 1e-12},
		"a cut, through correlations": {throughCorrelation(spectral(signs,
			func(p, _, _ float64) (_, _, _, _ float64) { return p, 1, 0, 0 })), train.Options{}, -100, 1e-9},
		"a correlation matrix's twin": {throughCorrelation(quadratic(unitDiagonal(scattered(1, 10, 0, 0.3, 1).Sym(0)))),
			train.Options{}, 0, 1e-12},
		"a nearest correlation matrix": {throughCorrelation(quadratic(symmetric(1, 1, 0, 1, 1, 1, 0, 1, 1))),
			train.Options{}, 0.27856, 1e-5},
	} {
		t.Run(name, func(t *testing.T) {
			r := solved(t, c.problem, c.options)
			assert.Equal(t, model.Converged, r.Stop)
			assert.InDelta(t, c.least, r.Loss, c.by)
		})
	}
}

func unitDiagonal(m *mat.SymDense) *mat.SymDense {
	c := mat.NewSymDense(m.SymmetricDim(), nil)
	for i := range m.SymmetricDim() {
		for j := range m.SymmetricDim() {
			c.RawSymmetric().Data[i*m.SymmetricDim()+j] = m.At(i, j) / math.Sqrt(m.At(i, i)*m.At(j, j))
		}
	}
	return c
}

func TestNamedSolversAreNotTrappedByAToleranceOrAStationaryStart(t *testing.T) {
	for _, solver := range []model.Optimizer{model.RLBFGS{}, model.RCG{}, model.RTR{}, model.RSGD{Rate: 0.01}} {
		r := solved(t, leading(geometry.Stiefel{Rows: 3, Cols: 2}, diagonal(1, 2, 3)), train.Options{Optimizer: solver})
		assert.False(t, r.Stop == model.Converged && r.Loss > -5+1e-9, solver.Name())
		r = solved(t, quadratic(symmetric(2, 1, 1, 2)), train.Options{
			Optimizer: solver, Tolerance: 1e-6, Start: fromMultiple(2, 1e-9),
		})
		assert.False(t, r.Stop == model.Converged && r.Loss > 1e-6, solver.Name())
	}
}

func TestTheDefaultSlidesAlongASoftWall(t *testing.T) {
	converged := 0
	for i := range 10 {
		wall, multiple := softWall(diagonal(1, 2, 5, 10+float64(i)), 1e6)
		if r := solved(t, wall, train.Options{}); r.Stop == model.Converged {
			converged++
			assert.Less(t, distanceTo(diagonal(multiple, multiple/2, multiple/5, multiple/(10+float64(i))))(r.Point),
				1e-5)
		}
	}
	assert.GreaterOrEqual(t, converged, 6)
}

func TestAStiffPenaltyIsSolvedOrNotClaimed(t *testing.T) {
	s := withSpectrum(1, floats.LogSpan(make([]float64, 10), 1, 100)...)
	r := solved(t, fixedTrace(s, 1e12), train.Options{Start: fromMultiple(10, 0.1)})
	assert.True(t, r.Stop != model.Converged || r.Loss < 1+1e-6, "converged at %g", r.Loss)
}

// normOf is the root of a loss.
func normOf(p tasks.Problem) tasks.Problem {
	square := p.Full
	p.Full = func(x, grad tasks.Point) float64 {
		norm := math.Sqrt(square(x, grad))
		floats.Scale(0.5/max(norm, 1e-300), grad.Matrices.Data)
		return norm
	}
	return p
}

func TestAnEndNamesItsLikelyCause(t *testing.T) {
	a := scattered(1, 10, 0, 0.3, 1).Sym(0)
	changed := func(change func(x, grad []float64, loss float64) float64) tasks.Problem {
		p := quadratic(a)
		full := p.Full
		p.Full = func(x, grad tasks.Point) float64 { return change(x.Matrices.Data, grad.Matrices.Data, full(x, grad)) }
		return p
	}
	for name, c := range map[string]struct {
		problem tasks.Problem
		says    string
	}{
		"a norm":       {normOf(quadratic(a)), "kink"},
		"no least":     {gmmlCost(mat.NewSymDense(10, nil), a), "no minimum"},
		"no bottom":    {spectral(a, func(p, _, _ float64) (_, _, _, _ float64) { return -p, -1, 0, 0 }), "no minimum"},
		"a slow slope": {spectral(a, func(_, _, l float64) (_, _, _, _ float64) { return -l, 0, 0, -1 }), "no minimum"},
		"a wrong gradient": {changed(func(_, grad []float64, loss float64) float64 {
			for k := range grad {
				grad[k] += grad[k]*float64(min(1, k%11)) + 0.1
			}
			return loss
		}), "check the gradient"},
		"a loss that turns NaN": {changed(func(x, _ []float64, loss float64) float64 {
			return loss + 0*math.Sqrt(0.5-x[1]/a.At(0, 1))
		}), "not finite"},
	} {
		t.Run(name, func(t *testing.T) {
			r := solved(t, c.problem, train.Options{})
			assert.NotEqual(t, model.Converged, r.Stop)
			require.Len(t, r.Notes, 1)
			assert.ErrorContains(t, r.Notes[0], c.says)
			assert.Less(t, r.Calls, 1500)
		})
	}
}

// mixture is the likelihood of three Gaussians in the plane, each lifted to a 3 × 3 matrix, with the logits of their
// weights.
func mixture() tasks.Problem {
	random, rows := rand.New(rand.NewPCG(1, 54)), mat.NewDense(1000, 3, nil)
	for i := range 1000 {
		u, v := random.NormFloat64(), random.NormFloat64()
		switch {
		case i < 100:
			rows.SetRow(i, []float64{-4 + math.Sqrt(3)*u, 1 + v, 1})
		case i < 700:
			rows.SetRow(i, []float64{u, u + math.Sqrt2*v, 1})
		default:
			rows.SetRow(i, []float64{2 + u/math.Sqrt2, -1 + v/math.Sqrt2, 1})
		}
	}
	one := geometry.AffineInvariant{Dim: 3}
	return onParts(geometry.Product(one, one, one, geometry.Euclidean{Rows: 2}),
		func(x []*mat.Dense) (loss float64, gradients []*mat.Dense) {
			logits := append(slices.Clone(x[3].RawMatrix().Data), 0)
			floats.AddConst(-floats.LogSumExp(logits), logits)
			shares, images, inverses := mat.NewDense(1000, 3, nil), make([]*mat.Dense, 3), make([]*mat.Dense, 3)
			for j := range 3 {
				inverses[j] = inverseOf(x[j])
				images[j] = times(rows, inverses[j])
				for i, logDet := 0, math.Log(mat.Det(x[j])); i < 1000; i++ {
					shares.Set(i, j, logits[j]-(logDet+floats.Dot(rows.RawRowView(i), images[j].RawRowView(i)))/2)
				}
			}
			for i := range 1000 {
				sum := floats.LogSumExp(shares.RawRowView(i))
				loss -= sum
				shares.SetRow(i, mapped(shares.RawRowView(i), func(v float64) float64 { return math.Exp(v - sum) }))
			}
			byLogits := mat.NewDense(3, 1, nil)
			for j := range 3 {
				share, weighted := mat.Col(nil, j, shares), new(mat.Dense)
				weighted.Apply(func(i, _ int, v float64) float64 { return v * share[i] / 2 }, images[j])
				inverses[j].Scale(floats.Sum(share)/2, inverses[j])
				inverses[j].Sub(inverses[j], times(weighted.T(), images[j]))
				byLogits.Set(j, 0, 1000*math.Exp(logits[j])-floats.Sum(share))
			}
			return loss, append(inverses, byLogits)
		})
}

func TestLogitsAreNotThrownFar(t *testing.T) {
	p, best := mixture(), 0.0
	for seed := range uint64(20) {
		random := dice{rand.New(rand.NewPCG(seed, 54))}
		var start tasks.Point
		for range 3 {
			start.Parts = append(start.Parts,
				stackOf(t, withSpectrum(random.Uint64(), 1+random.Float64(), 1+random.Float64(), 1+random.Float64())))
		}
		start.Parts = append(start.Parts, batch.Of([]float64{random.NormFloat64(), random.NormFloat64()}, 1, 2, 1))
		if seed == 0 {
			best = solved(t, p, train.Options{Start: start, Optimizer: model.RLBFGS{}}).Loss
		}
		r := solved(t, p, train.Options{Start: start})
		assert.Equal(t, model.Converged, r.Stop, seed)
		assert.Less(t, r.Loss, best+1e-6, seed)
		assert.Less(t, floats.Norm(r.Point.Parts[3].Data, math.Inf(1)), 3.0, seed)
	}
}

// strictSphere refuses any start that is not exactly on it, as its own steps seldom are.
type strictSphere struct{ geometry.Geometry }

func (strictSphere) Place(x geometry.Point) error {
	if floats.Dot(x.Value, x.Value) != 1 {
		return errors.New("the length is not 1")
	}
	return nil
}

func TestTheDefaultInAGeometryThatRefusesRounding(t *testing.T) {
	p := leading(geometry.Sphere(6), withSpectrum(1, 1, 2, 3, 4, 5, 6))
	p.Geometry = strictSphere{p.Geometry}
	r := solved(t, p, train.Options{})
	assert.Equal(t, model.Converged, r.Stop)
	assert.InDelta(t, -6, r.Loss, 1e-12)
}
