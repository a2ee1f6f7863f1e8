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

// A nearestDual seeks the semidefinite matrix with the diagonal b that is nearest to g. That is the positive part of g with
// some other diagonal y, namely the one that minimises ½‖positive part‖² − b·y.
type nearestDual struct {
	g, vectors batch.Matrices
	b, values  []float64

	miss           []float64 // the positive part's diagonal less b, which is the gradient
	negative       int       // eigenvalues, which come first
	inside         bool      // none is negative beyond rounding
	decompositions int
}

// newNearestDual takes the least eigenvalue off the diagonal, and moves the weights into the entries.
func newNearestDual(c batch.Matrices, o NearestOptions) *nearestDual {
	d := c.Rows
	n := &nearestDual{g: c, vectors: c.Clone(), b: slices.Repeat([]float64{1}, d), values: make([]float64, d), miss: make([]float64, d)}
	if o.Weights != nil {
		floats.ScaleTo(n.b, 1/floats.Max(o.Weights), o.Weights)
	}
	for i := range c.Data {
		c.Data[i] *= math.Sqrt(n.b[i/d] * n.b[i%d])
	}
	floats.Scale(1-o.MinEigenvalue, n.b)
	return n
}

// at decomposes g with the diagonal y, and returns the value there.
func (n *nearestDual) at(ctx context.Context, y []float64) (float64, error) {
	d := len(y)
	for i := range d {
		n.g.Data[i*(d+1)] = y[i]
	}
	if err := batch.SymEigContext(ctx, n.values, n.vectors, n.g); err != nil {
		return 0, err
	}
	n.decompositions++
	n.negative, n.inside = sort.SearchFloat64s(n.values, 0), n.values[0] >= -8*epsilon*n.values[d-1]
	floats.ScaleTo(n.miss, -1, n.b)
	for k := n.negative; k < d; k++ {
		for i, v := range n.vectors.Data[k*d:][:d] {
			n.miss[i] += n.values[k] * v * v
		}
	}
	return floats.Dot(n.values[n.negative:], n.values[n.negative:])/2 - floats.Dot(n.b, y), nil
}

// worst is the largest miss beside its own target.
func (n *nearestDual) worst() float64 {
	return floats.Norm(floats.DivTo(make([]float64, len(n.b)), n.miss, n.b), math.Inf(1))
}

func (n *nearestDual) solve(ctx context.Context) (converged bool, err error) {
	const exact, enough, most = 1e-12, 1e-8, 500
	y := slices.Clone(n.b)
	value, err := n.at(ctx, y)
	for before := math.Inf(1); err == nil && n.worst() > exact && n.decompositions < most; {
		if n.worst() < enough && n.worst() > before/2 { // only rounding is left
			break
		}
		before = n.worst()
		step, from, start := n.newton(ctx, min(0.1, before)), slices.Clone(y), value
		slope, noise := floats.Dot(n.miss, step), 100*epsilon*(math.Abs(value)+floats.Norm(y, 1))
		for length := 1.0; err == nil && n.decompositions < most; length /= 4 {
			if value, err = n.at(ctx, floats.AddScaledTo(y, from, length, step)); value <= start+1e-4*length*slope+noise {
				break
			}
		}
	}
	return n.worst() < enough, err
}

// newton solves for the step, to a share of the gradient. The Hessian takes h to the diagonal of V'(Ω∘(V·diag(h)·V'))V, where Ω has
// the divided differences of max(λ, 0). It is zero between negative eigenvalues, so only the others' rows are formed.
func (n *nearestDual) newton(ctx context.Context, share float64) []float64 {
	d := len(n.b)
	r := max(1, d-n.negative)
	positive := batch.Of(n.vectors.Data[(d-r)*d:], 1, r, d)
	omega, left, middle := batch.New(1, r, d), batch.New(1, r, d), batch.New(1, r, d)
	for k := range omega.Data {
		if own := n.values[d-r+k/d]; k%d >= n.negative {
			omega.Data[k] = 1
		} else if own > 0 {
			omega.Data[k] = 2 * own / (own - n.values[k%d]) // for its mirror image too
		}
	}
	diagonal := func(dst []float64, a, b, c batch.Matrices) { // of A'BC
		batch.Mul(left, b, c)
		clear(dst)
		for row := range slices.Chunk(floats.MulTo(left.Data, left.Data, a.Data), d) {
			floats.Add(dst, row)
		}
	}
	squares, units, ridge := n.vectors.Clone(), make([]float64, d), 1e-9*share
	floats.Mul(squares.Data, squares.Data)
	diagonal(units, batch.Of(squares.Data[(d-r)*d:], 1, r, d), omega, squares)
	for i, curvature := range units { // in which the Hessian's own diagonal is 1
		units[i] = 1 / math.Sqrt(curvature+ridge)
	}
	step, h, residual := make([]float64, d), make([]float64, d), floats.MulTo(make([]float64, d), n.miss, units)
	floats.Scale(-1, residual)
	system := krylov.System{Inner: floats.Dot, Limit: 200, Enough: share * floats.Norm(residual, 2), Times: func(dst, v []float64) error {
		floats.MulTo(h, v, units)
		for k := range r {
			floats.MulTo(left.Data[k*d:][:d], positive.Data[k*d:][:d], h)
		}
		batch.Mul(middle, left, n.vectors.T())
		floats.Mul(middle.Data, omega.Data)
		diagonal(dst, positive, middle, n.vectors)
		floats.AddScaled(dst, ridge, h)
		floats.Mul(dst, units)
		return ctx.Err()
	}}
	_, _ = system.Solve(step, residual) // its one error is ctx's, which the next decomposition returns
	return floats.MulTo(step, step, units)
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
