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

func problemOf(g geometry.Geometry, f smooth) tasks.Problem {
	return tasks.Problem{Geometry: g, Full: func(x, grad tasks.Point) float64 {
		value, gradient := f(x.Flat())
		grad.SetFlat(gradient)
		return value
	}}
}

// within holds a function of the flat point between bounds. Its gradient is left to differences.
func within(lower float64, f func(x []float64) float64, upper float64) train.Constraint {
	return train.Constraint{
		Lower:  []float64{lower},
		Upper:  []float64{upper},
		Values: func(x tasks.Point, values []float64) { values[0] = f(x.Flat()) },
	}
}

func zero(f func(x []float64) float64) train.Constraint        { return within(0, f, 0) }
func nonNegative(f func(x []float64) float64) train.Constraint { return within(0, f, math.Inf(1)) }

// ballIn is |x/u − 2|²/2.
func ballIn(u ...float64) smooth {
	return func(x []float64) (float64, []float64) {
		value, gradient := ball([]float64{2, 2})(floats.DivTo(x, x, u))
		return value, floats.DivTo(gradient, gradient, u)
	}
}

func TestOptimaAmongOddScales(t *testing.T) {
	plane, space := geometry.Euclidean{Rows: 2}, geometry.Euclidean{Rows: 3}
	pair := geometry.AffineInvariant{Dim: 2}
	identity, huge := []float64{1, 0, 0, 1}, []float64{1e8, 0, 0, 1e8}

	type constraints = []train.Constraint
	belowUnits := constraints{
		nonNegative(func(x []float64) float64 { return 1 - x[0]/1e-8 }),
		nonNegative(func(x []float64) float64 { return 1 - x[1] }),
	}
	halfCovariance := zero(func(x []float64) float64 { return x[1] - 0.5 })
	above := func(centre float64) train.Constraint {
		return nonNegative(func(x []float64) float64 { return x[1] - (x[0]-centre)*(x[0]-centre) })
	}

	for name, c := range map[string]struct {
		space             geometry.Geometry
		loss              smooth
		constraints       constraints
		l1, start         []float64
		want, multipliers []float64
		nearZero          float64 // an error allowed in any entry
	}{
		"a small unknown": {
			space: plane, loss: ballIn(1e-8, 1), constraints: belowUnits, start: []float64{0, 0},
			want: []float64{1e-8, 1}, multipliers: []float64{1, 1},
		},
		"a small unknown, from far": {
			space: plane, loss: ballIn(1e-8, 1), constraints: belowUnits, start: []float64{1, 1},
			want: []float64{1e-8, 1}, multipliers: []float64{1, 1},
		},
		"a small unknown's penalty": {
			space: plane, loss: ballIn(1e-8, 1), l1: []float64{1e8, 1}, start: []float64{0, 0},
			want: []float64{1e-8, 1},
		},
		"a weight that forces a zero": {
			space: plane, loss: ballIn(1, 1), l1: []float64{1e12, 1}, start: []float64{0, 0},
			want: []float64{0, 1},
		},
		"a small entry": {
			space: pair, loss: ball(huge), constraints: constraints{halfCovariance}, start: huge,
			want: []float64{1e8, 0.5, 0.5, 1e8}, multipliers: []float64{1},
		},
		"a small entry's bound": {
			space: pair, loss: ball(huge), start: huge,
			constraints: constraints{nonNegative(func(x []float64) float64 { return x[1] - 0.5 })},
			want:        []float64{1e8, 0.5, 0.5, 1e8}, multipliers: []float64{1},
		},
		"a small entry beside a great force": {
			space: pair, loss: ball(huge), start: identity,
			constraints: constraints{halfCovariance, zero(func(x []float64) float64 { return x[0] + x[3] - 1e8 })},
			want:        []float64{5e7, 0.5, 0.5, 5e7}, multipliers: []float64{1, -5e7},
		},
		"a small entry's penalty": {
			space: pair, loss: ball([]float64{1e8, 2, 2, 1e8}), l1: []float64{0, 0.5, 0.5, 0}, start: huge,
			want: []float64{1e8, 1.5, 1.5, 1e8},
		},
		"an offset": {
			space: space, loss: ball([]float64{1e6 + 2, 2, -1}), start: []float64{0, 0, 0},
			constraints: constraints{
				nonNegative(func(x []float64) float64 { return 1e6 + 1 - x[0] }),
				nonNegative(func(x []float64) float64 { return 1 - x[1] }),
				nonNegative(func(x []float64) float64 { return x[2] - 1e-12 }),
			},
			want: []float64{1e6 + 1, 1, 1e-12}, multipliers: []float64{1, 1, 1},
		},
		"a bound at zero, beside an offset": {
			space: plane, loss: ball([]float64{1e8, 2}), start: []float64{0, 0},
			constraints: constraints{
				nonNegative(func(x []float64) float64 { return 5e7 - x[0] }),
				nonNegative(func(x []float64) float64 { return -x[1] }),
			},
			want: []float64{5e7, 0}, multipliers: []float64{5e7, 2}, nearZero: 1e-6,
		},
		"a penalty, beside an offset": {
			space: plane, loss: ball([]float64{1e8, 2}), l1: []float64{1e7, 0.5}, start: []float64{0, 0},
			want: []float64{9e7, 1.5},
		},
		"a tiny bound to leave, beside an offset": {
			space: plane, loss: ball([]float64{1e6 + 2, 1}), start: []float64{0, 0},
			constraints: constraints{
				nonNegative(func(x []float64) float64 { return 1e6 + 1 - x[0] }),
				nonNegative(func(x []float64) float64 { return x[1] - 1e-12 }),
			},
			want: []float64{1e6 + 1, 1},
		},
		"a slope that the constant hides": {
			space: plane, loss: entry(2, 1), constraints: constraints{above(-1e9), above(3e9)}, start: []float64{0, 0},
			want: []float64{1e9, 4e18}, multipliers: []float64{0.5, 0.5},
		},
		"a number that only another one sizes": {
			space: plane, loss: linear([]float64{1, 0}), start: []float64{0, 0},
			constraints: constraints{
				nonNegative(func(x []float64) float64 { return x[0] - 1 }),
				zero(func(x []float64) float64 { return x[0] - x[1]/1e12 }),
			},
			want: []float64{1, 1e12},
		},
		"a slack that costs next to nothing": {
			space: space, start: []float64{0, 0, 0},
			loss: func(x []float64) (float64, []float64) {
				value, gradient := ball([]float64{3, 1})(x[:2])
				return value + 1e-14*x[2], append(gradient, 1e-14)
			},
			constraints: constraints{
				zero(func(x []float64) float64 { return x[0] - x[1] + x[2] }),
				nonNegative(func(x []float64) float64 { return x[2] }),
				zero(func(x []float64) float64 { return x[0] + x[1] - 4 }),
			},
			want: []float64{2, 2, 0}, multipliers: []float64{-1, 1}, nearZero: 1e-7,
		},
		"a linear loss, from far above its bounds": {
			space: pair, loss: linear([]float64{2, 1, 1, 2}), start: identity,
			constraints: constraints{
				nonNegative(func(x []float64) float64 { return x[0] - 1e-9 }),
				nonNegative(func(x []float64) float64 { return x[3] - 1e-9 }),
			},
			want: []float64{1e-9, -1e-9, -1e-9, 1e-9}, multipliers: []float64{1, 1},
		},
		"a rank, from a start with a row of zeros": {
			space: geometry.BuresWasserstein{Reference: batch.Identity(1, 2), Rank: 1},
			loss:  linear([]float64{2, 1, 1, 2}), start: []float64{1, 0, 0, 0},
			constraints: constraints{zero(func(x []float64) float64 { return x[0] + x[3] - 2e-9 })},
			want:        []float64{1e-9, -1e-9, -1e-9, 1e-9}, multipliers: []float64{1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := problemOf(c.space, c.loss)
			o := train.Options{Constraints: c.constraints, Start: p.View(c.start)}
			if c.l1 != nil {
				o.L1 = p.View(c.l1)
			}

			r := solved(t, p, o)
			require.Equal(t, model.Converged, r.Stop)
			for j, x := range r.Point.Flat() {
				assert.InDelta(t, c.want[j], x, max(1e-6*math.Abs(c.want[j]), c.nearZero), "entry %d", j)
			}
			for i, want := range c.multipliers {
				assert.InEpsilon(t, want, r.Multipliers[i][0], 1e-4, "multiplier %d", i)
			}
		})
	}
}

// The greatest ellipse in a triangle has π/√27 of its area.
func TestTheGreatestEllipseInATriangleOfAnySize(t *testing.T) {
	for _, s := range []float64{1, 1e-5, 1e-6, 1e9} {
		// The ellipse is the points Bu + d with |u| ≤ 1.
		inside := func(a, b, bound float64) train.Constraint {
			return nonNegative(func(x []float64) float64 {
				return bound - a*x[4] - b*x[5] - math.Hypot(a*x[0]+b*x[1], a*x[2]+b*x[3])
			})
		}
		p := problemOf(geometry.Product(geometry.AffineInvariant{Dim: 2}, geometry.Euclidean{Rows: 2}), barrier(0, 2))

		r := solved(t, p, subjectTo(inside(-1, 0, 0), inside(0, -1, 0), inside(0.6, 0.8, s)))
		assert.Equal(t, model.Converged, r.Stop, s)
		assert.InEpsilon(t, s*s/0.96/math.Sqrt(27), math.Exp(-r.Loss), 1e-7, s)
	}
}

// The nearest matrix, with a penalty, is the soft threshold if that is positive definite. In about one case of eight,
// and in all of these, an entry ends so near to a jump of its term's curvature that the solver cannot test the point.
func TestAKinkNextToTheMinimumIsNoStall(t *testing.T) {
	for _, seed := range []uint64{4, 5, 15, 24} {
		rows := times(normalRows(40, 5, 0, 1, seed), diagonal(1, 2, 4, 8, 16))
		target := times(rows.T(), rows).RawMatrix().Data
		p := quadratic(mat.NewSymDense(5, target))
		weights := train.L1(p, 2*slices.Sorted(slices.Values(mapped(target, math.Abs)))[10])

		r := solved(t, p, train.Options{L1: weights})
		assert.Equal(t, model.Converged, r.Stop, seed)
		for j, w := range weights.Flat() {
			want := math.Copysign(max(0, math.Abs(target[j])-w/2), target[j])
			size := math.Sqrt(target[j/5*6] * target[j%5*6])
			assert.InDelta(t, want, r.Point.Flat()[j], 1e-5*size, seed)
		}
	}
}

func TestALassoIsFrugal(t *testing.T) {
	const n = 50
	r := dice{rand.New(rand.NewPCG(1, 5))}
	for _, c := range []struct{ nonZero, most int }{{0, 200}, {5, 620}} {
		p := newPlanted(r, geometry.Euclidean{Rows: n}, r.normals(c.nonZero), make([]float64, n-c.nonZero))
		p.penalise()
		problem := problemOf(p.space, p.plant(r.ridges(n, square)).loss)

		end := solved(t, problem, train.Options{L1: problem.View(p.weights)})
		assert.Equal(t, model.Converged, end.Stop)
		assert.InDeltaSlice(t, p.answer, end.Point.Flat(), 1e-6)
		assert.Less(t, end.Calls, c.most)
	}
}

// counted returns c with a count of the calls of its values, and of its gradients.
func counted(c train.Constraint) (watched train.Constraint, values, gradients *int) {
	watched = c
	values, gradients = new(int), new(int)
	watched.Values = func(x tasks.Point, dst []float64) {
		*values++
		c.Values(x, dst)
	}
	if c.Gradients != nil {
		watched.Gradients = func(x tasks.Point, dst []tasks.Point) {
			*gradients++
			c.Gradients(x, dst)
		}
	}
	return watched, values, gradients
}

func TestTheLimitOfCallsHoldsEachConstraint(t *testing.T) {
	const free = 5 // numbers of the point
	space := geometry.Product(geometry.AffineInvariant{Dim: 2}, geometry.Euclidean{Rows: 2})
	p := problemOf(space, ball([]float64{1, 0, 0, 1, 0, 0}))
	far := problemOf(space, ball([]float64{9, 5, 5, 9, 9, 9})).Full

	for _, limit := range []int{1, 2, 3, 5, 8, 13, 21, 34, 55} {
		for _, differenced := range []bool{false, true} {
			c, most := train.Bounded(far, 0, 1), limit
			if differenced {
				c.Gradients, most = nil, limit*2*free
			}
			c, values, gradients := counted(c)

			r := solved(t, p, train.Options{Constraints: []train.Constraint{c}, Calls: limit})
			assert.Equal(t, model.CallLimit, r.Stop)
			assert.LessOrEqual(t, r.Calls, limit)
			assert.LessOrEqual(t, *values, most)
			assert.LessOrEqual(t, *gradients, limit)
			assert.Equal(t, p.Full(r.Point, tasks.Point{}), r.Loss)
			assert.Equal(t, max(0, far(r.Point, tasks.Point{})-1), r.Violation)
		}
	}
}

func TestALinearConstraintIsDifferencedOnce(t *testing.T) {
	const d, free = 12, 12 * 13 / 2
	p := traceAndDet(withSpectrum(1, floats.Span(make([]float64, d), 1, 9)...), 1)
	for _, trace := range []float64{1, 1e-9, 1e9} {
		c, values, _ := counted(zero(func(x []float64) float64 { return batch.Of(x, 1, d, d).Sym(0).Trace() - trace }))
		r := solved(t, p, subjectTo(c))
		assert.Equal(t, model.Converged, r.Stop, trace)
		assert.Less(t, *values, 2*free, trace)
	}
}

func TestConstraintsThatOnlyALimitMeetsEndSoon(t *testing.T) {
	p := problemOf(geometry.AffineInvariant{Dim: 2}, ball([]float64{1, 0, 0, 1}))
	form := func(v, w [2]float64, level float64) train.Constraint {
		return zero(func(x []float64) float64 {
			return v[0]*(x[0]*w[0]+x[1]*w[1]) + v[1]*(x[2]*w[0]+x[3]*w[1]) - level
		})
	}

	// A v with v'Xv = 0 has Xv = 0.
	axis, turned := [2]float64{1, 0}, [2]float64{0.6, 0.8}
	for _, level := range []float64{1, 1e-9} {
		r := solved(t, p, subjectTo(form(axis, axis, 0), form(axis, [2]float64{0, 1}, level)))
		assert.Equal(t, model.Infeasible, r.Stop, level)
		assert.Less(t, r.Steps, 2000, level)
	}

	// Here the search comes within the tolerance before rounding stops it.
	r := solved(t, p, subjectTo(form(turned, turned, 0), form(turned, axis, 1)))
	assert.Contains(t, []model.Stop{model.Infeasible, model.Stalled}, r.Stop)
	assert.Less(t, r.Steps, 10_000)
}

// credulous calls any point a minimum.
type credulous struct{}

func (credulous) Name() string { return "credulous" }

func (credulous) Start(*model.Iterate) (model.Step, error) {
	return func() error { return model.Converged }, nil
}

func TestMultipliersMustBalanceTheGradient(t *testing.T) {
	o := subjectTo(traceOf(2 + 1e-9)) // which the start meets, to the tolerance
	o.Optimizer = credulous{}
	o.Tolerance = 1e-9 // so that no other solver goes on from there
	assert.Equal(t, model.Stalled, solved(t, traceAndDet(diagonal(1, 9), 1), o).Stop)
}

func TestEachStepOfAConstrainedRunIsShownInTheUsersUnits(t *testing.T) {
	p := problemOf(geometry.Euclidean{Rows: 2}, ballIn(1e-8, 1))
	weights := []float64{1e8, 1}

	var steps int
	var last []float64
	r := solved(t, p, train.Options{L1: p.View(weights), OnStep: func(it *model.Iterate) {
		steps++
		last = it.Point().Flat()
		assert.Equal(t, steps, it.Steps())
		penalty := floats.Norm(floats.MulTo(slices.Clone(last), last, weights), 1)
		assert.InEpsilon(t, p.Full(it.Point(), tasks.Point{})+penalty, it.Loss(), 1e-12)
	}})
	assert.Equal(t, r.Steps, steps)
	assert.InEpsilonSlice(t, []float64{1e-8, 1}, last, 1e-6)
}
