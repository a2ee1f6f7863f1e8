package train

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/model"
)

const (
	beta1, beta2 = 0.9, 0.99
	clipNorm     = 1 // of the mean gradient
	outlier      = 4 // the most that a shard's gradient may exceed the median shard's
)

// adam is the meta-optimizer.
type adam struct {
	gradient, mean, square []float64
	pace                   []float64 // each weight's share of the learning rate
}

func newAdam(start *model.Learned) adam {
	rule, weights := start.Rule()
	n, paceOf := len(weights), start.Architecture().Traits().Pace
	a := adam{gradient: make([]float64, n), mean: make([]float64, n), square: make([]float64, n)}
	for i, w := range rule.Weights {
		pace := 1.0
		if paceOf != nil {
			pace = paceOf(start.Architecture().Dim, i)
		}
		a.pace = append(a.pace, slices.Repeat([]float64{pace}, len(w.Data))...)
	}
	return a
}

// gather sets the gradient to the mean over the problems of the shards whose own is finite, and returns
// their mean objective, or NaN if there are none. A run that has turned chaotic has a huge gradient that
// says nothing, so each shard's is clipped before they are added, in order.
func (a *adam) gather(shards []*shard) float64 {
	var norms []float64
	problems := 0.0
	for _, s := range shards {
		if s.report.finite() {
			norms = append(norms, s.report.norm()/float64(s.size))
			problems += float64(s.size)
		}
	}
	if len(norms) == 0 {
		return math.NaN()
	}
	slices.Sort(norms)
	limit := outlier * norms[len(norms)/2]
	objective := 0.0
	clear(a.gradient)
	for _, s := range shards {
		if !s.report.finite() {
			continue
		}
		share := 1 / problems
		if norm := s.report.norm() / float64(s.size); norm > limit && limit > 0 {
			share *= limit / norm
		}
		floats.AddScaled(a.gradient, share, s.report.gradient())
		objective += s.report.objective() / problems
	}
	return objective
}

// update moves the weights along the clipped gradient, for the t-th time.
func (a *adam) update(weights []float64, rate float64, t int) {
	clip := min(1, clipNorm/math.Sqrt(floats.Dot(a.gradient, a.gradient)))
	rate *= math.Sqrt(1-math.Pow(beta2, float64(t))) / (1 - math.Pow(beta1, float64(t)))
	gradient, mean, square := a.gradient[:len(weights)], a.mean[:len(weights)], a.square[:len(weights)]
	for i := range weights {
		g := clip * gradient[i]
		mean[i] = beta1*mean[i] + (1-beta1)*g
		square[i] = beta2*square[i] + (1-beta2)*g*g
		weights[i] -= a.pace[i] * rate * mean[i] / (math.Sqrt(square[i]) + 1e-12)
	}
}

// keepGains projects each matrix or vector of the gradient on the same one of the first weights, unless
// that is zero.
func (m *metaRun) keepGains(gradient []float64) {
	first, _ := m.start.Rule()
	for _, w := range first.Weights {
		size := 1
		for _, n := range w.Shape[max(0, len(w.Shape)-2):] {
			size *= n
		}
		for along := range slices.Chunk(w.Data, size) {
			if square := floats.Dot(along, along); square > 0 {
				floats.ScaleTo(gradient[:size], floats.Dot(gradient[:size], along)/square, along)
			}
			gradient = gradient[size:]
		}
	}
}
