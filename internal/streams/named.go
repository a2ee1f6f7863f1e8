package streams

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/geometry"
)

var (
	truth      = []float64{4, 1, 0, 1, 0.5, 0, 0, 0, 2}
	truthRoot  = []float64{2, 0, 0, 0.5, 0.5, 0, 0, 0, math.Sqrt2}
	start      = []float64{1.2, 0.2, 0.2, 0.2, 1.2, 0.2, 0.2, 0.2, 1.2}
	indefinite = []float64{1, 2, 0, 2, 1, 0.5, 0, 0.5, 0.3}
)

func rowsOf(r *rand.Rand, n int) batch.Matrices {
	rows := batch.New(1, n, 3)
	batch.Mul(rows, normals(r, n, 3), square(truthRoot).T())
	return rows
}

func scatter(r *rand.Rand) []float64 { return secondMoment(rowsOf(r, 32)) }

// fitted is the stream of a covariance's likelihood, on the scatters that draw gives.
func fitted(name string, optimum []float64, draw func(r *rand.Rand, t int) []float64) Stream {
	gradient := func(x []float64, r *rand.Rand, t int) []float64 { return likelihood(x, draw(r, t)) }
	return Stream{name, geometry.AffineInvariant{Dim: 3}, start, gradient, distanceFrom(optimum)}
}

// stretched is fitted, for the usual scatters times a factor.
func stretched(name string, mean float64, factor func(r *rand.Rand, t int) float64) Stream {
	return fitted(
		name,
		scaled(mean, truth),
		func(r *rand.Rand, t int) []float64 { return scaled(factor(r, t), scatter(r)) },
	)
}

// exact is the stream of |X − target|².
func exact(name string, target []float64, miss func([]float64) float64) Stream {
	gradient := func(x []float64, _ *rand.Rand, _ int) []float64 { return scaled(2, minus(x, target)) }
	return Stream{name, geometry.AffineInvariant{Dim: 3}, start, gradient, miss}
}

// The names of the streams that are held to other bounds than the rest.
const (
	Plain      = "plain"
	OneInFifty = "data in one batch of 50"
	WithNaN    = "NaN in one of 20"
)

// Named returns streams of 3 × 3 matrices that have one trait each.
func Named() []Stream {
	plain := stretched(Plain, 1, func(*rand.Rand, int) float64 { return 1 })
	after := func(step int, factor float64) func(*rand.Rand, int) float64 {
		return func(_ *rand.Rand, t int) float64 { return math.Pow(factor, float64(min(t/step, 1))) }
	}

	seldom, withNaN := plain, plain
	seldom.Name, withNaN.Name = "seldom used, with decay", WithNaN
	seldom.Gradient = func(x []float64, r *rand.Rand, t int) []float64 {
		return floats.AddScaledTo(make([]float64, 9), scaled(1e-6, x), chance(r, 0.1), plain.Gradient(x, r, t))
	}
	withNaN.Gradient = func(x []float64, r *rand.Rand, t int) []float64 {
		factor := 1.0
		if chance(r, 0.95) == 0 {
			factor = math.NaN()
		}
		return scaled(factor, plain.Gradient(x, r, t))
	}

	anyScale := exact("exact, any scale", nil, shapeError)
	anyScale.Gradient = shapeGradient

	return []Stream{
		plain,
		fitted("one row", truth, func(r *rand.Rand, _ int) []float64 { return secondMoment(rowsOf(r, 1)) }),
		fitted("rare flag", []float64{0.003, 0, 0, 0, 1, 0, 0, 0, 1}, flagged),
		stretched("data in one batch of 5", 1, func(r *rand.Rand, _ int) float64 { return 5 * chance(r, 0.2) }),
		stretched(OneInFifty, 1, func(r *rand.Rand, _ int) float64 { return 50 * chance(r, 0.02) }),
		seldom,
		stretched("unshuffled", 5, func(_ *rand.Rand, t int) float64 { return float64(1 + 8*(t/50%2)) }),
		fitted(
			"heavy tails",
			truth,
			func(r *rand.Rand, _ int) []float64 { return secondMoment(withHeavyTails(r, rowsOf(r, 32))) },
		),
		stretched(
			"one corrupt batch",
			1,
			func(r *rand.Rand, t int) float64 { return after(200, 1e12)(r, t) / after(201, 1e12)(r, t) },
		),
		withNaN,
		stretched("a jump", 30, after(2000, 30)),
		exact("exact", truth, distanceFrom(truth)),
		exact("exact, from the optimum", minus(start, scaled(-1e-12, truth)), distanceFrom(start)),
		exact("exact, singular optimum", indefinite, ProjectionError(indefinite)),
		anyScale,
	}
}

// flagged has a first column that is 1 in 0.3% of the rows, and else 0.
func flagged(r *rand.Rand, _ int) []float64 {
	rows := normals(r, 32, 3)
	for row := range slices.Chunk(rows.Data, 3) {
		row[0] = chance(r, 0.003)
	}
	return secondMoment(rows)
}

// ProjectionError is the distance from the semidefinite matrix that is nearest to b.
func ProjectionError(b []float64) func(x []float64) float64 {
	vectors, nearest := square(b).Clone(), square(b).Clone()
	values := make([]float64, vectors.Rows)
	_ = batch.SymEig(values, vectors, square(b)) // b is finite

	for i, v := range values {
		values[i] = max(v, 0)
	}
	batch.Spectral(nearest, vectors, values)
	return func(x []float64) float64 { return floats.Distance(x, nearest.Data, 2) }
}

func shapeOf(x []float64) []float64 { return scaled(1/square(x).Sym(0).Trace(), x) }

// shapeGradient is that of |X/tr X − T/tr T|².
func shapeGradient(x []float64, _ *rand.Rand, _ int) []float64 {
	miss := minus(shapeOf(x), shapeOf(truth))
	floats.AddScaled(miss, -floats.Dot(miss, shapeOf(x)), batch.Identity(1, 3).Data)
	return scaled(2/square(x).Sym(0).Trace(), miss)
}

// shapeError also counts a scale that has drifted by more than e⁵.
func shapeError(x []float64) float64 {
	drift := math.Abs(math.Log(square(x).Sym(0).Trace()))
	return distanceFrom(shapeOf(truth))(shapeOf(x)) + max(0, drift-5)
}
