package spd

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/ops/batch"
)

// A SqrtMethod is a way to find a matrix square root.
type SqrtMethod string

const (
	// SqrtEigen uses the eigendecomposition. It is the fastest and the most accurate.
	SqrtEigen SqrtMethod = "eigen"
	// SqrtFixedPoint iterates X ← [(X+A)⁻¹ + (X+I)⁻¹]⁻¹, which minimises the S-divergence to A and I.
	// Its steps grow as the fourth root of the condition number.
	SqrtFixedPoint SqrtMethod = "fixed-point"
	// SqrtGradient is Euclidean gradient descent on |A - X²|², with the best fixed step. Its steps grow as
	// the condition number.
	SqrtGradient SqrtMethod = "gradient"
)

// SqrtOptions are the settings of Sqrt. The zero value uses SqrtEigen.
type SqrtOptions struct {
	Method    SqrtMethod
	Tolerance float64 // the Residual at which an iteration stops; by default 1e-12
	MaxSteps  int     // by default 10,000
	// Observe, if set, sees each iterate, the start being step 0.
	Observe func(step int, root *mat.SymDense)
}

// A SqrtResult is a square root and how it was reached.
type SqrtResult struct {
	Matrix   *mat.SymDense
	Steps    int
	Residual float64 // the root mean square of (X² - A)_ij / sqrt(A_ii A_jj), which has no units
	// Converged reports that the method is direct, or that Residual is within the tolerance, or that it is
	// under 1e-8 and rounding allows no less.
	Converged bool
}

// Sqrt returns the positive semidefinite square root of a, which may be singular. An iteration that runs out
// of steps is no error: see Converged.
func Sqrt(ctx context.Context, a mat.Symmetric, o SqrtOptions) (SqrtResult, error) {
	x, err := Stack(a)
	if err != nil {
		return SqrtResult{}, err
	}
	return sqrt(ctx, x, o)
}

// sqrt may overwrite x.
func sqrt(ctx context.Context, x batch.Matrices, o SqrtOptions) (SqrtResult, error) {
	if !(o.Tolerance >= 0) || o.MaxSteps < 0 {
		return SqrtResult{}, fault.Inputf("the tolerance (%g) and the step limit (%d) must not be negative", o.Tolerance, o.MaxSteps)
	}
	o.Tolerance, o.MaxSteps = cmp.Or(o.Tolerance, 1e-12), cmp.Or(o.MaxSteps, 10_000)
	method, known := rootMethods[SqrtMethod(strings.ToLower(string(cmp.Or(o.Method, SqrtEigen))))]
	if !known {
		return SqrtResult{}, fault.Inputf("unknown method %q; choose from %s, %s, %s", o.Method, SqrtEigen, SqrtFixedPoint, SqrtGradient)
	}
	if err := admit(ctx, x, memory.Matrices(11, x.Rows)); err != nil {
		return SqrtResult{}, err
	}
	if !slices.ContainsFunc(x.Data, func(v float64) bool { return v != 0 }) {
		return SqrtResult{Matrix: x.Sym(0), Converged: true}, nil
	}
	if method == nil && evenChannels(x) {
		if root, ok := evenRoot(ctx, x); ok {
			return SqrtResult{Matrix: root.Sym(0), Residual: rootResidual(root, x), Converged: true}, nil
		}
	}
	l, space, err := reducedFactors(ctx, []batch.Matrices{x})
	if err != nil {
		return SqrtResult{}, err
	}
	if method == nil {
		if space.Removed() > 0 {
			x = gram(l[0])
		}
		batch.Symmetrize(x, x)
		root := gradedRoot(ctx, l[0])
		if err := ctx.Err(); err != nil {
			return SqrtResult{}, err
		}
		return SqrtResult{Matrix: space.Lift(root).Sym(0), Residual: rootResidual(root, x), Converged: true}, nil
	}
	if observe := o.Observe; observe != nil {
		o.Observe = func(step int, root *mat.SymDense) { observe(step, space.liftSym(root)) }
	}
	r, err := iterateRoot(ctx, l[0], o, method)
	if err == nil {
		r.Matrix = space.liftSym(r.Matrix)
	}
	return r, err
}

// rootMethods has nil for the one that does not iterate.
var rootMethods = map[SqrtMethod]rootMethod{SqrtEigen: nil, SqrtFixedPoint: fixedPointRoot, SqrtGradient: gradientRoot}

// evenChannels reports whether the channels that vary are of like size.
func evenChannels(a batch.Matrices) bool {
	least, most := math.Inf(1), 0.0
	for j := 0; j < len(a.Data); j += a.Rows + 1 {
		if a.Data[j] != 0 {
			least, most = min(least, a.Data[j]), max(most, a.Data[j])
		}
	}
	return most/16 < least && most < 1e300
}

// evenRoot needs no more than the eigensystem, in which a null space shows as rounding error. It makes a symmetric, and reports
// false unless that is semidefinite.
func evenRoot(ctx context.Context, a batch.Matrices) (batch.Matrices, bool) {
	d, definite, floor := a.Rows, validate(ctx, a) == nil, noiseFloor(a.Data, a.Rows)
	e, root := eigen{make([]float64, d), like(a)}, like(a)
	if Symmetrize(a) != nil || batch.SymEigContext(ctx, e.values, e.vectors, a) != nil || e.values[0] < -textRounding*e.values[d-1] {
		return root, false
	}
	floor = 4 * max(floor*floats.Sum(e.values)/float64(d), -e.values[0])
	for j, v := range e.values {
		if e.values[j] = math.Sqrt(max(v, 0)); !definite && v < floor {
			e.values[j] = 0
		}
	}
	batch.Spectral(root, e.vectors, e.values)
	return root, true
}

// gradedRoot returns the root of LL' as LQ', taking each entry from the row of the smaller channel, whose error is smaller.
func gradedRoot(ctx context.Context, l batch.Matrices) batch.Matrices {
	d := l.Rows
	root := product(l, polar(ctx, l).T())
	x := root.Data
	for i := range d {
		for j := range i {
			if x[i*d+i] < x[j*d+j] {
				x[j*d+i] = x[i*d+j]
			} else {
				x[i*d+j] = x[j*d+i]
			}
		}
	}
	return root
}

func rootResidual(x, a batch.Matrices) float64 {
	d, gap := a.Rows, gram(x).Data
	scale := make([]float64, d)
	for j := range d {
		if a.Data[j*d+j] > 0 {
			scale[j] = 1 / math.Sqrt(a.Data[j*d+j])
		}
	}
	floats.Sub(gap, a.Data)
	for j, s := range scale {
		floats.Mul(gap[j*d:(j+1)*d], scale)
		floats.Scale(s, gap[j*d:(j+1)*d])
	}
	return norm(gap) / float64(d)
}

// A rootMethod starts an iteration for a matrix whose eigenvalues run from 1/top to top. It returns the
// first iterate and a function that advances it in place.
type rootMethod func(a batch.Matrices, top float64) (x batch.Matrices, step func() error)

// iterateRoot runs a method on A/c, with c the geometric mean of A's extreme eigenvalues. That makes the
// number of steps independent of A's units, and is the best scale for the fixed point.
func iterateRoot(ctx context.Context, l batch.Matrices, o SqrtOptions, method rootMethod) (SqrtResult, error) {
	logs := logOfGram(ctx, l).values
	low, high := floats.Min(logs), floats.Max(logs)
	unit := math.Exp((low + high) / 4)
	floats.Scale(1/unit, l.Data)
	a := gram(l)
	x, step := method(a, math.Exp((high-low)/2))
	var r SqrtResult
	least, leastAt := math.Inf(1), 0
	for ; ; r.Steps++ {
		r.Matrix = mat.NewSymDense(a.Rows, make([]float64, len(a.Data)))
		floats.ScaleTo(r.Matrix.RawSymmetric().Data, unit, x.Data)
		if o.Observe != nil {
			o.Observe(r.Steps, r.Matrix)
		}
		if r.Residual = rootResidual(x, a); r.Residual < least {
			least, leastAt = r.Residual, r.Steps
		}
		r.Converged = r.Residual <= o.Tolerance || r.Residual < 1e-8 && r.Steps > leastAt+leastAt/10+10
		if r.Converged || r.Steps == o.MaxSteps {
			return r, nil
		}
		if err := ctx.Err(); err != nil {
			return SqrtResult{}, err
		}
		if r.Residual-r.Residual != 0 || step() != nil {
			return SqrtResult{}, fault.Inputf("the matrix is too ill-conditioned for method %s; use %s", o.Method, SqrtEigen)
		}
	}
}

func fixedPointRoot(a batch.Matrices, _ float64) (batch.Matrices, func() error) {
	x, identity := like(a), batch.Identity(1, a.Rows)
	floats.AddTo(x.Data, a.Data, identity.Data)
	floats.Scale(0.5, x.Data)
	p, q, l, w := like(a), like(a), like(a), like(a)
	invert := func(dst, m batch.Matrices) error {
		err := batch.Cholesky(l, m)
		batch.InvertLower(w, l)
		batch.MulSym(dst, w.T(), w)
		return err
	}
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

// gradientRoot starts at the largest eigenvalue of the root, from which every eigenvalue falls to its own.
// The curvature there runs from 4/top to 4 top, which fixes the best step.
func gradientRoot(a batch.Matrices, top float64) (batch.Matrices, func() error) {
	x, gap, gradient := batch.Identity(1, a.Rows), like(a), like(a)
	floats.Scale(math.Sqrt(top), x.Data)
	rate := 0.5 / (top + 1/top)
	return x, func() error {
		batch.MulSym(gap, x, x)
		floats.Sub(gap.Data, a.Data)
		batch.Mul(gradient, gap, x)
		batch.Symmetrize(gradient, gradient)
		floats.AddScaled(x.Data, -2*rate, gradient.Data)
		return nil
	}
}
