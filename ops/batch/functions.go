package batch

import (
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/kernel"
	"github.com/spdopt/spdopt/internal/num"
)

// Expm sets dst to the matrix exponentials of the symmetric x, by products alone.
func Expm(dst, x Matrices) {
	dst.mustBeSquareLike(&x)
	kernel.Expm(dst.Data, x.Data, x.N, x.Rows)
}

// Bound shrinks each symmetric S in place to S / sqrt(1 + ‖S²‖_F / radius²).
func Bound(s Matrices, radius float64) {
	s.mustBeSquareLike(&s)
	kernel.Bound(s.Data, s.N, s.Rows, radius)
}

// Exp sets dst to the exponential of each value of x. The two may be the same slice.
func Exp(dst, x []float64) { kernel.Exp(dst, x) }

// Log sets dst to the natural logarithm of each value of x. The two may be the same slice.
func Log(dst, x []float64) { kernel.Log(dst, x) }

// Dot returns the inner product of a and b, which is the Frobenius product of two matrices' values.
func Dot(a, b []float64) float64 {
	mustMatch(a, b)
	return kernel.Dot(a, b)
}

// Scale sets dst to alpha x. The two may be the same slice.
func Scale(dst []float64, alpha float64, x []float64) {
	mustMatch(dst, x)
	kernel.Scale(dst, alpha, x)
}

// AddScaled adds alpha x to dst.
func AddScaled(dst []float64, alpha float64, x []float64) {
	mustMatch(dst, x)
	kernel.Axpy(dst, alpha, x)
}

func mustMatch(a, b []float64) {
	if len(a) != len(b) {
		panic(mat.ErrShape)
	}
}

// Kernel names the implementation in use: "avx512", "avx2", "neon" or "go". It is the widest that the
// processor runs, unless the environment variable SPDOPT_KERNEL names a narrower one.
func Kernel() string { return kernel.Path() }

// DistanceCurvatures sets the d×d matrix dst to w·(δ/2)·coth(δ/2), where δ is the difference of two of the logarithms
// of d eigenvalues. That is how the Hessian of half a squared affine-invariant distance acts on each entry in the
// eigenbasis.
func DistanceCurvatures(dst []float64, w float64, logs, values []float64) {
	d := len(logs)
	for j := range d {
		dst[j*d+j] = w
		for k := range j {
			half := math.Abs(logs[j]-logs[k]) / 2
			h := half * (values[j] + values[k]) / math.Abs(values[j]-values[k])
			if half < 5e-4 { // the difference has cancelled
				h = 1 + half*half/3
			} else if !num.Finite(h) { // an eigenvalue is out of range
				h = max(1, half)
			}
			dst[j*d+k], dst[k*d+j] = w*h, w*h
		}
	}
}
