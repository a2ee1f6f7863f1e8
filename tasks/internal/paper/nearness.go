package paper

import (
	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/internal/splitmix"
)

// Nearness is the loss mean ‖MAx − x‖² over some vectors x, with a matrix A for each member. It depends on the vectors
// only through their second moment C.
type Nearness struct{ a, moment batch.Matrices }

// NewNearness returns the loss on all the rows of x.
func NewNearness(a, x batch.Matrices) Nearness {
	moment := batch.New(1, x.Cols, x.Cols)
	batch.MulSym(moment, x.T(), x)
	floats.Scale(1/float64(x.Rows), moment.Data)
	return Nearness{a, moment}
}

// DrawNearness returns the loss on the n rows of x that a key draws.
func DrawNearness(a, x batch.Matrices, n int, key uint64) Nearness {
	s := work.Borrow()
	defer s.Release()

	drawn, random := matricesFrom(s, 1, n, x.Cols), splitmix.Stream(splitmix.Key(key))
	for i := range n {
		copy(row(drawn, i), row(x, random.Below(x.Rows)))
	}
	return NewNearness(a, drawn)
}

// Losses computes tr(R C R') from the residual R = M A − I, which keeps its relative accuracy near 0.
func (p Nearness) Losses(loss []float64, grad, m batch.Matrices, members []int) {
	s := work.Borrow()
	defer s.Release()

	d, size := m.Rows, m.Rows*m.Rows
	chunk := min(m.N, max(1, cacheFloats/size))
	as := matricesFrom(s, chunk, d, d)
	rs := matricesFrom(s, chunk, d, d)
	rcs := matricesFrom(s, chunk, d, d)

	for from := 0; from < m.N; from += chunk {
		to := min(from+chunk, m.N)
		n := to - from
		a := as.Slice(0, n)
		for i, k := range members[from:to] {
			copy(a.Data[i*size:], p.a.Data[k*size:(k+1)*size])
		}

		r, rc := rs.Slice(0, n), rcs.Slice(0, n)
		batch.Mul(r, m.Slice(from, to), a)
		for at := 0; at < len(r.Data); at += size {
			for i := at; i < at+size; i += d + 1 {
				r.Data[i]--
			}
		}

		batch.Mul(rc, r, p.moment)
		for i := range n {
			loss[from+i] = max(0, floats.Dot(r.Data[i*size:(i+1)*size], rc.Data[i*size:(i+1)*size]))
		}

		var g batch.Matrices
		if grad.Data != nil {
			g = grad.Slice(from, to)
			batch.Mul(g, rc, a)
			batch.Symmetrize(g, g)
			floats.Scale(2, g.Data)
		}
		markUndefined(loss[from:to], g, m.Slice(from, to))
	}
}

// Start returns each member's best multiple of the identity, tr(A C) / tr(A C A).
func (p Nearness) Start() batch.Matrices {
	d := p.a.Rows
	start, ac := batch.Identity(p.a.N, d), batch.New(1, d, d)
	for k := range p.a.N {
		batch.Mul(ac, p.a.Slice(k, k+1), p.moment)
		floats.Scale(floats.Dot(p.a.At(k), p.moment.Data)/floats.Dot(ac.Data, p.a.At(k)), start.At(k))
	}
	return start
}
