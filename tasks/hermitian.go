package tasks

import (
	"github.com/spdopt/spdopt/ops/spd"
)

// HermitianFunc makes a Problem of a loss of one complex Hermitian dim × dim matrix. Its points are real forms, which
// [spd.HermitianOf] turns back. The function f returns the loss at m, which lies row by row, and sets grad, which
// arrives zeroed, to the G for which the loss changes by Re tr(GᴴdM).
func HermitianFunc(dim int, f func(m, grad []complex128) float64) Problem {
	return Problem{Name: "function", Dim: 2 * dim, Matrices: 1, Samples: 1, Full: func(x, grad Point) float64 {
		g := spd.Hermitian{N: 1, Dim: dim, Data: make([]complex128, dim*dim)}
		loss := f(spd.HermitianOf(x.Matrices).Data, g.Data)
		grad.SetFlat(g.RealGradient().Data)
		return loss
	}}
}
