package spd

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/krylov"
	"github.com/spdopt/spdopt/ops/batch"
)

// newton holds the cost of an affine-invariant or Stein mean,
//
//	Σ_i w_i Σ_j φ(l_ij),  with φ(l) = l² or log cosh(l/2),
//
// where l_ij are the logarithms of the eigenvalues of matrix i as seen from the current point. The eigenvectors that
// give the gradient also give the Hessian, by products alone. So Newton's method costs little more a step than the
// usual fixed point, takes a third of the steps, and converges on widely spread matrices.
type newton struct {
	stein    bool
	factors  batch.Matrices
	weights  []float64
	vectors  batch.Matrices // of each matrix, seen from the point last evaluated
	kernels  batch.Matrices // each matrix's weighted Hessian, which acts entrywise in its eigenbasis
	cost     []float64
	residual float64
	descent  batch.Matrices // minus the gradient, in the frame
	pulls    batch.Matrices // if it has room, each matrix's term of descent
}

// longestStep bounds the eigenvalues of a step. Far from its data the Stein cost is nearly linear, and a
// Newton step nearly unbounded.
const longestStep = 16

func newNewton(l batch.Matrices, weights []float64, metric Metric) *newton {
	return &newton{
		stein: metric == Stein, factors: l, weights: weights,
		vectors: like(l), kernels: like(l), cost: make([]float64, l.N),
	}
}

// An iterate is a point of the search for a mean.
type iterate struct {
	at             frame
	cost, residual float64
}

func newtonMean(ctx context.Context, p pile, start batch.Matrices, o MeanOptions) (r MeanResult, err error) {
	if p.isSample() && o.Start == nil {
		if start, err = sampleMean(ctx, p, start, o); err != nil {
			return MeanResult{}, err
		}
	}
	n := newNewton(p.l, p.weights, o.Metric)
	x, err := n.evaluateAll(ctx, p, frameOf(start))
	if err != nil {
		return MeanResult{}, err
	}

	moved := true
	for x.residual > o.Tolerance && r.Steps < o.MaxSteps && moved {
		if x, moved, err = n.step(ctx, p, x, o.Tolerance); err != nil {
			return MeanResult{}, err
		}
		if moved {
			r.Steps++
		}
	}
	if math.IsNaN(x.residual) {
		return MeanResult{}, errTooFar
	}

	r.Matrix = gram(x.at.a).Sym(0)
	r.Variance, r.Residual = x.cost, x.residual
	r.Converged = x.residual <= o.Tolerance || !moved && x.residual < roundingLimit
	return r, nil
}

var errTooFar = fault.Inputf("the matrices are too far apart for float64; check that they are in the same units")

// sampleMean returns the factor of a rough mean of the sample alone. To start there saves a pass over the whole pile.
func sampleMean(ctx context.Context, p pile, start batch.Matrices, o MeanOptions) (batch.Matrices, error) {
	rough := MeanOptions{Metric: o.Metric, Tolerance: 1e-2, MaxSteps: o.MaxSteps}
	r, err := newtonMean(ctx, pile{factored: p.factored, weights: p.weights}, start, rough)
	if err != nil {
		return start, err
	}
	if nearer, err := factorsOf(r.Matrix); err == nil {
		return nearer, nil
	}
	return start, nil
}

// step halves Newton's step until it leads to a better point, and reports whether it found one.
func (n *newton) step(ctx context.Context, p pile, from iterate, tolerance float64) (iterate, bool, error) {
	const mostTries = 30
	direction, err := n.direction(ctx, tolerance)
	if err != nil {
		return from, false, err
	}

	t := min(1, longestStep/floats.Norm(direction.values, math.Inf(1)))
	for try := range mostTries {
		next, err := n.evaluateAll(ctx, p, from.at.moved(direction, t))
		if err != nil {
			return from, false, err
		}
		if next.improvesOn(from) {
			return next, true, nil
		}
		if try > 1 && from.residual < roundingLimit { // so close, a step that fails has met rounding
			break
		}
		t /= 2
	}
	return from, false, nil
}

// improvesOn lets the gradient decide near the mean, where the cost changes by less than its rounding error.
func (x iterate) improvesOn(before iterate) bool {
	noise := 1e-9*before.cost + 1e-18
	lower := x.cost < before.cost-noise
	flatter := x.cost <= before.cost+noise && x.residual < 0.9*before.residual
	return lower || flatter
}

// evaluateAll is evaluate, but for a sample the cost and the gradient are those of the whole pile. The Hessian of a few
// hundred matrices is near enough to that of all for each step to gain two digits.
func (n *newton) evaluateAll(ctx context.Context, p pile, at frame) (iterate, error) {
	if err := n.evaluate(ctx, at); err != nil || !p.isSample() {
		return iterate{at, floats.Sum(n.cost), n.residual}, err
	}

	cost := 0.0
	clear(n.descent.Data)
	err := p.each(ctx, func(piece factored, weights []float64) error {
		part := &newton{stein: n.stein, factors: piece.l, weights: weights, cost: make([]float64, piece.l.N)}
		err := part.evaluate(ctx, at)
		cost += floats.Sum(part.cost)
		floats.Add(n.descent.Data, part.descent.Data)
		return err
	})
	n.residual = norm(n.descent.Data)
	return iterate{at, cost, n.residual}, err
}

// evaluate finds the cost and the gradient at a point, and the Hessian if there is room for that.
func (n *newton) evaluate(ctx context.Context, at frame) (err error) {
	n.descent, err = sumChunks(ctx, n.factors, func(c *chunk, descent batch.Matrices) {
		n.evaluateChunk(c, at, descent)
	})
	n.residual = norm(n.descent.Data)
	return err
}

// steinTerms returns the S-divergence, replaces each logarithm l by the slope 2 tanh(l/2), and fills the
// kernel with w (1 - tanh(l_j/2) tanh(l_k/2)), kept just positive.
func steinTerms(kernel, logs []float64, w float64) float64 {
	divergence, d := sDivergence(logs), len(logs)
	for j := range d {
		logs[j] = 2 * math.Tanh(logs[j]/2)
		for k := range j + 1 {
			h := w * (1 + 1e-12 - logs[j]*logs[k]/4)
			kernel[j*d+k], kernel[k*d+j] = h, h
		}
	}
	return divergence
}

// evaluateChunk sets descent to Σ w·V'·diag(slopes)·V, where V has a matrix's eigenvectors as rows. The slopes are the
// logarithms themselves, or for Stein's cost 2 tanh(l/2).
func (n *newton) evaluateChunk(c *chunk, at frame, descent batch.Matrices) {
	d := at.a.Rows
	wantsHessian := n.kernels.N > 0
	vectors, kernels := c.c, c.a // which are scratch
	if wantsHessian {
		vectors, kernels = c.of(n.vectors), c.of(n.kernels)
	}

	batch.Mul(c.a, at.w, c.of(n.factors))
	spectrum(c.ctx, c.values, vectors, c.a, c.b, false)
	exps := c.b.Data[:len(c.values)]
	batch.Exp(exps, c.values)

	for i := range vectors.N {
		w, logs := n.weights[c.lo+i], c.values[i*d:(i+1)*d]
		if n.stein {
			n.cost[c.lo+i] = w * steinTerms(kernels.At(i), logs, w)
		} else {
			if wantsHessian {
				batch.DistanceCurvatures(kernels.At(i), w, logs, exps[i*d:(i+1)*d])
			}
			n.cost[c.lo+i] = w * floats.Dot(logs, logs)
		}

		scaled, v := c.a.At(i), vectors.At(i)
		for j, slope := range logs {
			floats.ScaleTo(scaled[j*d:(j+1)*d], w*slope, v[j*d:(j+1)*d])
		}
	}

	batch.MulSym(descent, vectors.T(), c.a)
	if n.pulls.N > 0 {
		batch.MulSym(c.of(n.pulls), vectors.T(), c.a)
	}
}

// sDivergence returns Σ log cosh(l/2), without cancellation for small l or overflow for large.
func sDivergence(logs []float64) (sum float64) {
	const linear = 80 // from which on the cosh is half an exponential, to the last bit
	for _, l := range logs {
		l = math.Abs(l)
		if l > linear {
			sum += l/2 - math.Ln2
		} else {
			s := math.Sinh(l / 4) // cosh 2x = 1 + 2 sinh²x
			sum += math.Log1p(2 * s * s)
		}
	}
	return sum
}

func (n *newton) direction(ctx context.Context, tolerance float64) (eigen, error) {
	step, err := conjugateGradients(n.descent, tolerance, func(v batch.Matrices) (batch.Matrices, error) {
		return n.hessianTimes(ctx, v)
	})
	if err != nil {
		return eigen{}, err
	}

	e, err := eigenOf(step)
	if err != nil {
		return e, errTooFar
	}
	return e, nil
}

// conjugateGradients solves for a Newton step, no more exactly than the step can use: to a share of the gradient that
// falls with it, which keeps the convergence quadratic.
func conjugateGradients(
	descent batch.Matrices, tolerance float64, hessianTimes func(batch.Matrices) (batch.Matrices, error),
) (batch.Matrices, error) {
	step, residual := like(descent), norm(descent.Data)
	_, err := krylov.System{
		Times: func(dst, v []float64) error {
			product, err := hessianTimes(batch.Of(v, 1, step.Rows, step.Cols))
			copy(dst, product.Data)
			return err
		},
		Inner:  floats.Dot,
		Limit:  50,
		Enough: max(tolerance/4, residual*min(0.01, 0.01*residual)),
	}.Solve(step.Data, slices.Clone(descent.Data))
	return step, err
}

// hessianTimes is Σ V'(K∘(V·S·V'))V, over the matrices' eigenvectors V and kernels K.
func (n *newton) hessianTimes(ctx context.Context, s batch.Matrices) (batch.Matrices, error) {
	return sumChunks(ctx, n.factors, func(c *chunk, part batch.Matrices) {
		v := c.of(n.vectors)
		batch.Mul(c.a, v, s)
		batch.Mul(c.b, c.a, v.T())
		floats.Mul(c.b.Data, c.of(n.kernels).Data)
		batch.Mul(c.a, c.b, v)
		batch.MulSym(part, v.T(), c.a)
	})
}
