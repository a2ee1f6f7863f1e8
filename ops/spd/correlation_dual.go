package spd

import (
	"context"
	"math"
	"slices"
	"sort"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/krylov"
	"github.com/spdopt/spdopt/ops/batch"
)

const epsilon = 0x1p-52

// A nearestDual seeks the semidefinite matrix with the diagonal b that is nearest to G. That is G(y)₊, where G(y) is G
// with the diagonal y, ₊ sets the negative eigenvalues to zero, and y minimises the convex function
//
//	θ(y) = ½‖G(y)₊‖² − b·y,  whose gradient is diag G(y)₊ − b  (Qi and Sun, 2006).
type nearestDual struct {
	g batch.Matrices
	b []float64

	// These describe the last y.
	vectors      batch.Matrices
	values       []float64
	gradient     []float64
	negative     int  // the number of negative eigenvalues, which come first
	semidefinite bool // none is negative beyond rounding

	decompositions int
}

// newNearestDual takes the least eigenvalue off the diagonal, and moves the weights into the entries.
func newNearestDual(c batch.Matrices, o NearestOptions) *nearestDual {
	d := c.Rows
	b := slices.Repeat([]float64{1}, d)
	if o.Weights != nil {
		floats.ScaleTo(b, 1/floats.Max(o.Weights), o.Weights)
	}
	for i := range c.Data {
		c.Data[i] *= math.Sqrt(b[i/d] * b[i%d])
	}
	floats.Scale(1-o.MinEigenvalue, b)

	return &nearestDual{g: c, b: b, vectors: like(c), values: make([]float64, d), gradient: make([]float64, d)}
}

// evaluate decomposes G(y), and returns θ(y).
func (n *nearestDual) evaluate(ctx context.Context, y []float64) (float64, error) {
	d := len(y)
	for i := range d {
		n.g.Data[i*d+i] = y[i]
	}
	if err := batch.SymEigContext(ctx, n.values, n.vectors, n.g); err != nil {
		return 0, err
	}
	n.decompositions++
	n.negative = sort.SearchFloat64s(n.values, 0)
	n.semidefinite = n.values[0] >= -8*epsilon*n.values[d-1]

	floats.ScaleTo(n.gradient, -1, n.b)
	for k := n.negative; k < d; k++ {
		for i, v := range n.vectors.Data[k*d:][:d] {
			n.gradient[i] += n.values[k] * v * v
		}
	}
	positive := n.values[n.negative:]
	return floats.Dot(positive, positive)/2 - floats.Dot(n.b, y), nil
}

// residual is the largest share by which a diagonal entry misses its target.
func (n *nearestDual) residual() float64 {
	return floats.Norm(floats.DivTo(make([]float64, len(n.b)), n.gradient, n.b), math.Inf(1))
}

const mostDecompositions = 500

// solve takes inexact Newton steps. Each is found to a share of the gradient that falls with it, which keeps the
// convergence quadratic.
func (n *nearestDual) solve(ctx context.Context) (converged bool, err error) {
	const (
		exact  = 1e-12 // the residual that is aimed at
		enough = 1e-8  // and that which passes, once only rounding is left
	)
	y := slices.Clone(n.b)
	value, err := n.evaluate(ctx, y)
	if err != nil {
		return false, err
	}

	before := math.Inf(1)
	for n.residual() > exact && n.decompositions < mostDecompositions {
		if n.residual() < enough && n.residual() > before/2 {
			break
		}
		before = n.residual()

		step := n.newtonStep(ctx, min(0.1, before))
		if value, err = n.backtrack(ctx, y, step, value); err != nil {
			return false, err
		}
	}
	return n.residual() < enough, nil
}

// backtrack moves y along the step by Armijo's rule. It takes θ at the start, and returns it at the end.
func (n *nearestDual) backtrack(ctx context.Context, y, step []float64, start float64) (value float64, err error) {
	const sufficient = 1e-4 // share of the decrease that the slope promises
	from := slices.Clone(y)
	slope := floats.Dot(n.gradient, step)
	noise := 100 * epsilon * (math.Abs(start) + floats.Norm(y, 1)) // without which the last steps would be refused

	for length := 1.0; n.decompositions < mostDecompositions; length /= 4 {
		value, err = n.evaluate(ctx, floats.AddScaledTo(y, from, length, step))
		if err != nil || value <= start+sufficient*length*slope+noise {
			break
		}
	}
	return value, err
}

// newtonStep solves (H + ridge·I) step = −gradient by conjugate gradients, to a share of the gradient. It works in the
// units in which H has a diagonal of 1, which is Jacobi's preconditioner.
func (n *nearestDual) newtonStep(ctx context.Context, share float64) []float64 {
	d := len(n.b)
	hessian := n.hessian()
	ridge := 1e-9 * share // since H is only semidefinite

	units := hessian.diagonal()
	for i, curvature := range units {
		units[i] = 1 / math.Sqrt(curvature+ridge)
	}
	residual := floats.MulTo(make([]float64, d), n.gradient, units)
	floats.Scale(-1, residual)

	step, h := make([]float64, d), make([]float64, d)
	system := krylov.System{
		Times: func(dst, v []float64) error {
			hessian.times(dst, floats.MulTo(h, v, units))
			floats.AddScaled(dst, ridge, h)
			floats.Mul(dst, units)
			return ctx.Err()
		},
		Inner:  floats.Dot,
		Limit:  200,
		Enough: share * norm(residual),
	}
	_, _ = system.Solve(step, residual) // its one error is ctx's, which the next decomposition returns
	return floats.MulTo(step, step, units)
}

// A dualHessian takes h to the diagonal of V'(Ω∘(V·diag(h)·V'))V. V has the eigenvectors as rows, and Ω the divided
// differences of max(λ, 0). Ω is zero between negative eigenvalues, so only its other rows are formed.
type dualHessian struct {
	vectors      batch.Matrices // V
	omega        batch.Matrices
	left, middle batch.Matrices // scratch, of Ω's shape
}

func (n *nearestDual) hessian() dualHessian {
	d := len(n.b)
	rows := max(1, d-n.negative)
	omega := batch.New(1, rows, d)
	for i, own := range n.values[d-rows:] {
		for j, other := range n.values {
			if j >= n.negative {
				omega.Data[i*d+j] = 1
			} else if own > 0 {
				omega.Data[i*d+j] = 2 * own / (own - other) // for its mirror image too
			}
		}
	}
	return dualHessian{vectors: n.vectors, omega: omega, left: like(omega), middle: like(omega)}
}

// formed views the rows of v that Ω has.
func (h dualHessian) formed(v batch.Matrices) batch.Matrices {
	return batch.Of(v.Data[(v.Rows-h.omega.Rows)*v.Cols:], 1, h.omega.Rows, v.Cols)
}

func (h dualHessian) times(dst, x []float64) {
	d, formed := len(x), h.formed(h.vectors)
	for k := range formed.Rows {
		floats.MulTo(h.left.Data[k*d:][:d], formed.Data[k*d:][:d], x)
	}
	batch.Mul(h.middle, h.left, h.vectors.T())
	floats.Mul(h.middle.Data, h.omega.Data)
	h.diagonalOf(dst, h.middle, h.vectors)
}

// diagonal is the Hessian's own: that of Q'ΩQ, for Q = V∘V.
func (h dualHessian) diagonal() []float64 {
	squares := h.vectors.Clone()
	floats.Mul(squares.Data, squares.Data)

	diagonal := make([]float64, squares.Rows)
	h.diagonalOf(diagonal, h.omega, squares)
	return diagonal
}

// diagonalOf sets dst to the diagonal of V'MV, for an M that has only the rows of Ω.
func (h dualHessian) diagonalOf(dst []float64, m, v batch.Matrices) {
	batch.Mul(h.left, m, v)
	floats.Mul(h.left.Data, h.formed(v).Data)
	clear(dst)
	for row := range slices.Chunk(h.left.Data, len(dst)) {
		floats.Add(dst, row)
	}
}

// answer sets x to the positive part's correlations, times a factor, about a diagonal of 1.
func (n *nearestDual) answer(x batch.Matrices, factor float64) {
	clear(n.values[:n.negative])
	batch.Spectral(x, n.vectors, n.values)
	_, _ = Standardize(x) // which takes any semidefinite matrix
	for i, v := range x.Data {
		if i%(x.Rows+1) != 0 {
			x.Data[i] = factor * max(-1, min(v, 1))
		}
	}
}
