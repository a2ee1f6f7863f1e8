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

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
)

// riccati is ‖XAX − B‖².
func riccati(a, b *mat.SymDense) tasks.Problem {
	return tasks.Func(a.SymmetricDim(), func(x, grad *mat.SymDense) float64 {
		miss := times(x, a, x)
		miss.Sub(miss, b)
		if grad != nil {
			g := times(miss, x, a)
			g.Add(g, mat.DenseCopyOf(g.T()))
			g.Scale(2, g)
			setUpper(grad, g)
		}
		return math.Pow(mat.Norm(miss, 2), 2)
	})
}

// atSizeFifty has everyday problems, from the identity.
func atSizeFifty(t testing.TB) []known {
	const d = 50
	one := func(spread float64, seed uint64) *mat.SymDense { return scattered(1, d, 0, spread, seed).Sym(0) }
	mean := meanOf(t, scattered(20, d, 0.5, 0.2, 1), 1)
	mean.Draw, mean.Start = nil, nil
	a, x := one(0.04, 3), one(0.04, 4)
	b := mat.NewSymDense(d, nil)
	setUpper(b, times(x, a, x))
	return []known{
		{name: "Karcher mean", problem: mean, least: mean.Optimum()},
		{name: "Tyler", problem: elliptical(times(normalRows(400, d, 0, 1, 1), one(0.1, 2)), false, tyler(d)),
			least: math.NaN()},
		{name: "Riccati", problem: riccati(a, b)},
		kronecker(one(0.1, 5), scattered(1, 10, 0, 0.3, 6).Sym(0)),
	}
}

// With -v this prints the counts of docs/solvers.md.
func TestTheDefaultIsFrugal(t *testing.T) {
	for i, c := range atSizeFifty(t) {
		var losses []float64
		full := c.problem.Full
		c.problem.Full = func(x, grad tasks.Point) float64 {
			losses = append(losses, full(x, grad))
			return losses[len(losses)-1]
		}
		r := solved(t, c.problem, train.Options{})
		assert.Equal(t, model.Converged, r.Stop, c.name)
		assert.Len(t, losses, r.Calls, c.name)
		assert.LessOrEqual(t, r.Calls, []int{23, 34, 90, 44}[i], c.name)
		first := slices.IndexFunc(losses, func(loss float64) bool { return loss <= r.Loss+1e-10 }) + 1
		rough := solved(t, c.problem, train.Options{Tolerance: 1e-5})
		assert.Equal(t, model.Converged, rough.Stop, c.name)
		assert.Less(t, rough.Calls, r.Calls, c.name)
		t.Logf("%s: %d calls, within 1e-10 after %d, and %d with a tolerance", c.name, r.Calls, first, rough.Calls)
	}
}

func TestTheTestUsesTheProblemsHessian(t *testing.T) {
	p := quadratic(withSpectrum(1, floats.LogSpan(make([]float64, 12), 1e-3, 1e4)...))
	byDifferences := solved(t, p, train.Options{})
	p.Hessian = func(_, direction, product tasks.Point) {
		floats.ScaleTo(product.Matrices.Data, 2, direction.Matrices.Data)
	}
	r := solved(t, p, train.Options{})
	assert.Equal(t, model.Converged, r.Stop)
	assert.Less(t, r.Loss, 1e-12)
	assert.Less(t, r.Calls, byDifferences.Calls/2)
}

func TestABudgetBoundsEveryCall(t *testing.T) {
	general, err := model.Pretrained()
	require.NoError(t, err)
	for _, solver := range []model.Optimizer{
		nil, model.RLBFGS{}, model.RTR{}, model.RSGD{}, model.RSVRG{Rate: 0.1}, general,
	} {
		for _, budget := range []int{1, 2, 3, 7, 20, 60} {
			p, calls, least := meanOf(t, scattered(40, 6, 1, 2, 1), 4), 0, math.Inf(1)
			full, draw := p.Full, p.Draw
			p.Full = func(x, grad tasks.Point) float64 {
				calls++
				loss := full(x, grad)
				least = min(least, loss)
				return loss
			}
			p.Draw = func(key uint64) tasks.Loss {
				return func(x, grad tasks.Point) float64 {
					calls++
					return draw(key)(x, grad)
				}
			}
			r := solved(t, p, train.Options{Optimizer: solver, Calls: budget})
			name := fmt.Sprintf("%T with %d", solver, budget)
			assert.Equal(t, calls, r.Calls, name)
			assert.LessOrEqual(t, calls, budget, name)
			assert.Contains(t, []model.Stop{model.CallLimit, model.Converged}, r.Stop, name)
			assert.InEpsilon(t, full(r.Point, tasks.Point{}), r.Loss, 1e-12, name)
			if solver == nil {
				assert.InEpsilon(t, least, r.Loss, 1e-12, name)
			}
		}
	}
}

// A line search may pass a low point, overshoot, and be cut short there.
func TestAtALimitTheDefaultReturnsItsBestPoint(t *testing.T) {
	for _, d := range []int{2, 3} {
		for budget := 3; budget < 60; budget++ {
			p, _ := softWall(diagonal(floats.Span(make([]float64, d), 1, 5)...), 1e4)
			full, least := p.Full, math.Inf(1)
			p.Full = func(x, grad tasks.Point) float64 {
				loss := full(x, grad)
				least = min(least, loss)
				return loss
			}

			r := solved(t, p, train.Options{Calls: budget})
			assert.InDelta(t, least, r.Loss, 1e-12, "d = %d, %d calls", d, budget)
		}
	}
}

func TestARunOnMiniBatchesTakesAboutACallAStep(t *testing.T) {
	general, err := model.Pretrained()
	require.NoError(t, err)
	withFull := meanOf(t, scattered(40, 3, 1, 0.5, 1), 4)
	p := withFull
	p.Full = nil

	for _, solver := range []model.Optimizer{nil, general, model.RAdam{Rate: 0.1}} {
		for _, n := range []int{10, 50, 1000} {
			r := solved(t, p, train.Options{Optimizer: solver, Steps: n})
			assert.Equal(t, n, r.Steps)
			assert.LessOrEqual(t, r.Calls, n+n/10+3, "%T", solver)

			r = solved(t, p, train.Options{Optimizer: solver, Calls: n})
			assert.GreaterOrEqual(t, r.Steps, n-n/10-3, "%T", solver)
			assert.LessOrEqual(t, r.Calls, n)
		}

		r := solved(t, p, train.Options{Optimizer: solver, Calls: 50, Tolerance: 1e-3})
		assert.Greater(t, r.Steps, 40, "%T with a tolerance", solver)
	}

	assert.Less(t, solved(t, withFull, train.Options{Optimizer: general, Steps: 10}).Calls, 25)
}

func TestTheSearchForAStepSizeLeavesCallsForTheRun(t *testing.T) {
	p := meanOf(t, scattered(40, 3, 1, 0.5, 1), 4)
	p.Full = nil
	for _, calls := range []int{50, 300} {
		r := solved(t, p, train.Options{Optimizer: model.RSGD{}, Calls: calls})
		assert.Greater(t, r.Steps, calls/3)
		assert.Less(t, r.Loss, r.StartLoss)
	}
}

func TestOneStepOfTheDefaultHidesNoWork(t *testing.T) {
	r := solved(t, nearness(t, 8, 1e4), train.Options{Steps: 1})
	assert.Less(t, r.Calls, 8)
	assert.ErrorContains(t, r.Notes[0], "more steps")
}

// studentRows is the likelihood of a Student t's scatter, over many rows. It adds the rows that it reads to a count.
func studentRows(n, d, size int, read *int) tasks.Problem {
	const freedom = 4.0
	random := rand.New(rand.NewPCG(1, 2))
	rows := times(normalRows(n, d, 0, 1, 1), scattered(1, d, 0, 0.4, 2).Sym(0))
	for i := range n {
		floats.Scale(math.Sqrt(freedom/2/(random.ExpFloat64()+random.ExpFloat64())), rows.RawRowView(i))
	}
	on := func(x batch.Matrices) tasks.Loss {
		return func(at, grad tasks.Point) float64 {
			*read += x.Rows
			m, images := at.Matrices.Sym(0), x.Clone()
			inverse, loss := inverseOf(m), math.Log(mat.Det(m))
			batch.Mul(images, x, batch.Of(inverse.RawMatrix().Data, 1, d, d))
			for i := range x.Rows {
				image := images.Data[i*d:][:d]
				value, slope := student(freedom, d)(floats.Dot(image, x.Data[i*d:][:d]))
				loss += value / float64(x.Rows)
				floats.Scale(math.Sqrt(slope/float64(x.Rows)), image)
			}
			if !grad.IsZero() {
				batch.MulSym(grad.Matrices, images.T(), images)
				floats.SubTo(grad.Matrices.Data, inverse.RawMatrix().Data, grad.Matrices.Data)
			}
			return loss
		}
	}
	all := batch.Of(rows.RawMatrix().Data, n, 1, d)
	return tasks.Problem{Dim: d, Samples: n, Batch: size, Full: on(batch.Of(all.Data, 1, n, d)),
		Draw: func(key uint64) tasks.Loss {
			random, index := rand.New(rand.NewPCG(key, 1)), make([]int, size)
			for i := range index {
				index[i] = random.IntN(n)
			}
			return on(batch.Of(all.Take(index).Data, 1, size, d))
		}}
}

func TestWherePassesAreDearMiniBatchesDoTheCheapPart(t *testing.T) {
	const n = 200_000
	var read int
	p := studentRows(n, 10, 32, &read)
	// passes gives those that a solver has taken when it first evaluates a point within 1e-4 of the least.
	passes := func(solver model.Optimizer) (float64, train.Result) {
		var losses, taken []float64
		watched := p
		watched.Full, read = func(x, grad tasks.Point) float64 {
			losses, taken = append(losses, p.Full(x, grad)), append(taken, 0)
			taken[len(taken)-1] = float64(read) / n
			return losses[len(losses)-1]
		}, 0
		r := solved(t, watched, train.Options{Optimizer: solver})
		require.Equal(t, model.Converged, r.Stop)
		return taken[slices.IndexFunc(losses, func(loss float64) bool { return loss < r.Loss+1e-4 })], r
	}
	own, r := passes(nil)
	named, exact := passes(model.RLBFGS{})
	t.Logf("within 1e-4 after %.1f passes, and rlbfgs after %.1f; converged after %d calls", own, named, r.Calls)
	assert.InDelta(t, exact.Loss, r.Loss, 1e-10)
	assert.Less(t, own, named)
}
