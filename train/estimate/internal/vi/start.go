package vi

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
	"github.com/spdopt/spdopt/train"
)

// start returns the guess with the best bound. From far off the covariance would collapse before the mean arrives. So the first guess is
// the mode with its curvature. There may be none, as in a funnel, and so the others are points on the way there, and N(x0, I).
// It also reports whether the mode's guess is roughly right.
func (t *target) start(x0 []float64) (best Gaussian, trusted bool) {
	z, bestBound := Noise(judges, len(x0), t.random), math.Inf(-1)
	try := func(q Gaussian) (spread float64) {
		bound, spread := t.bound(q, z)
		if bound > bestBound || best.Mean == nil {
			best, bestBound = q, bound
		}
		return spread
	}
	try(standard(x0))
	path := t.climb(x0)
	trusted = try(t.curvature(path[len(path)-1], true)) < float64(len(x0))
	for back := len(path) - 1; !trusted && back > 0; {
		back /= 4
		try(t.curvature(path[back], false))
	}
	return best, trusted
}

const judges = 32 // draws, the same for every guess

// bound estimates the mean log ratio from the draws z, and says how far the largest is above that. One that is not finite counts as
// the worst of the others.
func (t *target) bound(q Gaussian, z batch.Matrices) (bound, spread float64) {
	ratios := slices.DeleteFunc(t.logRatios(q, z), func(r float64) bool { return !finite(r) })
	if len(ratios) <= z.Rows/4 {
		return math.Inf(-1), math.Inf(1)
	}
	bound = (floats.Sum(ratios) + float64(z.Rows-len(ratios))*slices.Min(ratios)) / float64(z.Rows)
	return bound, slices.Max(ratios) - bound
}

// climb returns the points of a search for the mode, which may take a third of the calls.
func (t *target) climb(x0 []float64) [][]float64 {
	d, path := len(x0), [][]float64{x0}
	p := tasks.Problem{Geometry: geometry.Euclidean{Rows: d}, Full: func(x, grad tasks.Point) float64 {
		log, gradient := t.one(x.Matrices.Data)
		grad.SetFlat(floats.ScaleTo(gradient, -1, gradient))
		return -log
	}}
	// An error leaves the path at its start, from which the other guesses are made.
	_, _ = train.Minimize(t.ctx, p, train.Options{
		Optimizer: model.RLBFGS{Memory: 100}, Start: p.View(x0), Calls: max(1, min(t.room()/3, 400+10*d)), NoRemaining: true,
		OnStep: func(it *model.Iterate) { path = append(path, it.Point().Flat()) },
	})
	return path
}

// curvature returns the Gaussian at x whose precision is the size of the Hessian, and at a mode takes Newton's steps too. The
// parameters' units are unknown, so each round measures in the standard deviations that the last one found.
func (t *target) curvature(x []float64, mode bool) Gaussian {
	const (
		rounds     = 6
		reach      = 0.1  // of the differences, in standard deviations
		leastValue = 1e-6 // of a curvature that one round believes
	)
	d, q := len(x), standard(x)
	z, hessian, values := batch.New(1, 2*d+1, d), batch.New(1, d, d), make([]float64, d)
	for i := range d {
		q.Root.Data[i*(d+1)], z.Data[i*(d+1)], z.Data[d*d+i*(d+1)] = 1e-3*max(1, 1e-6*math.Abs(x[i])), reach, -reach
	}
	for range rounds {
		logs, gradients := t.at(q.At(z))
		if !finite(floats.Sum(logs)) {
			floats.Scale(1e-2, q.Root.Data)
			continue
		}
		white, next := gradients.Clone(), Gaussian{make([]float64, d), hessian.Clone()}
		batch.Mul(white, gradients, q.Root)
		floats.Scale(1/(2*reach), floats.SubTo(hessian.Data, white.Data[d*d:][:d*d], white.Data[:d*d]))
		if batch.Symmetrize(hessian, hessian); batch.SymEig(values, hessian, hessian) != nil {
			break
		}
		for i, least := 0, max(leastValue, 1e-12*floats.Norm(values, math.Inf(1))); i < d; i++ {
			values[i] = 1 / max(math.Abs(values[i]), least)
		}
		batch.Spectral(next.Root, hessian, values)
		batch.Mul(batch.Of(next.Mean, 1, d, 1), next.Root, batch.Of(white.Data[2*d*d:], 1, d, 1))
		if batch.Cholesky(next.Root, next.Root) != nil {
			break
		}
		if !mode {
			clear(next.Mean)
		} else if log, _ := t.one(q.then(next).Mean); !(log >= logs[2*d]-1e-12*math.Abs(log)) {
			clear(next.Mean)
		}
		if q = q.then(next); slices.Min(values) > 0.7 && slices.Max(values) < 1.4 && floats.Norm(next.Mean, 2) < 1 {
			break
		}
	}
	return q
}
