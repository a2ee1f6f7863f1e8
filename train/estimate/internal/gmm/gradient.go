package gmm

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

// A form gives coordinates to the components, whose factors are L = base·R. The solver's point has the
// form's matrices, and a vector that holds the form's numbers and then the logits of the weights.
type form struct {
	base  batch.Matrices
	start tasks.Point
	// factors sets r from a point, with NaN where there is none.
	factors func(r batch.Matrices, x tasks.Point)
	// gradient fills in grad from the gradients with respect to R and to RR'.
	gradient func(grad tasks.Point, byFactor, byProduct batch.Matrices)
}

// lifted is the geodesically convex reformulation: a component is one SPD matrix. Seen from the start's
// factors it begins at I, which leaves the geometry as it is and keeps the matrices well conditioned.
func lifted(m Model, _ []float64) form {
	return form{
		base:     m.Factors,
		start:    tasks.Point{Matrices: batch.Identity(m.Factors.N, m.Factors.Rows)},
		factors:  func(r batch.Matrices, x tasks.Point) { _ = batch.Cholesky(r, x.Matrices) },
		gradient: func(grad tasks.Point, _, byProduct batch.Matrices) { copy(grad.Matrices.Data, byProduct.Data) },
	}
}

// separate keeps the usual parameters of the standardised columns: an SPD covariance and a Euclidean mean.
func separate(m Model, spread []float64) form {
	k, d := m.Factors.N, len(spread)
	means, r := euclidean(m, spread, func(int) int { return 1 })
	roots := batch.New(k, d, d)
	for i := range k {
		matrixAt(roots, i).Copy(corner(matrixAt(r, i)))
	}
	covariances := batch.New(k, d, d)
	batch.MulSym(covariances, roots, roots.T())

	return form{
		base:  means.base,
		start: tasks.Point{Matrices: covariances, Vector: means.start.Vector},
		factors: func(r batch.Matrices, x tasks.Point) {
			means.factors(r, x)
			roots := batch.New(k, d, d)
			_ = batch.Cholesky(roots, x.Matrices)
			for i := range k {
				corner(matrixAt(r, i)).Copy(matrixAt(roots, i))
			}
		},
		gradient: func(grad tasks.Point, byFactor, byProduct batch.Matrices) {
			means.gradient(grad, byFactor, byProduct)
			for i := range k {
				matrixAt(grad.Matrices, i).Copy(corner(matrixAt(byProduct, i)))
			}
		},
	}
}

// cholesky has no geometry: the means and the entries of L in Σ = LL' are free numbers.
func cholesky(m Model, spread []float64) form {
	c, _ := euclidean(m, spread, func(row int) int { return row + 1 })
	return c
}

// euclidean returns the form whose numbers are the first free(i) entries of each row i of R, in units of
// the columns' spreads, and the R of m. Its one matrix is idle, and there only because a point needs one.
func euclidean(m Model, spread []float64, free func(row int) int) (form, batch.Matrices) {
	width, r := len(spread)+1, m.Factors.Clone()
	var places []int // in R, of each number
	var units, start []float64
	for k, weight := range m.Weights {
		for i := 1; i < width; i++ {
			at := (k*width + i) * width
			floats.Scale(1/spread[i-1], r.Data[at:at+width])
			for j := range free(i) {
				places = append(places, at+j)
				units = append(units, unit(weight))
				start = append(start, r.Data[at+j]/unit(weight))
			}
		}
	}

	return form{
		base:  diagonalFactor(spread),
		start: tasks.Point{Matrices: batch.Identity(1, 1), Vector: start},
		factors: func(r batch.Matrices, x tasks.Point) {
			for i, at := range places {
				r.Data[at] = units[i] * x.Vector[i]
			}
		},
		gradient: func(grad tasks.Point, byFactor, _ batch.Matrices) {
			clear(grad.Matrices.Data)
			for i, at := range places {
				grad.Vector[i] = units[i] * byFactor.Data[at]
			}
		},
	}, r
}

// unit is the length of a Euclidean coordinate of a component with this weight. With the matrices weighted
// likewise, light and heavy components are equally curved, and a gradient step resembles one of EM.
func unit(weight float64) float64 { return 1 / math.Sqrt(2*weight) }

// A lossInForm is the negated objective in a form's coordinates.
type lossInForm struct {
	*objective
	form
	origin Model
}

func (l lossInForm) problem(ctx context.Context) (tasks.Problem, tasks.Point) {
	logits := make([]float64, len(l.origin.Weights)) // which are measured from the origin's
	start := tasks.Point{Matrices: l.start.Matrices, Vector: slices.Concat(l.start.Vector, logits)}
	p := tasks.Problem{
		Name: "gmm", Dim: start.Matrices.Rows, Matrices: start.Matrices.N, Vector: len(start.Vector),
		Full: func(x, grad tasks.Point) float64 { return l.loss(ctx, x, grad) },
	}
	if p.Matrices == len(l.origin.Weights) {
		p.Weights = l.origin.Weights
	}
	return p, start
}

// at returns the model of a point, and its R.
func (l lossInForm) at(x tasks.Point) (Model, batch.Matrices) {
	r := batch.Identity(l.origin.Factors.N, l.origin.Factors.Rows)
	l.factors(r, x)
	m := Model{l.origin.Centre, make([]float64, r.N), r.Clone()}
	batch.Mul(m.Factors, l.base, r)

	for k, weight := range l.origin.Weights {
		m.Weights[k] = math.Log(weight) + unit(weight)*x.Vector[len(l.start.Vector)+k]
	}
	floats.AddConst(-floats.LogSumExp(m.Weights), m.Weights)
	batch.Exp(m.Weights, m.Weights)
	return m, r
}

func (l lossInForm) loss(ctx context.Context, x, grad tasks.Point) float64 {
	m, r := l.at(x)
	e, err := l.evaluate(ctx, m)
	if err != nil {
		return math.NaN()
	}
	if grad.Matrices.Data == nil {
		return -e.value
	}

	// With E = (mass·I − moments)/n, the gradient is R⁻ᵀE for R and R⁻ᵀER⁻¹/2 for RR'.
	n, votes := l.rows(), floats.Sum(e.votes)
	floats.Scale(-1/n, e.moments.Data)
	for k, weight := range m.Weights {
		dense.AddDiagonal(e.moments.Slice(k, k+1), e.mass[k]/n)
		grad.Vector[len(l.start.Vector)+k] = unit(l.origin.Weights[k]) * (weight*votes - e.votes[k]) / n
	}

	inverse := r.Clone()
	batch.InvertLower(inverse, r)
	byFactor, byProduct := r.Clone(), r.Clone()
	batch.Mul(byFactor, inverse.T(), e.moments)
	batch.MulSym(byProduct, byFactor, inverse)
	floats.Scale(0.5, byProduct.Data)
	l.gradient(grad, byFactor, byProduct)
	return -e.value
}

// descend runs a solver from m in the coordinates of a form.
func (o *objective) descend(
	ctx context.Context, m Model, c form, solver model.Optimizer, w *watch,
) (evaluation, error) {
	l := lossInForm{o, c, m}
	p, start := l.problem(ctx)
	running, stop := context.WithCancel(ctx)
	defer stop()

	w.done(math.Inf(-1))
	result, err := train.Minimize(running, p, train.Options{
		Optimizer: solver, Start: start, Steps: w.limit, Tolerance: w.tolerance, NoRemaining: true,
		OnStep: func(it *model.Iterate) {
			here, _ := l.at(it.Point())
			if w.done(-it.Loss()) || it.Guarded() || o.collapse(here) != nil {
				stop()
			}
		},
	})
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return evaluation{}, err
	}

	w.converged = w.converged || result.Stop == model.Converged
	m, _ = l.at(result.Point)
	return o.evaluate(ctx, m)
}
