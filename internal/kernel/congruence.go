package kernel

import "github.com/spdopt/spdopt/internal/work"

// Congruence computes Aᵀ X A as C, for symmetric Inner×Inner matrices X, where p describes the last
// product: Aᵀ is its first operand, and SharedB says that X is shared.
func (p *Product) Congruence(c, x, a []float64) {
	d, cols := p.Inner, p.Cols
	s := work.Borrow()
	count := min(p.N, chunk(d*max(d, cols)))
	half := s.Floats(count * d * cols)

	first := Product{Rows: d, Cols: cols, Inner: d, SharedA: p.SharedB, SharedB: p.SharedA, TransB: !p.TransA}
	last := *p
	last.SharedB, last.Symmetric = false, true

	cStep := step(p.SharedC, cols*cols)
	xStep, aStep := step(p.SharedB, d*d), step(p.SharedA, d*cols)
	if p.N == 0 {
		last.Mul(c, a, nil)
	}
	for from := 0; from < p.N; from += count {
		first.N = min(count, p.N-from)
		last.N, last.Add = first.N, p.Add || p.SharedC && from > 0
		first.Mul(half, x[from*xStep:], a[from*aStep:])
		last.Mul(c[from*cStep:], a[from*aStep:], half)
	}
	s.Release()
}

// Spectral sets each of the n cols×cols matrices of dst to Vᵀ diag(f) V, for rows×cols matrices V.
// If sum is set, dst is one matrix and gets their sum.
func Spectral(dst, v, f []float64, n, rows, cols int, sum bool) {
	if sum {
		n, rows = 1, n*rows
	}

	size := rows * cols
	s := work.Borrow()
	count := min(n, chunk(size))
	scaled := s.Floats(count * size)

	p := Product{Rows: cols, Cols: cols, Inner: rows, TransA: true, Symmetric: true}
	for from := 0; from < n; from += count {
		p.N = min(count, n-from)
		part := v[from*size:][:p.N*size]
		ScaleEach(scaled, f[from*rows:][:p.N*rows], part)
		p.Mul(dst[from*cols*cols:], part, scaled)
	}
	s.Release()
}
