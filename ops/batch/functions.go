package batch

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/internal/kernel"
)

// Expm sets dst to the matrix exponentials of the symmetric x, by products alone.
func Expm(dst, x Matrices) {
	dst.mustBeSquareLike(&x)
	kernel.Expm(dst.Data, x.Data, x.N, x.Rows)
}

// Bound shrinks each symmetric S in place to S / sqrt(1 + ‖S²‖_F / radius²).
func Bound(s Matrices, radius float64) {
	u, square := New(1, s.Rows, s.Rows), New(1, s.Rows, s.Rows)
	for i := range s.N {
		scale := max(1, floats.Norm(s.At(i), math.Inf(1)))
		kernel.Scale(u.Data, 1/scale, s.At(i))
		MulSym(square, u, u)
		norm := math.Sqrt(kernel.Dot(square.Data, square.Data))
		kernel.Scale(s.At(i), 1/math.Sqrt(1/scale/scale+norm/radius/radius), u.Data)
	}
}

// Exp sets dst to the exponential of each value of x. The two may be the same slice.
func Exp(dst, x []float64) { kernel.Exp(dst, x) }

// Log sets dst to the natural logarithm of each value of x. The two may be the same slice.
func Log(dst, x []float64) { kernel.Log(dst, x) }

// Kernel names the implementation in use: "avx512", "avx2" or "go". It is the widest that the
// processor runs, unless the environment variable SPDOPT_KERNEL names a narrower one.
func Kernel() string { return kernel.Path() }
