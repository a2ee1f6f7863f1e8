package gmm

import (
	"cmp"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

// Combinations regresses each dependent column on the kept ones. It gives their coefficients, and then the constant.
func Combinations(x *mat.Dense, kept, dependent []int) map[int][]float64 {
	n, d := x.Dims()
	some := pick.AtMost(pick.UpTo(n), 10_000+10*d)
	rows := batch.New(1, len(some), d)
	for to, from := range some {
		copy(dense.Row(rows, to), x.RawRowView(from))
	}
	mean := dense.Mean(rows)
	dense.Subtract(rows, mean)

	// Columns of length 1 keep their units out of the least squares.
	a, scale := Columns(dense.Mat(rows), kept), make([]float64, len(kept))
	for k := range scale {
		scale[k] = 1 / cmp.Or(mat.Norm(a.ColView(k), 2), 1)
	}
	dense.ScaleColumns(batch.Of(a.RawMatrix().Data, 1, rows.Rows, len(kept)), scale)
	var solution mat.Dense
	_ = solution.Solve(a, Columns(dense.Mat(rows), dependent)) // the kept columns are independent, if only just

	found := map[int][]float64{}
	for k, j := range dependent {
		coefficients := mat.Col(nil, k, &solution)
		floats.Mul(coefficients, scale)
		constant := mean[j] - floats.Dot(coefficients, pick.From(mean, kept))
		if num.Finite(constant) {
			found[j] = append(coefficients, constant)
		}
	}
	return found
}
