package vi

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
)

// A Density sets the logarithm of a density at each row of points, and its gradient.
type Density func(logs []float64, gradients, points batch.Matrices)

// A target is a density with a budget.
type target struct {
	ctx          context.Context
	density      Density
	calls, limit int
	random       *rand.Rand
}

// at evaluates some points. A logarithm is NaN unless it and its gradient are finite, and there was room for all.
func (t *target) at(points batch.Matrices) (logs []float64, gradients batch.Matrices) {
	logs, gradients = slices.Repeat([]float64{math.NaN()}, points.Rows), batch.New(1, points.Rows, points.Cols)
	if t.room() < points.Rows || !finite(floats.Sum(points.Data)) {
		return logs, gradients
	}
	t.calls += points.Rows
	t.density(logs, gradients, points.Clone())
	for i := range logs {
		if row := gradients.Data[i*points.Cols:][:points.Cols]; !finite(logs[i] + floats.Sum(row)) {
			logs[i] = math.NaN()
			clear(row)
		}
	}
	return logs, gradients
}

func (t *target) one(x []float64) (float64, []float64) {
	logs, gradients := t.at(batch.Of(x, 1, 1, len(x)))
	return logs[0], gradients.Data
}

// room is the number of calls that are left.
func (t *target) room() int {
	if t.ctx.Err() != nil {
		return 0
	}
	return t.limit - t.calls
}

// logRatios returns log p − log q at the draws of q that the rows z give, which is −Inf where p is not finite.
func (t *target) logRatios(q Gaussian, z batch.Matrices) []float64 {
	ratios, _ := t.at(q.At(z))
	for i, log := range ratios {
		if ratios[i] = log - q.LogDensity(z.Data[i*z.Cols:][:z.Cols]); math.IsNaN(log) {
			ratios[i] = math.Inf(-1)
		}
	}
	return ratios
}

// check refuses a gradient that is wrong at a draw of q. It believes a difference only if those over steps ten times as long and as
// short confirm it, so that neither a kink nor a density in single precision is blamed.
func (t *target) check(q Gaussian) error {
	const tolerance = 0.01 // of the usual slope
	d := len(q.Mean)
	z, along := Noise(1, d, t.random), Noise(1, d, t.random)
	floats.Scale(0.3, z.Data)
	x, direction := q.At(z).Data, Gaussian{make([]float64, d), q.Root}.At(along).Data
	log, gradient := t.one(x)
	slope, usual := floats.Dot(gradient, direction), floats.Norm(floats.MulTo(gradient, gradient, direction), 2)
	var found []float64
	for h := 0.1; h > 1e-9 && finite(log); h /= 10 {
		logs, _ := t.at(batch.Of(slices.Concat(floats.AddScaledTo(make([]float64, d), x, h, direction), floats.AddScaledTo(make([]float64, d), x, -h, direction)), 1, 2, d))
		difference := (logs[0] - logs[1]) / (2 * h)
		miss := math.Abs(difference - slope)
		if found = append(found, difference); miss <= tolerance*min(usual, math.Abs(slope)+usual/math.Sqrt(float64(d))) {
			return nil
		}
		if last := found[max(0, len(found)-3):]; len(last) == 3 && difference != 0 && slices.Max(last)-slices.Min(last) < miss/10 {
			return fault.Inputf("the gradient is wrong: along a random direction it gives the slope %.4g, and the log density has %.4g; "+
				"check that it is the gradient of the logarithm, with its sign", slope, difference)
		}
	}
	return nil
}
