package tasks

import (
	"math"
	"sync"

	"github.com/spdopt/spdopt/ops/batch"
)

// cacheFloats is the size of one working array of a loss, such that the few in use stay in cache.
const cacheFloats = 4096

// A scratch hands out working memory, with arbitrary contents, until it is released.
type scratch struct {
	memory []float64
	used   int
}

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

func newScratch() *scratch { return scratchPool.Get().(*scratch) }

func (s *scratch) release() {
	// Grow to what this use needed, so that the next one like it allocates nothing.
	if s.used > len(s.memory) {
		s.memory = make([]float64, s.used)
	}
	s.used = 0
	scratchPool.Put(s)
}

func (s *scratch) floats(n int) []float64 {
	from := s.used
	s.used += (n + 7) &^ 7 // whole cache lines
	if s.used > len(s.memory) {
		return make([]float64, n)
	}
	return s.memory[from : from+n : from+n]
}

func (s *scratch) matrices(n, rows, cols int) batch.Matrices {
	return batch.Of(s.floats(n*rows*cols), n, rows, cols)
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
	s := newScratch()
	defer s.release()
	d := m.Rows
	raised, factors := s.matrices(m.N, d, d), s.matrices(m.N, d, d)
	copy(raised.Data, m.Data)
	for at := 0; at < len(raised.Data); at += d * d {
		for i := at; i < at+d*d; i += d + 1 {
			raised.Data[i] *= 1 + 1e-10
		}
	}
	suspect := batch.Cholesky(factors, raised) != nil
	for i := range m.N {
		if !(loss[i] <= math.MaxFloat64) || suspect && batch.Cholesky(factors.Slice(i, i+1), raised.Slice(i, i+1)) != nil {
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
