package vi

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

// checkGradient refuses a gradient that is wrong at a draw of q. It believes a difference only if those over steps ten
// times as long and as short confirm it, so that neither a kink nor a density in single precision is blamed.
// It also finds out whether the density is stochastic, and then has nothing to check the gradient against.
func (t *target) checkGradient(q Gaussian) error {
	const (
		nearMean  = 0.3  // the scale of the draw
		tolerance = 0.01 // of the usual slope
		longest   = 0.1  // of the steps, in standard deviations
		shortest  = 1e-9

		jitter   = 0.01 // between two values of log p at one point, which is too little to count as noise
		rounding = 1e-6 // likewise, beside log p; a sum in single precision may be taken in any order
	)
	d := len(q.Mean)
	x := q.scaled(nearMean).At(Noise(1, d, t.random)).Data
	direction := dense.Product(Noise(1, d, t.random), q.Root.T(), batch.Mul).Data
	log, gradient := t.one(x)
	again, _ := t.one(x)
	t.stochastic = t.stochastic || math.Abs(again-log) > jitter+rounding*math.Abs(log)
	if !num.Finite(log) || t.stochastic {
		return nil
	}

	terms := floats.MulTo(gradient, gradient, direction)
	slope, usual := floats.Sum(terms), floats.Norm(terms, 2)
	allowed := tolerance * min(usual, math.Abs(slope)+usual/math.Sqrt(float64(d)))

	var found []float64
	var refusal error // a shorter step may yet agree, if the point is near a sharp peak
	for h := longest; h > shortest; h /= 10 {
		difference := t.difference(x, direction, h)
		miss := math.Abs(difference - slope)
		if miss <= allowed {
			return nil
		}

		found = append(found, difference)
		last := found[max(0, len(found)-3):]
		if len(last) == 3 && difference != 0 && slices.Max(last)-slices.Min(last) < miss/10 {
			refusal = cmp.Or(refusal, fault.Inputf("the gradient is wrong: along a random direction it gives the "+
				"slope %.4g, and the log density has %.4g; check that it is the gradient of the logarithm, with its "+
				"sign", slope, difference))
		}
	}
	return refusal
}

// difference is the slope of log p along a direction, by a central difference over ±h.
func (t *target) difference(x, direction []float64, h float64) float64 {
	points := batch.New(1, 2, len(x))
	floats.AddScaledTo(dense.Row(points, 0), x, h, direction)
	floats.AddScaledTo(dense.Row(points, 1), x, -h, direction)
	logs, _ := t.at(points)
	return (logs[0] - logs[1]) / (2 * h)
}

// neverFallsCalls is the most calls that neverFalls takes.
const neverFallsCalls = 6

// neverFalls reports whether, from one standard deviation to a million, the density falls no faster than 1/x.
// It looks both ways along q's widest axis, and on along the way that the fit has come from x0.
func (t *target) neverFalls(q Gaussian, x0 []float64) bool {
	const far = 1e6
	d := len(x0)
	widest := q.widestAxis(Noise(1, d, t.random))
	ways := [][]float64{widest, floats.ScaleTo(make([]float64, d), -1, widest)}
	if q.distance(x0) > 0 {
		ways = append(ways, unitVector(Gaussian{x0, q.Root}.Whiten(q.Mean)))
	}

	return slices.ContainsFunc(ways, func(way []float64) bool {
		z := batch.New(1, 2, d)
		copy(dense.Row(z, 0), way)
		floats.ScaleTo(dense.Row(z, 1), far, way)
		logs, _ := t.at(q.At(z))
		return logs[1] > logs[0]-math.Log(far)
	})
}

// widestAxis returns it in q's coordinates, by the power method from a row z.
func (q Gaussian) widestAxis(z batch.Matrices) []float64 {
	const rounds = 10
	for range rounds {
		z = dense.Product(dense.Product(z, q.Root.T(), batch.Mul), q.Root, batch.Mul)
		floats.Scale(1/floats.Norm(z.Data, 2), z.Data)
	}
	return z.Data
}
