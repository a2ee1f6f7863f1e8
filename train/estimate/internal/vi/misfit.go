package vi

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

// A Misfit is how one coordinate of a density differs from that of a Gaussian. The zero value is a perfect fit.
type Misfit struct {
	Coordinate int
	Shift      float64 // of the mean, in the Gaussian's standard deviations
	Stretch    float64 // the logarithm of the density's standard deviation over the Gaussian's
}

// The misfits that a user should know of. Much less could not be told from the noise of its measure.
const (
	mostShift   = 0.25
	mostStretch = 0.2
)

// size is 1 where a misfit begins to matter.
func (m Misfit) size() float64 {
	return max(math.Abs(m.Shift)/mostShift, math.Abs(m.Stretch)/mostStretch)
}

// Matters reports whether a user should be warned.
func (m Misfit) Matters() bool { return m.size() > 1 }

// moments are the mean and the mean square of a coordinate under p, in a Gaussian's standard deviations from its mean.
type moments struct{ mean, square float64 }

func momentsOf(t, weights []float64) (m moments) {
	for i, weight := range weights {
		m.mean += weight * t[i]
		m.square += weight * t[i] * t[i]
	}
	return m
}

func (m moments) misfit(coordinate int) Misfit {
	return Misfit{Coordinate: coordinate, Shift: m.mean, Stretch: math.Log(m.square-m.mean*m.mean) / 2}
}

// misfit measures the means and spreads of p in at most so many calls, and returns the coordinate in which q is worst.
// Its random numbers are the same for every seed, so that chance does not decide who is warned.
func (t *target) misfit(q Gaussian, calls int) Misfit {
	const (
		fewDimensions = 4    // in which wide draws have weight, so that importance sampling sees far into the tails
		weighedDraws  = 1000 // with fewer, its noise would raise false alarms
	)
	random := rand.New(rand.NewPCG(0, 0))
	if len(q.Mean) <= fewDimensions && calls >= weighedDraws {
		return t.misfitByWeights(q, weighedDraws, random)
	}
	return t.misfitByChain(q, calls, random)
}

func (t *target) misfitByWeights(q Gaussian, calls int, random *rand.Rand) (worst Misfit) {
	p := plan{own: calls / 4, scouts: calls / 4}
	s := t.sample(q, p, evenPairs(p.own, len(q.Mean), random), random)
	logs := make([]float64, len(s.weights))
	for i, weight := range s.weights {
		logs[i] = math.Log(weight) + s.ratios[i]
	}
	underP := softmax(logs)

	for j := range q.Mean {
		values := dense.Product(asRow(unitVector(dense.Row(q.Root, j))), s.z.T(), batch.Mul).Data
		m := momentsOf(values, underP).misfit(j)
		if m.size() > worst.size() {
			worst = m
		}
	}
	return worst
}

// misfitByChain visits each coordinate, and then again whichever may be the worst, by its upper confidence bound (Auer,
// Cesa-Bianchi and Fischer, 2002). The most visited is the answer; the largest of many rough figures is too large.
func (t *target) misfitByChain(q Gaussian, calls int, random *rand.Rand) (worst Misfit) {
	const (
		leastVisits = 30
		slight      = 0.4 // the size of misfit below which they are enough
		roughness   = 1.5 // how much too small one visit's size may be
	)
	d := len(q.Mean)
	c := t.newChain(q, random)
	visits, means := make([]float64, d), make([]moments, d)
	sizes := make([]float64, d)
	promise := slices.Repeat([]float64{math.Inf(1)}, d)

	for round := range (calls - 1) / visitCalls {
		if round >= max(d, leastVisits) && floats.Max(sizes) < slight {
			break
		}
		j := floats.MaxIdx(promise)
		seen := c.visit(j)
		visits[j]++
		means[j].mean += (seen.mean - means[j].mean) / visits[j]
		means[j].square += (seen.square - means[j].square) / visits[j]
		sizes[j] = means[j].misfit(j).size()
		promise[j] = sizes[j] + roughness/math.Sqrt(visits[j])
	}
	j := floats.MaxIdx(visits)
	return means[j].misfit(j)
}

// softmax returns weights that add up to 1, from their logarithms up to a constant.
func softmax(logs []float64) []float64 {
	weights := slices.Clone(logs)
	floats.AddConst(-floats.LogSumExp(logs), weights)
	batch.Exp(weights, weights)
	return weights
}
