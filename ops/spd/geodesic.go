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

// Geodesic returns X #t Y = X^½ (X^-½ Y X^-½)^t X^½, the point a fraction t of the way from x to y under the
// affine-invariant metric. Outside [0, 1] it extrapolates. Under the other metrics, that point is the Mean
// with weights 1-t and t. A null space that x and y share is projected out, and stays in the result.
func Geodesic(x, y mat.Symmetric, t float64) (*mat.SymDense, error) {
	pair, err := Stack(x, y)
	if err != nil {
		return nil, err
	}
	m, _, err := geodesic(context.Background(), pair, t)
	return m, err
}

func geodesic(ctx context.Context, pair batch.Matrices, t float64) (*mat.SymDense, Subspace, error) {
	if !num.Finite(t) {
		return nil, Subspace{}, fault.Inputf("t is %g; it must be finite", t)
	}
	pair, space, err := Reduce(ctx, pair)
	if err != nil {
		return nil, space, err
	}

	at, log, err := relative(ctx, pair.Slice(0, 1), pair.Slice(1, 2))
	if err != nil {
		return nil, space, err
	}
	m, err := definite(gram(product(at.a, log.expFactor(t))))
	if err != nil {
		return nil, space, err
	}
	return space.liftSym(m), space, nil
}

// Exp returns the point reached from x along the affine-invariant geodesic with velocity v,
// X^½ expm(X^-½ V X^-½) X^½. At the identity it is the matrix exponential.
func Exp(x, v mat.Symmetric) (*mat.SymDense, error) {
	l, err := factorsOf(x)
	if err != nil {
		return nil, err
	}
	at := frameOf(l)
	s, err := at.see(v)
	if err != nil {
		return nil, err
	}
	half := like(s)
	floats.Scale(0.5, s.Data)
	batch.Expm(half, s)
	return definite(gram(product(at.a, half)))
}

// Log returns the velocity at x of the affine-invariant geodesic that reaches y, the inverse of Exp.
// At the identity it is the matrix logarithm.
func Log(x, y mat.Symmetric) (*mat.SymDense, error) {
	pair, err := Stack(x, y)
	if err != nil {
		return nil, err
	}
	return logarithm(context.Background(), pair)
}

func logarithm(ctx context.Context, pair batch.Matrices) (*mat.SymDense, error) {
	at, log, err := relativeOf(ctx, pair)
	if err != nil {
		return nil, err
	}
	s := like(at.a)
	batch.Spectral(s, log.vectors, log.values)
	return inRange(congruence(at.a, s))
}

// Transport carries the tangent vector v from x to y, parallel along their affine-invariant geodesic:
// E V E' with E = (Y X⁻¹)^½.
func Transport(x, y, v mat.Symmetric) (*mat.SymDense, error) {
	pair, err := Stack(x, y)
	if err != nil {
		return nil, err
	}
	at, log, err := relativeOf(context.Background(), pair)
	if err != nil {
		return nil, err
	}
	s, err := at.see(v)
	if err != nil {
		return nil, err
	}
	return inRange(congruence(product(product(at.a, log.expFactor(1)), log.vectors), s))
}

// Inner returns the affine-invariant inner product of the tangent vectors u and v at x, tr(X⁻¹ U X⁻¹ V).
func Inner(x, u, v mat.Symmetric) (float64, error) {
	l, err := factorsOf(x)
	if err != nil {
		return 0, err
	}
	at := frameOf(l)
	su, errU := at.see(u)
	sv, errV := at.see(v)
	if err := cmp.Or(errU, errV); err != nil {
		return 0, err
	}
	return floats.Dot(su.Data, sv.Data), nil
}

// see checks a tangent vector and returns it in the frame, W V W'.
func (f frame) see(v mat.Symmetric) (batch.Matrices, error) {
	s, err := Stack(v)
	if err != nil {
		return s, fault.Inputf("the tangent vector: %w", err)
	}
	if err := checkSameSize(f.a, s); err != nil {
		return s, err
	}
	if err := checkEntries(s.Data, make([]float64, s.Rows)); err != nil {
		return s, fault.Inputf("the tangent vector %w", err)
	}
	return congruence(f.w, s), nil
}

func relativeOf(ctx context.Context, pair batch.Matrices) (frame, eigen, error) {
	if err := validate(ctx, pair); err != nil {
		return frame{}, eigen{}, err
	}
	return relative(ctx, pair.Slice(0, 1), pair.Slice(1, 2))
}

// relative returns a frame of x and the logarithm of y as seen in it. It orders the channels by falling
// ratio of y to x, which makes the quotient of the Cholesky factors a well-scaled matrix times a diagonal
// one, so that nothing is lost where the two matrices are in different units.
func relative(ctx context.Context, x, y batch.Matrices) (frame, eigen, error) {
	d := x.Rows
	ratio := make([]float64, d)
	for j := range d {
		ratio[j] = math.Log(x.Data[j*d+j]) - math.Log(y.Data[j*d+j])
	}
	permutation := like(x)
	for i, j := range argsort(ratio) {
		permutation.Data[i*d+j] = 1
	}

	lx, ly := like(x), like(x)
	errX := batch.Cholesky(lx, congruence(permutation, x))
	errY := batch.Cholesky(ly, congruence(permutation, y))
	if errX != nil || errY != nil {
		return frame{}, eigen{}, fault.Inputf("the matrices are too near to singular for float64")
	}

	inverse := frameOf(lx).w
	at := frame{a: product(permutation.T(), lx), w: product(inverse, permutation)}
	return at, logOfGram(ctx, product(inverse, ly)), ctx.Err()
}

var errRange = fault.Inputf("the result is out of float64's range; take a shorter step, or rescale the matrices")

// inRange refuses a result that has overflowed.
func inRange(m batch.Matrices) (*mat.SymDense, error) {
	if num.FirstNotFinite(m.Data) >= 0 {
		return nil, errRange
	}
	return m.Sym(0), nil
}

// definite refuses a result that has overflowed, or whose small eigenvalues have been rounded away.
func definite(m batch.Matrices) (*mat.SymDense, error) {
	if batch.Cholesky(like(m), m) != nil {
		return nil, errRange
	}
	return inRange(m)
}
