package spd

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/cmplx"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/ops/batch"
)

// Hermitian is a stack of N complex matrices of size Dim, laid out as a NumPy array of shape (N, Dim, Dim).
// Its methods are the functions of the same names, for Hermitian positive definite matrices.
//
// They work on real forms, in which each entry a + ib becomes the block [a -b; b a]. That keeps sums,
// products and matrix functions, and gives every eigenvalue twice.
type Hermitian struct {
	N, Dim int
	Data   []complex128
}

// Real returns the real forms, of size 2·Dim. It refuses a matrix that is not finite and Hermitian.
func (h Hermitian) Real() (batch.Matrices, error) {
	d := h.Dim
	if h.N < 1 || d < 1 || len(h.Data) != h.N*d*d {
		return batch.Matrices{}, fault.Inputf("%d complex numbers do not make %d matrices of %d×%[3]d",
			len(h.Data), h.N, d)
	}
	if err := cmp.Or(checkSize(d), memory.Admit(context.Background(), memory.Matrices(h.N, 2*d), nil)); err != nil {
		return batch.Matrices{}, err
	}
	for i := range h.N {
		if err := checkHermitian(h.Data[i*d*d:][:d*d], d); err != nil {
			return batch.Matrices{}, &fault.MatrixError{Index: i, Err: err}
		}
	}
	return h.forms(1), nil
}

// RealGradient takes h for the gradients G of a loss of Hermitian matrices, which changes by Re tr(GᴴdX), and returns
// its gradients for their real forms.
func (h Hermitian) RealGradient() batch.Matrices { return h.forms(0.5) }

// blockOf returns where the block of entry k begins, in the real forms of complex matrices with d columns. The block's
// second row begins 2d further on.
func blockOf(k, d int) int { return k/d*4*d + k%d*2 }

// forms returns the real forms of the Hermitian parts, times a factor.
func (h Hermitian) forms(factor float64) batch.Matrices {
	d, half := h.Dim, complex(factor/2, 0)
	x := batch.New(h.N, 2*d, 2*d)
	for i := range h.N {
		z, form := h.Data[i*d*d:][:d*d], x.At(i)
		for k, v := range z {
			mirrored := z[k%d*d+k/d]
			v = half*v + half*cmplx.Conj(mirrored)

			block := form[blockOf(k, d):]
			block[0], block[1] = real(v), -imag(v)
			block[2*d], block[2*d+1] = imag(v), real(v)
		}
	}
	return x
}

func checkHermitian(z []complex128, d int) error {
	for k, v := range z {
		if cmplx.IsNaN(v) || cmplx.IsInf(v) {
			return fmt.Errorf("has %v at row %d, column %d; remove the matrix or mend its source", v, k/d+1, k%d+1)
		}
	}

	for i := range d {
		for j := range i + 1 {
			upper, lower := z[j*d+i], z[i*d+j]
			size := max(math.Sqrt(cmplx.Abs(z[i*d+i]))*math.Sqrt(cmplx.Abs(z[j*d+j])), cmplx.Abs(upper))
			if cmplx.Abs(upper-cmplx.Conj(lower)) > asymmetry*size {
				return fmt.Errorf("is not Hermitian: row %d, column %d is %g, "+
					"which is not the conjugate of %g at row %[2]d, column %[1]d", j+1, i+1, upper, lower)
			}
		}
	}
	return nil
}

// HermitianOf returns the matrices whose real forms are x. It is the inverse of [Hermitian.Real].
func HermitianOf(x batch.Matrices) Hermitian {
	d := x.Rows / 2
	h := Hermitian{N: x.N, Dim: d, Data: make([]complex128, x.N*d*d)}
	for k := range h.Data {
		block := x.Data[blockOf(k, d):] // which has each part twice
		h.Data[k] = complex(block[0]/2+block[2*d+1]/2, block[2*d]/2-block[1]/2)
	}
	return h
}

// hasBlocks reports whether a is made of the blocks of a real form.
func hasBlocks(a []float64, d int) bool {
	if d%2 != 0 {
		return false
	}
	for k := range d * d / 4 {
		block := a[blockOf(k, d/2):]
		if block[0] != block[d+1] || block[1] != -block[d] {
			return false
		}
	}
	return true
}

// isRealForm reports whether a is the real form of a matrix that is not itself real, so that a message about
// it can count in the terms of that matrix.
func isRealForm(a []float64, d int) bool {
	if !hasBlocks(a, d) {
		return false
	}
	for k := range d * d / 4 {
		if imaginary := a[blockOf(k, d/2)+1]; imaginary != 0 {
			return true
		}
	}
	return false
}

// Distances returns the distance from each matrix of h, in rows, to each matrix of other, in columns.
func (h Hermitian) Distances(ctx context.Context, metric Metric, other Hermitian) (*mat.Dense, error) {
	x, errX := h.Real()
	y, errY := other.Real()
	if err := cmp.Or(errX, errY); err != nil {
		return nil, err
	}
	if sameStack(h.Data, other.Data) {
		y = x
	}
	distances, _, err := Of(x, true).Distances(ctx, metric, Of(y, true))
	return distances, err
}

// Mean returns the mean, and how it was reached. The Matrix of that, like a Start, is a real form.
func (h Hermitian) Mean(ctx context.Context, o MeanOptions) (Hermitian, MeanResult, error) {
	return h.centre(ctx, CentreOptions{MeanOptions: o})
}

// Median returns the median, and how it was reached. The Matrix of that, like a Start, is a real form.
func (h Hermitian) Median(ctx context.Context, o MeanOptions) (Hermitian, MeanResult, error) {
	return h.centre(ctx, CentreOptions{MeanOptions: o, Median: true})
}

func (h Hermitian) centre(ctx context.Context, o CentreOptions) (Hermitian, MeanResult, error) {
	x, err := h.Real()
	if err != nil {
		return Hermitian{}, MeanResult{}, err
	}
	c, err := Of(x, true).Centres(ctx, o)
	if err != nil {
		return Hermitian{}, MeanResult{}, err
	}
	return HermitianOf(c.Matrices.forms), c.Results[0], nil
}

// Sqrt returns the square root of each matrix, by [SqrtEigen].
func (h Hermitian) Sqrt(ctx context.Context) (Hermitian, error) {
	x, err := h.Real()
	if err != nil {
		return Hermitian{}, err
	}
	roots, _, _, err := Of(x, true).Sqrt(ctx, SqrtOptions{})
	return HermitianOf(roots.forms), err
}
