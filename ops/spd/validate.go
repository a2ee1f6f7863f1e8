package spd

import (
	"context"
	"fmt"
	"math"
	"math/bits"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/batch"
)

// asymmetry is the gap between mirrored entries, relative to their diagonal, that passes as rounding. Inverting or
// multiplying matrices leaves many roundings, often those of float32 or of text.
const asymmetry = 1e-4

// textRounding is the share of the largest eigenvalue up to which a negative one is rounding error. Text
// files keep as few as four digits.
const textRounding = 1e-4

// Validate reports the first matrix of m that is not finite, symmetric to rounding and positive definite,
// with the cause and a remedy. The error matches ErrInput.
//
// The test ignores units: it looks at the eigenvalues of the matrix scaled to a unit diagonal, which must
// stand clear of rounding error. For a matrix whose entries were rounded to float32, that is the rounding
// error of float32.
func Validate(m batch.Matrices) error { return validate(context.Background(), m) }

func validate(ctx context.Context, m batch.Matrices) error {
	if err := checkShape(m); err != nil {
		return err
	}
	return eachChunk(ctx, m, func(c *chunk) error { return c.validate(m) })
}

func checkShape(m batch.Matrices) error {
	switch {
	case m.N < 1 || m.Rows < 1:
		return fault.Inputf("there are no matrices")
	case m.Rows != m.Cols:
		return fault.Inputf("the matrices are %d×%d, which is not square", m.Rows, m.Cols)
	case len(m.Data) != m.N*m.Rows*m.Cols:
		return fault.Inputf("%d numbers do not make %d matrices of %d×%d", len(m.Data), m.N, m.Rows, m.Cols)
	case m.Rows > 2*memory.MaxDim || m.Rows > memory.MaxDim && !hasBlocks(m.At(0), m.Rows):
		return checkSize(m.Rows)
	}
	return nil
}

// Symmetrize makes each matrix exactly symmetric, in place. It refuses one that is not finite and symmetric to
// rounding.
func Symmetrize(x batch.Matrices) error {
	if err := checkShape(x); err != nil {
		return err
	}
	root := make([]float64, x.Rows)
	for i := range x.N {
		if err := checkEntries(x.At(i), root); err != nil {
			return &fault.MatrixError{Index: i, Err: err}
		}
	}
	batch.Symmetrize(x, x)
	return nil
}

func checkSameSize(a, b batch.Matrices) error {
	if a.Rows != b.Rows {
		return fault.Inputf("the matrices differ in size: %d×%[1]d and %d×%[2]d", a.Rows, b.Rows)
	}
	return nil
}

// validate uses that X - floor·diag(X) has a Cholesky factor just when the scaled eigenvalues of X are
// above floor, so that only a failure needs the eigenvalues themselves.
func (c *chunk) validate(m batch.Matrices) error {
	x, d := c.of(m), m.Rows
	batch.Symmetrize(c.a, x)
	sound := true
	for i := range x.N {
		sound = sound && checkEntries(x.At(i), c.values[:d]) == nil
		lowerDiagonal(c.a.At(i), d, noiseFloor(x.At(i), d))
	}
	if sound && batch.Cholesky(c.b, c.a) == nil {
		return nil
	}

	// Something is wrong, so go through them one by one.
	for i := range x.N {
		err := checkEntries(x.At(i), c.values[:d])
		if err == nil && batch.Cholesky(c.b.Slice(i, i+1), c.a.Slice(i, i+1)) != nil {
			err = whyNotDefinite(m, c.lo+i, d)
		}
		if err != nil {
			return &fault.MatrixError{Index: c.lo + i, Err: err}
		}
	}
	return nil
}

func lowerDiagonal(a []float64, d int, share float64) {
	for j := range d {
		a[j*d+j] *= 1 - share
	}
}

// checkEntries tests that a is finite and symmetric. root is scratch with an entry for each row.
func checkEntries(a, root []float64) error {
	d := len(root)
	if k := num.FirstNotFinite(a); k >= 0 {
		return fmt.Errorf("has %v at row %d, column %d; remove the matrix or mend its source", a[k], k/d+1, k%d+1)
	}

	for i := range d {
		root[i] = math.Sqrt(math.Abs(a[i*d+i]))
		for j := range i {
			upper, lower := a[j*d+i], a[i*d+j]
			if upper != lower && math.Abs(upper-lower) > asymmetry*max(root[i]*root[j], math.Abs(upper)) {
				return fmt.Errorf("is not symmetric: row %d, column %d is %g but row %[2]d, column %[1]d is %[4]g; "+
					"if that is expected, average it with its transpose", j+1, i+1, upper, lower)
			}
		}
	}
	return nil
}

// noiseFloor is the size up to which an eigenvalue of a, scaled to a unit diagonal, may be rounding error.
func noiseFloor(a []float64, d int) float64 {
	if roundedToSingle(a) {
		return 0x1p-21 * math.Sqrt(float64(d))
	}
	return 0x1p-48 * float64(d)
}

// roundedToSingle reports whether the longest entry has about the 24 significant bits of float32. Averaging
// mirrored entries adds a few; far shorter entries, such as small integers, are exact.
func roundedToSingle(a []float64) bool {
	const lastTwenty = 1<<20 - 1 // bits of a float64, which no such entry uses
	used := uint64(1) << 52      // the leading bit, which is not stored
	for _, v := range a {
		used |= math.Float64bits(v)
		if used&lastTwenty != 0 {
			return false
		}
	}
	return 53-bits.TrailingZeros64(used) > 20
}

// Stack copies square matrices of one size into a stack. It reads both triangles, so Validate sees an
// asymmetry that a mat.SymDense would hide.
func Stack(matrices ...mat.Matrix) (batch.Matrices, error) {
	var x batch.Matrices
	for i, m := range matrices {
		if m == nil {
			return batch.Matrices{}, fault.Inputf("matrix %d is nil", i+1)
		}
		r, c := m.Dims()
		if r != c || r == 0 {
			return batch.Matrices{}, fault.Inputf("matrix %d is %d×%d; it must be square and not empty", i+1, r, c)
		}
		if i == 0 {
			x = batch.New(len(matrices), r, r)
		}
		if r != x.Rows {
			return batch.Matrices{}, fault.Inputf("matrix %d is %d×%[2]d, but matrix 1 is %d×%[3]d", i+1, r, x.Rows)
		}
		mat.NewDense(r, r, x.At(i)).Copy(m)
	}
	return x, checkShape(x)
}

// Shrink returns (1-amount) X + amount tr(X)/d I for each matrix X, which makes a singular covariance
// positive definite and keeps its trace. The amount is from 0 to 1; at 0 the result is x itself.
func Shrink(x batch.Matrices, amount float64) (batch.Matrices, error) {
	if !(amount >= 0 && amount <= 1) {
		return x, fault.Inputf("shrinkage must be from 0 to 1, not %g", amount)
	}
	if err := checkShape(x); err != nil || amount == 0 {
		return x, err
	}

	out, d := x.Clone(), x.Rows
	root := make([]float64, d)
	for i := range out.N {
		a, level := out.At(i), 0.0
		if err := checkEntries(a, root); err != nil {
			return x, &fault.MatrixError{Index: i, Err: err}
		}

		for j := range d {
			level += a[j*d+j] / float64(d)
		}
		for k := range a {
			a[k] *= 1 - amount
		}
		for j := range d {
			a[j*d+j] += amount * level
		}
	}
	return out, nil
}
