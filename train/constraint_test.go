package train_test

import (
	"context"
	"fmt"
	"math"
	"math/cmplx"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
	"github.com/spdopt/spdopt/train"
)

// traceAndDet is tr(AX) − b·logdet X.
func traceAndDet(a mat.Matrix, b float64) tasks.Problem {
	d, _ := a.Dims()
	return tasks.Func(d, func(x, grad *mat.SymDense) float64 {
		loss, gradient := times(a, x).Trace(), mat.DenseCopyOf(a)
		if b != 0 {
			logDet, _ := mat.LogDet(x)
			inverse := inverseOf(x)
			inverse.Scale(b, inverse)
			gradient.Sub(gradient, inverse)
			loss -= b * logDet
		}
		if grad != nil {
			setUpper(grad, gradient)
		}
		return loss
	})
}

// between bounds a function whose gradient is left to differences.
func between(lower float64, f func(x *mat.SymDense) float64, upper float64) train.Constraint {
	return train.Constraint{Lower: []float64{lower}, Upper: []float64{upper},
		Values: func(x tasks.Point, values []float64) { values[0] = f(x.Matrices.Sym(0)) }}
}

func traceOf(b float64) train.Constraint { return between(b, (*mat.SymDense).Trace, b) }

func subjectTo(c ...train.Constraint) train.Options { return train.Options{Constraints: c} }

func ExampleConstraint() {
	// The largest determinant, given the trace and a least covariance.
	p := tasks.Func(2, func(x, grad *mat.SymDense) float64 {
		det := mat.Det(x)
		if grad != nil {
			grad.CopySym(mat.NewSymDense(2,
				[]float64{-x.At(1, 1) / det, x.At(0, 1) / det, x.At(0, 1) / det, -x.At(0, 0) / det}))
		}
		return -math.Log(det)
	})
	r, err := train.Minimize(context.Background(), p, train.Options{Constraints: []train.Constraint{{
		Lower: []float64{2, 0.5}, Upper: []float64{2, math.Inf(1)},
		Values: func(x tasks.Point, values []float64) {
			values[0], values[1] = x.Matrices.Sym(0).Trace(), x.Matrices.Sym(0).At(0, 1)
		},
	}}})
	fmt.Printf("%v %.4f %.4f %v\n", r.Stop, r.Point.Matrices.Data, r.Multipliers, err)
	// Output: converged [1.0000 0.5000 0.5000 1.0000] [[-1.3333 1.3333]] <nil>
}

func TestConstrainedOptima(t *testing.T) {
	s, zero, one := withSpectrum(1, 1, 4, 9, 16), mat.NewDense(4, 4, nil), mat.NewDiagDense(4, []float64{1, 1, 1, 1})
	det := func(x *mat.SymDense) float64 { return mat.Det(x) }
	sum := func(x *mat.SymDense) float64 { return mat.Sum(x) }
	// It is the trace near the start, and passes for linear there.
	bent := func(x *mat.SymDense) float64 { return x.Trace() + math.Pow(max(0, x.At(0, 0)-2), 3) }
	for name, c := range map[string]struct {
		p                 tasks.Problem
		c                 train.Constraint
		least, multiplier float64
	}{
		"least eigenvalue": {traceAndDet(s, 0), traceOf(1), 1, 1},
		"tiny trace":       {traceAndDet(zero, 1), traceOf(4e-12), -4 * math.Log(1e-12), -1e12},
		"huge trace":       {traceAndDet(zero, 1), traceOf(4e9), -4 * math.Log(1e9), -1e-9},
		"determinant":      {traceAndDet(s, 0), between(1, det, 1), 4 * math.Sqrt(24), math.Sqrt(24)},
		"with its gradient": {traceAndDet(s, 0), train.Bounded(traceAndDet(zero, -1).Full, 0, math.Inf(1)),
			4 * math.Sqrt(24), math.Sqrt(24)},
		"from the optimum": {traceAndDet(one, 1), traceOf(8), 8 - 4*math.Log(2), 0.5},
		"not binding":      {traceAndDet(s, 1), between(0, (*mat.SymDense).Trace, 100), 4 + math.Log(576), 0},
		"bent":             {traceAndDet(zero, 1), between(0, bent, 40), -math.Log(3 * 12 * 12 * 12), -1.0 / 12},
		"only singular": {nearest(geometry.AffineInvariant{Dim: 4}, []float64{1}, one),
			between(0, sum, 0), 1, math.NaN()},
		"a zero variance": {nearest(geometry.AffineInvariant{Dim: 4}, []float64{1}, one),
			between(0, func(x *mat.SymDense) float64 { return x.At(0, 0) }, 0), 1, math.NaN()},
	} {
		r, err := train.Minimize(t.Context(), c.p, subjectTo(c.c))
		require.NoError(t, err, name)
		assert.Equal(t, model.Converged, r.Stop, name)
		assert.InEpsilon(t, c.least, r.Loss, 1e-7, name)
		assert.LessOrEqual(t, r.Violation, 1e-7*max(1, c.c.Lower[0]), name)
		if !math.IsNaN(c.multiplier) {
			assert.InDelta(t, c.multiplier, r.Multipliers[0][0], 1e-5*math.Abs(c.multiplier), name)
		}
	}
}

func TestTheRelaxedCutOfAPentagon(t *testing.T) {
	cost := mat.NewSymDense(5, nil)
	for i := range 5 {
		cost.SetSym(i, i, -0.5)
		cost.SetSym(i, (i+1)%5, 0.25)
	}
	ones := []float64{1, 1, 1, 1, 1}
	diagonal := train.Constraint{Lower: ones, Upper: ones, Values: func(x tasks.Point, values []float64) {
		for i := range values {
			values[i] = x.Matrices.Data[6*i]
		}
	}}
	for g, o := range map[geometry.Geometry]train.Options{
		nil: subjectTo(diagonal), geometry.Correlation{Dim: 5}: {}, geometry.Correlation{Dim: 5, Rank: 2}: {},
	} {
		p := traceAndDet(cost, 0)
		p.Geometry = g
		r, err := train.Minimize(t.Context(), p, o)
		require.NoError(t, err)
		assert.Equal(t, model.Converged, r.Stop)
		assert.InDelta(t, -(25+5*math.Sqrt(5))/8, r.Loss, 1e-7)
	}
}

// The least ellipsoid around some axes, and points between them, has those axes.
func TestTheLeastEllipsoid(t *testing.T) {
	axes := mat.NewDense(3, 3, []float64{1e3, 1, 0, 500, -1, 1e-3, 0, 2, 2e-3})
	var all []train.Constraint
	for i, mix := range append([][]float64{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}},
		slices.Collect(slices.Chunk(normalRows(30, 3, 0, 1, 1).RawMatrix().Data, 3))...) {
		if i >= 3 {
			floats.Scale(0.9/floats.Norm(mix, 2), mix)
		}
		point := times(mat.NewDense(1, 3, mix), axes)
		all = append(all, train.Bounded(traceAndDet(times(point.T(), point), 0).Full, math.Inf(-1), 1))
	}
	r := minimized(t, traceAndDet(mat.NewDense(3, 3, nil), 1), subjectTo(all...))
	assert.Equal(t, model.Converged, r.Stop)
	assert.InDelta(t, 2*math.Log(math.Abs(mat.Det(axes))), r.Loss, 1e-7)
	assert.InDeltaSlice(t, append([]float64{-1, -1, -1}, make([]float64, 30)...), slices.Concat(r.Multipliers...), 1e-5)
}

func TestEndsThatAreNoOptimum(t *testing.T) {
	p, corner := traceAndDet(withSpectrum(1, 1, 2, 3), 1), func(x *mat.SymDense) float64 { return x.At(0, 1) }
	for violation, all := range map[float64][]train.Constraint{
		1: {traceOf(-1)}, 5e-4: {traceOf(1), traceOf(1.001)}, 0.1: {traceOf(1), between(0.6, corner, 9)},
	} {
		r, err := train.Minimize(t.Context(), p, subjectTo(all...))
		require.NoError(t, err)
		assert.Equal(t, model.Infeasible, r.Stop)
		assert.InEpsilon(t, violation, r.Violation, 0.01)
	}
	r, err := train.Minimize(t.Context(), traceAndDet(symmetric(-1, 0, 0, -1), 0), subjectTo(between(0, corner, 0)))
	require.NoError(t, err)
	assert.ErrorContains(t, r.Notes[0], "no minimum")
	for limit := 1; limit < 60; limit += 2 {
		r, err := train.Minimize(t.Context(), p, train.Options{
			Constraints: []train.Constraint{traceOf(1)}, L1: train.L1(p, 0.1), Calls: limit,
		})
		require.NoError(t, err)
		assert.Equal(t, model.CallLimit, r.Stop)
		assert.LessOrEqual(t, r.Calls, limit)
		offDiagonal := floats.Norm(r.Point.Flat(), 1) - r.Point.Matrices.Sym(0).Trace()
		assert.InDelta(t, p.Full(r.Point, tasks.Point{})+0.1*offDiagonal, r.Loss, 1e-12, limit)
	}
}

func TestWhatConstraintsRefuse(t *testing.T) {
	p := traceAndDet(symmetric(1, 0, 0, 1), 1)
	for want, o := range map[string]train.Options{
		"there is none": subjectTo(between(2, (*mat.SymDense).Trace, 1)),
		"not that of its": subjectTo(train.Bounded(func(x, grad tasks.Point) float64 {
			return -p.Full(x, grad)
		}, 0, 1)),
		"needs its":       subjectTo(train.Constraint{}),
		"is not finite":   subjectTo(between(0, func(*mat.SymDense) float64 { return math.NaN() }, 1)),
		"not negative":    {L1: train.L1(p, -1)},
		"has 1 weights":   {L1: tasks.Point{Vector: []float64{1}}},
		"on mini-batches": {L1: train.L1(p, 1), Optimizer: model.RSGD{}},
	} {
		_, err := train.Minimize(t.Context(), inOneBatch(p), o)
		assert.ErrorContains(t, err, want)
	}
}

func TestTheGraphicalLassoByItsPenalty(t *testing.T) {
	var s mat.SymDense
	stat.CorrelationMatrix(&s, table(t, "breast_cancer").Rows, nil)
	p := traceAndDet(&s, 1)
	for alpha, want := range map[float64][2]float64{
		0.3: {17.1553677, 626}, 0.1: {1.2909465, 568}, 0.01: {-22.3685360, 310}, 0.001: {-34.1998265, 128},
	} {
		r := minimized(t, p, train.Options{L1: train.L1(p, alpha)})
		assert.Equal(t, model.Converged, r.Stop)
		assert.InDelta(t, want[0], r.Loss, 1e-7)
		assert.EqualValues(t, want[1], floats.Count(func(v float64) bool { return v == 0 }, r.Point.Flat()))
	}
}

func TestAPenaltyGivesExactZeros(t *testing.T) {
	for name, c := range map[string]struct {
		g            geometry.Geometry
		target, want []float64
		size         float64
	}{
		"a vanishing variable": {geometry.AffineInvariant{Dim: 3}, []float64{3, 2, 0.2, 2, 3, 0.1, 0.2, 0.1, -1},
			[]float64{3, 1.5, 0, 1.5, 3, 0, 0, 0, 0}, 1},
		"a singular optimum": {geometry.AffineInvariant{Dim: 3}, []float64{1, 2.5, 0.2, 2.5, 1, 0.1, 0.2, 0.1, 1},
			[]float64{1.5, 1.5, 0, 1.5, 1.5, 0, 0, 0, 1}, 1},
		"a tiny matrix": {geometry.AffineInvariant{Dim: 3}, []float64{3, 2, 0.2, 2, 3, 0.1, 0.2, 0.1, 1},
			[]float64{3, 1.5, 0, 1.5, 3, 0, 0, 0, 1}, 1e-12},
		"nothing left": {geometry.Euclidean{Rows: 2, Cols: 2},
			[]float64{0.1, -0.2, 0.3, 0.4}, []float64{0, 0, 0, 0}, 1},
		"tiny numbers": {geometry.Euclidean{Rows: 2, Cols: 2}, []float64{1, -2, 0.3, 0.4},
			[]float64{0.5, -1.5, 0, 0}, 1e-10},
	} {
		floats.Scale(c.size, c.target)
		p := nearest(c.g, []float64{c.size}, mat.NewDense(c.g.Parts()[0].Rows, c.g.Parts()[0].Cols, c.target))
		r, err := train.Minimize(t.Context(), p, train.Options{L1: train.L1(p, 1/c.size)})
		require.NoError(t, err)
		assert.Equal(t, model.Converged, r.Stop, name)
		for i, v := range r.Point.Flat() {
			if c.want[i] != 0 || i == 8 {
				assert.InDelta(t, c.want[i], v/c.size, 1e-6, name)
			} else {
				assert.Zero(t, v, name)
			}
		}
	}
}

func TestAHermitianUnknown(t *testing.T) {
	target := []complex128{2, 1 - 1i, 1 + 1i, 3}
	p := tasks.HermitianFunc(2, func(m, grad []complex128) (loss float64) {
		for i, z := range m {
			loss, grad[i] = loss+math.Pow(cmplx.Abs(z-target[i]), 2), 2*(z-target[i])
		}
		return loss
	})
	check, err := tasks.CheckGradient(p, tasks.CheckOptions{})
	require.NoError(t, err)
	assert.True(t, check.OK)
	for i, z := range spd.HermitianOf(minimized(t, p, train.Options{}).Point.Matrices).Data {
		assert.Less(t, cmplx.Abs(z-target[i]), 1e-7)
	}
}

// Below a determinant of 1 its term is bounded, so the loss gains by a collapse from which the constraint cannot pull
// the matrix back.
func TestAFixedDeterminantOfAnySize(t *testing.T) {
	for seed := range uint64(12) {
		values := floats.Span(make([]float64, 5+seed), 1, 1+float64(seed%3))
		d, want := float64(len(values)), stat.GeometricMean(values, nil)
		logDet := traceAndDet(mat.NewDense(len(values), len(values), nil), -1).Full
		det := func(x, grad tasks.Point) float64 {
			value := math.Exp(logDet(x, grad))
			floats.Scale(value, grad.Matrices.Data)
			return value
		}
		p, o := traceAndDet(withSpectrum(seed, values...), 0), subjectTo(train.Bounded(det, 1, 1))
		o.Start = tasks.Point{Matrices: batch.Identity(1, len(values))}
		floats.Scale(math.Pow(10, float64(seed%4)-1), o.Start.Matrices.Data)
		r, err := train.Minimize(t.Context(), p, o)
		require.NoError(t, err)
		assert.Equal(t, model.Converged, r.Stop, seed)
		assert.InEpsilon(t, d*want, r.Loss, 1e-7, seed)
		assert.InEpsilon(t, want, r.Multipliers[0][0], 1e-4, seed)
	}
}

func TestASaddleOfTheConstraintsIsNoProofOfInfeasibility(t *testing.T) {
	product := func(x *mat.SymDense) float64 { return x.At(0, 1) * x.At(1, 2) * x.At(0, 2) }
	r, err := train.Minimize(t.Context(), traceAndDet(withSpectrum(1, 1, 2, 3), 1),
		subjectTo(between(0.1, product, 0.1)))
	require.NoError(t, err)
	assert.Less(t, r.Violation, 1e-8)
}

func TestALossThatDependsOnTheBasisIsRefusedForASpan(t *testing.T) {
	p := tasks.Problem{Geometry: geometry.Grassmann{Rows: 3, Cols: 2}, Full: func(x, grad tasks.Point) float64 {
		grad.SetFlat([]float64{0, 1, 0, 0, 0, 0}[:len(grad.Flat())])
		return x.Flat()[1]
	}}
	_, err := train.Minimize(t.Context(), p, train.Options{Start: p.View([]float64{1, 0, 0, 1, 0, 0})})
	assert.ErrorContains(t, err, "Stiefel")
}
