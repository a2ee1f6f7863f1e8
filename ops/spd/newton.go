package spd

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/krylov"
)

// newton holds the cost of an affine-invariant or Stein mean, Σ w_i Σ_j φ(l_ij), where l_ij are the
// logarithms of the eigenvalues of matrix i as seen from the current point. The eigenvectors that give
// the gradient also give the Hessian, by products alone, so Newton's method costs little more a step than
// the usual fixed point, takes a third of the steps, and converges on widely spread matrices.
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
	return &newton{stein: metric == Stein, factors: l, weights: weights, vectors: like(l), kernels: like(l), cost: make([]float64, l.N)}
}

func newtonMean(ctx context.Context, l, start batch.Matrices, o MeanOptions) (MeanResult, error) {
	n := newNewton(l, o.Weights, o.Metric)
	at := frameOf(start)
	if err := n.evaluate(ctx, at); err != nil {
		return MeanResult{}, err
	}
	r := MeanResult{Variance: floats.Sum(n.cost), Residual: n.residual}
	stalled := false
	for r.Residual > o.Tolerance && r.Steps < o.MaxSteps && !stalled {
		step, err := n.direction(ctx, o.Tolerance)
		if err != nil {
			return MeanResult{}, err
		}
		stalled = true
		t := min(1, longestStep/floats.Norm(step.values, math.Inf(1)))
		for try := 0; stalled && try < 30; try, t = try+1, t/2 {
			next := at.moved(step, t)
			if err := n.evaluate(ctx, next); err != nil {
				return MeanResult{}, err
			}
			// Near the mean the cost changes by less than its rounding error, and the gradient decides.
			cost, noise := floats.Sum(n.cost), 1e-9*r.Variance+1e-18
			if cost < r.Variance-noise || cost <= r.Variance+noise && n.residual < 0.9*r.Residual {
				at, r.Variance, r.Residual, stalled = next, cost, n.residual, false
				r.Steps++
			} else if try > 1 && r.Residual < roundingLimit {
				break
			}
		}
	}
	if math.IsNaN(r.Residual) {
		return MeanResult{}, errTooFar
	}
	r.Matrix = gram(at.a).Sym(0)
	r.Converged = r.Residual <= o.Tolerance || stalled && r.Residual < roundingLimit
	return r, nil
}

var errTooFar = Inputf("the matrices are too far apart for float64; check that they are in the same units")

// evaluate finds the cost, gradient and Hessian at a point.
func (n *newton) evaluate(ctx context.Context, at frame) (err error) {
	d := at.a.Rows
	n.descent, err = sumChunks(ctx, n.factors, func(c *chunk, part batch.Matrices) {
		vectors := c.of(n.vectors)
		batch.Mul(c.a, at.w, c.of(n.factors))
		spectrum(c.ctx, c.values, vectors, c.a, c.b, false)
		exps := c.b.Data[:len(c.values)]
		batch.Exp(exps, c.values)
		for i := range vectors.N {
			k := c.lo + i
			w, logs := n.weights[k], c.values[i*d:(i+1)*d]
			if n.stein {
				n.cost[k] = w * steinTerms(n.kernels.At(k), logs, w)
			} else {
				batch.DistanceCurvatures(n.kernels.At(k), w, logs, exps[i*d:(i+1)*d])
				n.cost[k] = w * floats.Dot(logs, logs)
			}
			scaled, v := c.a.At(i), vectors.At(i)
			for j, slope := range logs {
				floats.ScaleTo(scaled[j*d:(j+1)*d], w*slope, v[j*d:(j+1)*d])
			}
		}
		if batch.MulSym(part, vectors.T(), c.a); n.pulls.N > 0 {
			batch.MulSym(c.of(n.pulls), vectors.T(), c.a)
		}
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

// sDivergence returns Σ log cosh(l/2), without cancellation for small l or overflow for large.
func sDivergence(logs []float64) (sum float64) {
	for _, l := range logs {
		if l = math.Abs(l); l > 80 {
			sum += l/2 - math.Ln2
		} else {
			s := math.Sinh(l / 4)
			sum += math.Log1p(2 * s * s)
		}
	}
	return sum
}

func (n *newton) direction(ctx context.Context, tolerance float64) (eigen, error) {
	step, err := conjugateGradients(n.descent, tolerance, func(v batch.Matrices) (batch.Matrices, error) { return n.hessianTimes(ctx, v) })
	if err != nil {
		return eigen{}, err
	}
	e, err := eigenOf(step)
	if err != nil {
		return e, errTooFar
	}
	return e, nil
}

// conjugateGradients solves for a Newton step, no more exactly than the step can use.
func conjugateGradients(descent batch.Matrices, tolerance float64, hessianTimes func(batch.Matrices) (batch.Matrices, error)) (batch.Matrices, error) {
	step, residual := like(descent), norm(descent.Data)
	_, err := krylov.System{
		Times: func(dst, v []float64) error {
			product, err := hessianTimes(batch.Of(v, 1, step.Rows, step.Cols))
			copy(dst, product.Data)
			return err
		},
		Inner: floats.Dot, Limit: 50, Enough: max(tolerance/4, residual*min(0.01, 0.01*residual)),
	}.Solve(step.Data, slices.Clone(descent.Data))
	return step, err
}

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
