package spd

import (
	"cmp"
	"context"
	"math"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/num"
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
	if err := checkIteration(o.Tolerance, o.MaxSteps); err != nil {
		return SqrtResult{}, err
	}
	o.Tolerance = cmp.Or(o.Tolerance, 1e-12)
	o.MaxSteps = cmp.Or(o.MaxSteps, 10_000)
	method, known := rootMethods[SqrtMethod(strings.ToLower(string(cmp.Or(o.Method, SqrtEigen))))]
	if !known {
		return SqrtResult{}, fault.Inputf("unknown method %q; choose from %s, %s, %s",
			o.Method, SqrtEigen, SqrtFixedPoint, SqrtGradient)
	}
	if err := admit(ctx, x, memory.Matrices(11, x.Rows)); err != nil {
		return SqrtResult{}, err
	}

	switch {
	case num.AllZero(x.Data):
		return SqrtResult{Matrix: x.Sym(0), Converged: true}, nil
	case method == nil:
		return directRoot(ctx, x)
	}
	return iteratedRoot(ctx, x, o, method)
}

// rootMethods has nil for the one that does not iterate.
var rootMethods = map[SqrtMethod]rootMethod{
	SqrtEigen:      nil,
	SqrtFixedPoint: fixedPointRoot,
	SqrtGradient:   gradientRoot,
}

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

// directRoot takes the fast way if the channels are of like size, and else one that keeps the weak ones exact.
func directRoot(ctx context.Context, x batch.Matrices) (SqrtResult, error) {
	if evenChannels(x) {
		if root, ok := evenRoot(ctx, x); ok {
			return SqrtResult{Matrix: root.Sym(0), Residual: rootResidual(root, x), Converged: true}, nil
		}
	}

	stacks, space, err := reducedFactors(ctx, x)
	if err != nil {
		return SqrtResult{}, err
	}
	l := stacks[0].l
	if space.Removed() > 0 {
		x = gram(l)
	}
	batch.Symmetrize(x, x)

	root := gradedRoot(ctx, l)
	if err := ctx.Err(); err != nil {
		return SqrtResult{}, err
	}
	return SqrtResult{Matrix: space.Lift(root).Sym(0), Residual: rootResidual(root, x), Converged: true}, nil
}

// evenRoot is V'·Λ^½·V, for the eigensystem of a, in which a null space shows as rounding error. It makes a symmetric,
// and reports false unless that is semidefinite.
func evenRoot(ctx context.Context, a batch.Matrices) (batch.Matrices, bool) {
	d := a.Rows
	definite := validate(ctx, a) == nil
	rounding := noiseFloor(a.Data, d) // which is told from the bits as they came

	e, root := eigen{make([]float64, d), like(a)}, like(a)
	if Symmetrize(a) != nil || batch.SymEigContext(ctx, e.values, e.vectors, a) != nil {
		return root, false
	}
	if e.values[0] < -textRounding*e.values[d-1] {
		return root, false
	}

	// The root of a rounding error is far larger than the error, so a singular matrix has its own cleared.
	floor := 4 * max(rounding*floats.Sum(e.values)/float64(d), -e.values[0])
	for j, v := range e.values {
		if !definite && v < floor {
			v = 0
		}
		e.values[j] = math.Sqrt(max(v, 0))
	}
	batch.Spectral(root, e.vectors, e.values)
	return root, true
}

// gradedRoot returns the root of LL' as LQ', for the [polar] rotation Q. It takes each entry from the row of the
// smaller channel, whose error is smaller.
func gradedRoot(ctx context.Context, l batch.Matrices) batch.Matrices {
	root := product(l, polar(ctx, l).T())
	d, x := l.Rows, root.Data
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
