package batch

import (
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/kernel"
)

// Mul sets each matrix of dst to the product of the matching matrices of a and b. An operand with
// N == 1 is shared by the whole batch, and a dst with N == 1 gets the sum over the batch.
func Mul(dst, a, b Matrices) { multiply(&dst, &a, &b, false, false) }

// AddMul adds to dst what [Mul] would store there.
func AddMul(dst, a, b Matrices) { multiply(&dst, &a, &b, true, false) }

// MulSym is [Mul] for a result known to be symmetric. It computes the lower triangle and mirrors
// it, which saves up to half the work and makes dst symmetric to the last bit.
func MulSym(dst, a, b Matrices) { multiply(&dst, &a, &b, false, true) }

func multiply(dst, a, b *Matrices, add, symmetric bool) {
	n := batchSize(batchSize(a.N, b.N), dst.N)
	fits := dst.Rows == a.Rows && dst.Cols == b.Cols && a.Cols == b.Rows
	if !fits || dst.transposed || symmetric && dst.Rows != dst.Cols {
		panic(mat.ErrShape)
	}

	p := kernel.Product{
		N: n, Rows: a.Rows, Cols: b.Cols, Inner: a.Cols,
		SharedC: dst.N == 1, SharedA: a.N == 1, SharedB: b.N == 1,
		TransA: a.transposed, TransB: b.transposed,
		Add: add, Symmetric: symmetric,
	}
	p.Mul(dst.Data, a.Data, b.Data)
}

// batchSize is the size of the batch that stacks of m and n matrices form together.
func batchSize(m, n int) int {
	if m == 1 {
		return n
	}
	if n != 1 && n != m {
		panic(mat.ErrShape)
	}
	return m
}

// Congruence sets dst to wᵀ x w for symmetric x. The stacks pair up as in [Mul], and w may be
// rectangular or a transposed view.
func Congruence(dst, x, w Matrices) {
	if dst.transposed || x.Rows != x.Cols || x.Cols != w.Rows || dst.Rows != w.Cols || dst.Cols != w.Cols {
		panic(mat.ErrShape)
	}

	p := kernel.Product{
		N: batchSize(batchSize(x.N, w.N), dst.N), Rows: w.Cols, Cols: w.Cols, Inner: w.Rows,
		SharedC: dst.N == 1, SharedA: w.N == 1, SharedB: x.N == 1, TransA: !w.transposed,
	}
	p.Congruence(dst.Data, x.Data, w.Data)
}

// Symmetrize sets dst to (a + aᵀ)/2. The two may be the same stack.
func Symmetrize(dst, a Matrices) {
	dst.mustBeSquareLike(&a)
	kernel.Symmetrize(dst.Data, a.Data, a.N, a.Rows)
}
