package vi

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

// A Density sets the logarithm of a density at each row of points, and its gradient.
type Density func(logs []float64, gradients, points batch.Matrices)

// mostAtOnce limits the points of one call, so that a density may hold something for each point and each datum.
const mostAtOnce = 256

// A target is a density with a budget.
type target struct {
	ctx     context.Context
	density Density
	calls   int
	limit   int // of calls, by the end of the present stage of the fit
	seed    uint64
	random  *rand.Rand

	stochastic bool // it has given two values at one point
}

// room is the number of calls that are left.
func (t *target) room() int {
	if t.ctx.Err() != nil {
		return 0
	}
	return t.limit - t.calls
}

// at evaluates some points. A logarithm is NaN, and its gradient zero, unless both are finite and there was room.
func (t *target) at(points batch.Matrices) (logs []float64, gradients batch.Matrices) {
	logs = slices.Repeat([]float64{math.NaN()}, points.Rows)
	gradients = batch.New(1, points.Rows, points.Cols)
	if t.room() < points.Rows || !num.AllFinite(points.Data) {
		return logs, gradients
	}

	atOnce := mostAtOnce
	if t.stochastic { // the points of one call may share a mini-batch, whose noise no mean over them takes out
		atOnce = 2
	}
	for from := 0; from < points.Rows && t.ctx.Err() == nil; from += atOnce {
		to := min(from+atOnce, points.Rows)
		t.density(logs[from:to], dense.Range(gradients, from, to), dense.Range(points, from, to).Clone())
		t.calls += to - from
	}

	for i := range logs {
		gradient := dense.Row(gradients, i)
		if !num.Finite(logs[i] + floats.Sum(gradient)) {
			logs[i] = math.NaN()
			clear(gradient)
		}
	}
	return logs, gradients
}

// one evaluates a point, as at does.
func (t *target) one(x []float64) (log float64, gradient []float64) {
	logs, gradients := t.at(asRow(x))
	return logs[0], gradients.Data
}

// A comparison of p with a Gaussian q has r = log p − log q at some draws. Where the fit is perfect, r is constant.
type comparison struct {
	z         batch.Matrices // the draws, in q's coordinates
	ratios    []float64      // r, or −Inf where p is not finite
	slopes    batch.Matrices // m, the gradient of r in those coordinates, or zero where p is not finite
	gradients batch.Matrices // of log p, in its own
}

func (t *target) compare(q Gaussian, z batch.Matrices) comparison {
	logs, gradients := t.at(q.At(z))
	c := comparison{z: z, ratios: logs, gradients: gradients, slopes: dense.Product(gradients, q.Root, batch.Mul)}
	floats.Add(c.slopes.Data, z.Data)

	peak := q.logPeak()
	for i, log := range logs {
		draw, slope := dense.Row(z, i), dense.Row(c.slopes, i)
		c.ratios[i] = log - peak + halfSquare(draw)
		if !num.Finite(c.ratios[i] + floats.Norm(slope, 1)) {
			c.ratios[i] = math.Inf(-1)
			clear(slope)
		}
	}
	return c
}
