package batch

import "github.com/spdopt/spdopt/ops/internal/kernel"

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

// Kernel names the implementation in use: "avx512", "avx2" or "go". It is the widest that the
// processor runs, unless the environment variable SPDOPT_KERNEL names a narrower one.
func Kernel() string { return kernel.Path() }
