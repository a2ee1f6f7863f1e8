package synthetic

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
)

func pairCount(d int) int { return 24 + 6*d }

// pushes are convex, falling functions of a squared distance, with their derivatives.
var pushes = []func(s float64) (value, slope float64){hinge, hinge, logistic}

func hinge(s float64) (value, slope float64) {
	root := math.Sqrt(s)
	gap := max(1-root, 0)
	return gap * gap, -gap / root
}

func logistic(s float64) (value, slope float64) {
	e := math.Exp(2 - 2*s)
	return math.Log1p(e), -2 * e / (1 + e)
}

// margins is metric learning: tr(MC) pulls points together, and a push holds other pairs x apart.
// As with real data, the optimum is singular or nearly so. It is planted: the pull is chosen to cancel the
// push's gradient there, and to exceed it on the null space, which makes it the minimum of a convex loss.
func margins(d int, r source) loss {
	p := pairs{r.normal(pairCount(d), d), pushes[r.IntN(len(pushes))]}
	s, rank := newScratch(new(work.Scratch), d), 1+int(float64(d-1)*r.logUniform(0.08, 1.3)+r.Float64())
	weights, optimum := exps(r.spectrum(d, r.logUniform(0.5, 5))), batch.New(1, d, d)
	rank = min(rank, d)
	size := r.logUniform(0.7, 2.5) / floats.Sum(weights[:rank])
	for i := range rank {
		optimum.Data[i*d+i] = size * weights[i]
	}
	pull := batch.New(1, d, d)
	least := p.mean(s, pull, optimum)
	floats.Scale(-1, pull.Data)
	slack := r.logUniform(0.1, 3)
	for i := rank; i < d; i++ {
		pull.Data[i*d+i] *= 1 + slack*r.Float64()
	}
	least += floats.Dot(pull.Data, optimum.Data)

	// Change to coordinates in which the pull is the mean of its own eigenvalues, times I.
	level := floats.Dot(pull.Data, s.identity.Data) / float64(d)
	floats.Scale(1/level, pull.Data)
	if batch.Cholesky(s.a, pull) != nil { // too few pairs are within the margin
		return margins(d, r)
	}
	batch.InvertLower(s.b, s.a)
	batch.Mul(s.rows, p.x, s.b.T())
	if copy(p.x.Data, s.rows.Data); r.chance(0.7) {
		batch.Mul(p.x, s.rows, r.orthogonal(d))
	}
	var start []float64
	if r.chance(0.5) { // features in any units
		start = r.centred(d, 5+25*r.Float64(), 3*r.NormFloat64())
	}
	return loss{start: start, excess: func(s *scratch, grad, m batch.Matrices) float64 {
		value := p.mean(s, grad, m) + level*floats.Dot(m.Data, s.moment.Data)
		floats.AddScaled(grad.Data, level, s.moment.Data)
		return value - least
	}}
}

type pairs struct {
	x    batch.Matrices
	push func(s float64) (value, slope float64)
}

// mean returns the mean push at m, and sets its gradient.
func (p pairs) mean(s *scratch, grad, m batch.Matrices) (mean float64) {
	n, d := p.x.Rows, p.x.Cols
	batch.Mul(s.rows, p.x, m)
	for i := range n {
		x, row := p.x.Data[i*d:][:d], s.rows.Data[i*d:][:d]
		value, slope := p.push(floats.Dot(x, row))
		mean += value / float64(n)
		floats.ScaleTo(row, slope/float64(n), x)
	}
	batch.MulSym(grad, p.x.T(), s.rows)
	return mean
}
