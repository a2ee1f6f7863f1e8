package spd

import (
	"cmp"
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/batch"
)

// A rootMethod starts an iteration for a matrix whose eigenvalues run from 1/top to top. It returns the
// first iterate and a function that advances it in place.
type rootMethod func(a batch.Matrices, top float64) (x batch.Matrices, step func() error)

// iteratedRoot runs a method on A/c, with c the geometric mean of A's extreme eigenvalues. That makes the
// number of steps independent of A's units, and is the best scale for the fixed point.
func iteratedRoot(ctx context.Context, given batch.Matrices, o SqrtOptions, method rootMethod) (SqrtResult, error) {
	const rounding = 1e-8 // the residual under which one that has stopped falling counts as convergence
	stacks, space, err := reducedFactors(ctx, given)
	if err != nil {
		return SqrtResult{}, err
	}

	l := stacks[0].l
	logs := logOfGram(ctx, l).values
	low, high := floats.Min(logs), floats.Max(logs)
	unit := math.Exp((low + high) / 4) // √c
	floats.Scale(1/unit, l.Data)
	a := gram(l)

	x, step := method(a, math.Exp((high-low)/2))
	root := func() *mat.SymDense {
		scaled := x.Clone()
		floats.Scale(unit, scaled.Data)
		return space.Lift(scaled).Sym(0)
	}

	least, leastAt := math.Inf(1), 0
	for steps := 0; ; steps++ {
		if o.Observe != nil {
			o.Observe(steps, root())
		}
		residual := rootResidual(x, a)
		if residual < least {
			least, leastAt = residual, steps
		}

		stalled := steps > leastAt+leastAt/10+10 // a slow iteration is given longer
		converged := residual <= o.Tolerance || residual < rounding && stalled
		if converged || steps == o.MaxSteps {
			return SqrtResult{Matrix: root(), Steps: steps, Residual: residual, Converged: converged}, nil
		}

		if err := ctx.Err(); err != nil {
			return SqrtResult{}, err
		}
		if !num.Finite(residual) || step() != nil {
			return SqrtResult{}, fault.Inputf("the matrix is too ill-conditioned for method %s; use %s",
				o.Method, SqrtEigen)
		}
	}
}

// fixedPointRoot iterates X ← [(X+A)⁻¹ + (X+I)⁻¹]⁻¹ from (A+I)/2 (Sra, "On the matrix square root via geometric
// optimization", 2016).
func fixedPointRoot(a batch.Matrices, _ float64) (batch.Matrices, func() error) {
	x, identity := like(a), batch.Identity(1, a.Rows)
	floats.AddTo(x.Data, a.Data, identity.Data)
	floats.Scale(0.5, x.Data)

	lower, inverse := like(a), like(a)
	invert := func(dst, m batch.Matrices) error {
		err := batch.Cholesky(lower, m)
		batch.InvertLower(inverse, lower)
		batch.MulSym(dst, inverse.T(), inverse)
		return err
	}

	p, q := like(a), like(a)
	return x, func() error {
		floats.AddTo(p.Data, x.Data, a.Data)
		floats.AddTo(q.Data, x.Data, identity.Data)
		if err := cmp.Or(invert(p, p), invert(q, q)); err != nil {
			return err
		}
		floats.Add(p.Data, q.Data)
		return invert(x, p)
	}
}

// gradientRoot iterates X ← X − rate·((X² − A)X + X(X² − A)). It starts at the largest eigenvalue of the root, from
// which every eigenvalue falls to its own. The curvature there runs from 4/top to 4 top, which fixes the best rate.
func gradientRoot(a batch.Matrices, top float64) (batch.Matrices, func() error) {
	x := batch.Identity(1, a.Rows)
	floats.Scale(math.Sqrt(top), x.Data)
	rate := 0.5 / (top + 1/top)

	gap, gradient := like(a), like(a)
	return x, func() error {
		batch.MulSym(gap, x, x)
		floats.Sub(gap.Data, a.Data)
		batch.Mul(gradient, gap, x)
		batch.Symmetrize(gradient, gradient)
		floats.AddScaled(x.Data, -2*rate, gradient.Data)
		return nil
	}
}
