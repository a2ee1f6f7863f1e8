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

func newtonMean(ctx context.Context, p pile, start batch.Matrices, o MeanOptions) (MeanResult, error) {
	if p.isSample() && o.Start == nil { // the sample's own mean saves a pass
		r, err := newtonMean(ctx, pile{x: p.x, l: p.l, weights: p.weights}, start, MeanOptions{Metric: o.Metric, Tolerance: 1e-2, MaxSteps: o.MaxSteps})
		if err != nil {
			return r, err
		}
		if nearer, err := factorsOf(r.Matrix); err == nil {
			start = nearer
		}
	}
	n, at := newNewton(p.l, p.weights, o.Metric), frameOf(start)
	cost, err := n.evaluateAll(ctx, p, at)
	if err != nil {
		return MeanResult{}, err
	}
	r := MeanResult{Variance: cost, Residual: n.residual}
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
			if cost, err = n.evaluateAll(ctx, p, next); err != nil {
				return MeanResult{}, err
			}
			// Near the mean the cost changes by less than its rounding error, and the gradient decides.
			noise := 1e-9*r.Variance + 1e-18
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

var errTooFar = fault.Inputf("the matrices are too far apart for float64; check that they are in the same units")

// evaluateAll is evaluate, and returns the cost. For a sample, the cost and the gradient are those of the whole pile. The
// Hessian of a few hundred matrices is near enough to that of all for each step to gain two digits.
func (n *newton) evaluateAll(ctx context.Context, p pile, at frame) (cost float64, err error) {
	if err := n.evaluate(ctx, at); err != nil || !p.isSample() {
		return floats.Sum(n.cost), err
	}
	clear(n.descent.Data)
	err = p.each(ctx, func(_, l batch.Matrices, weights []float64) error {
		piece := &newton{stein: n.stein, factors: l, weights: weights, cost: make([]float64, l.N)}
		err := piece.evaluate(ctx, at)
		cost += floats.Sum(piece.cost)
		floats.Add(n.descent.Data, piece.descent.Data)
		return err
	})
	n.residual = norm(n.descent.Data)
	return cost, err
}

// evaluate finds the cost and the gradient at a point, and the Hessian if there is room for that.
func (n *newton) evaluate(ctx context.Context, at frame) (err error) {
	d := at.a.Rows
	n.descent, err = sumChunks(ctx, n.factors, func(c *chunk, part batch.Matrices) {
		vectors, hessian := c.c, n.kernels.N > 0
		if hessian {
			vectors = c.of(n.vectors)
		}
		batch.Mul(c.a, at.w, c.of(n.factors))
		spectrum(c.ctx, c.values, vectors, c.a, c.b, false)
		exps := c.b.Data[:len(c.values)]
		batch.Exp(exps, c.values)
		for i := range vectors.N {
			k := c.lo + i
			w, logs := n.weights[k], c.values[i*d:(i+1)*d]
			switch {
			case n.stein && hessian:
				n.cost[k] = w * steinTerms(n.kernels.At(k), logs, w)
			case n.stein:
				n.cost[k] = w * steinTerms(c.a.At(i), logs, w)
			case hessian:
				batch.DistanceCurvatures(n.kernels.At(k), w, logs, exps[i*d:(i+1)*d])
				fallthrough
			default:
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
