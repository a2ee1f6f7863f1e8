package vi

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A descent is a run of the general optimizer, in the coordinates of its start.
type descent struct {
	*target
	start    Gaussian
	stepper  *model.Stepper
	diverged bool

	draws, usual float64 // so far, and the recent mean length of their gradients
}

func (t *target) descend(start Gaussian) *descent {
	stepper, err := model.NewStepper(nil, geometry.Gaussian{Dim: len(start.Mean)}, nil)
	return &descent{target: t, start: start, stepper: stepper, diverged: err != nil}
}

// until goes on to a step, and reports whether it could.
func (run *descent) until(step int) bool {
	pairs := max(2, len(run.start.Mean)/8) // of draws; a step's cost grows with the dimension, and so should what it is told
	for !run.diverged && run.stepper.Steps() < step && run.room() >= 2*pairs {
		_, err := run.stepper.Step(run.gradient(run.stepper.Point(), pairs))
		run.diverged = err != nil
	}
	return !run.diverged && run.room() >= 2*pairs
}

func (run *descent) result() Gaussian {
	if inner, ok := gaussianOf(run.stepper.Result(), len(run.start.Mean)); ok {
		return run.start.then(inner)
	}
	return run.start
}

func gaussianOf(value []float64, d int) (Gaussian, bool) {
	q := Gaussian{slices.Clone(value[:d]), batch.New(1, d, d)}
	return q, batch.Cholesky(q.Root, batch.Of(value[d:], 1, d, d)) == nil
}

// gradient estimates that of KL(q, p) for the mean and the covariance in value.
//
// Two things take out most of its noise. It is that of log q − log p along the draws, in which nothing is left where p is Gaussian
// (Roeder, Wu and Duvenaud, 2017). And the draws come in opposite pairs, in which p's skew cancels.
func (run *descent) gradient(value []float64, pairs int) []float64 {
	const inward = 4 // the pull at a draw where p is not finite, beside that of q's own slope
	d := len(run.start.Mean)
	q, ok := gaussianOf(value, d)
	z := Noise(2*pairs, d, run.random)
	floats.ScaleTo(z.Data[pairs*d:], -1, z.Data[:pairs*d])
	logs, gradients := run.at(run.start.At(q.At(z)))
	inner, miss, lost := z.Clone(), z.Clone(), 0
	batch.Mul(inner, gradients, run.start.Root)
	batch.Mul(miss, inner, q.Root)
	for i, log := range logs {
		row, draw := miss.Data[i*d:][:d], z.Data[i*d:][:d]
		if floats.Add(row, draw); math.IsNaN(log) {
			floats.ScaleTo(row, -inward, draw)
			lost++
		} else {
			run.temper(row)
		}
	}
	if !ok || lost > pairs {
		return slices.Repeat([]float64{math.NaN()}, len(value))
	}
	gradient, inverse := make([]float64, len(value)), q.Root.Clone()
	batch.InvertLower(inverse, q.Root)
	batch.Mul(inner, miss, inverse)
	batch.Mul(miss, z, inverse)
	floats.Scale(-1/float64(2*pairs), inner.Data)
	for row := range slices.Chunk(inner.Data, d) {
		floats.Add(gradient[:d], row)
	}
	floats.Scale(0.5, miss.Data)
	batch.Mul(batch.Of(gradient[d:], 1, d, d), inner.T(), miss) // the geometry takes its symmetric part
	return gradient
}

// temper shortens a draw's gradient that is so long that it would rule the whole run, as one does where a scale is given by its
// logarithm. The limit grows as the root of the number of draws, so that its bias fades (Ionides, 2008).
func (run *descent) temper(gradient []float64) {
	const memory = 200 // draws
	length, limit := floats.Norm(gradient, 2), run.usual*max(10, math.Sqrt(run.draws)/4)
	if length > limit && limit > 0 {
		floats.Scale(limit/length, gradient)
		length = limit
	}
	run.draws++
	run.usual += (length - run.usual) / min(run.draws, memory)
}
