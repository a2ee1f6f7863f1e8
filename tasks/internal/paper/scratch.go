package paper

import (
	"math"

	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
)

// cacheFloats is the size of one working array of a loss, such that the few in use stay in cache.
const cacheFloats = 4096

// matricesFrom takes a stack with arbitrary values from s.
func matricesFrom(s *work.Scratch, n, rows, cols int) batch.Matrices {
	return batch.Of(s.Floats(n*rows*cols), n, rows, cols)
}

// rowsOf views rows i up to j of the single matrix x.
func rowsOf(x batch.Matrices, i, j int) batch.Matrices {
	return batch.Of(x.Data[i*x.Cols:j*x.Cols], 1, j-i, x.Cols)
}

// row views row i of the single matrix x.
func row(x batch.Matrices, i int) []float64 { return x.Data[i*x.Cols : (i+1)*x.Cols] }

// markUndefined sets the loss and gradient to NaN for each matrix of m that is indefinite or not
// finite. A matrix that is singular to rounding passes, since a minimum may lie on that boundary.
func markUndefined(loss []float64, grad, m batch.Matrices) {
	s := work.Borrow()
	defer s.Release()

	d := m.Rows
	raised, factors := matricesFrom(s, m.N, d, d), matricesFrom(s, m.N, d, d)
	copy(raised.Data, m.Data)
	for at := 0; at < len(raised.Data); at += d * d {
		for i := at; i < at+d*d; i += d + 1 {
			raised.Data[i] *= 1 + 1e-10
		}
	}

	suspect := batch.Cholesky(factors, raised) != nil
	for i := range m.N {
		indefinite := suspect && batch.Cholesky(factors.Slice(i, i+1), raised.Slice(i, i+1)) != nil
		if indefinite || !(loss[i] <= math.MaxFloat64) {
			setUndefined(loss, grad, i)
		}
	}
}

func setUndefined(loss []float64, grad batch.Matrices, i int) {
	loss[i] = math.NaN()
	if grad.Data != nil {
		g := grad.At(i)
		for j := range g {
			g[j] = math.NaN()
		}
	}
}
