package kernel

import (
	"context"
	"math"
	"unsafe"

	"github.com/spdopt/spdopt/internal/work"
)

// Larger matrices are reduced to tridiagonal form by Householder reflections, and diagonalized by the
// implicit QL method. Its rotations form one long chain of dependent square roots, so the chains of
// chaseLanes matrices run side by side, each in a vector lane.
const chaseLanes = 8

// A band is row i of each tridiagonal matrix, and the latest rotation of rows i and i+1.
type band struct{ d, e, c, s [chaseLanes]float64 }

func newBands(s *work.Scratch, d int) []band {
	return unsafe.Slice((*band)(unsafe.Pointer(&s.Floats(d * 4 * chaseLanes)[0])), d)
}

// A window is, for each matrix, the rows from low to high that the next QL step works on.
type window struct {
	low, high [chaseLanes]float64
	g, p      [chaseLanes]float64 // g starts as the last diagonal entry less the shift; both end at row low
	top       float64             // the greatest high
}

// A reduced matrix is 2^exponent Zᵀ T Z, with T in one lane of the bands.
type reduced struct {
	z         []float64
	exponent  int
	low, high int // rows before low have converged
	steps     int // since one last did
	failed    bool
}

const (
	patientSteps = 12  // after these, an entry is judged against the whole matrix and not its neighbours
	maxSteps     = 100 // for one eigenvalue; two is usual
)

func tridiagonal(s *work.Scratch, out spectra, a []float64, n int) {
	d := out.d
	stride := paddedStride(d)
	size := d * stride
	group := min(n, chaseLanes, max(1, largeCacheFloats/size))
	h := householder{
		d: d, stride: stride, a: s.Floats(group * size), q: s.Floats(group * size),
		tau: s.Floats(d * chaseLanes), work: s.Floats(3 * group * d),
	}
	rows := newBands(s, d)
	var matrices [chaseLanes]reduced

	for from := 0; from < n; from += group {
		h.n = min(group, n-from)
		part := matrices[:h.n]
		for lane := range part {
			exponent := h.load(lane, a[(from+lane)*d*d:][:d*d])
			part[lane] = reduced{exponent: exponent, failed: exponent > 1023}
			if out.vectors != nil {
				part[lane].z = h.a[lane*size:][:size]
			}
		}

		clear(rows)
		h.reduce(rows)
		if out.vectors != nil {
			h.accumulate()
		}
		diagonalize(context.Background(), part, rows, stride)

		for lane := range part {
			part[lane].store(out.from(from+lane), rows, lane, stride, h.tau)
		}
	}
}

func diagonalize(ctx context.Context, matrices []reduced, rows []band, stride int) {
	for ctx.Err() == nil {
		var w window
		low, high := len(rows), 0
		for lane := range matrices {
			if m := &matrices[lane]; m.aim(rows, lane) {
				low, high = min(low, m.low), max(high, m.high)
				w.low[lane], w.high[lane] = float64(m.low), float64(m.high)

				// Wilkinson's shift is the eigenvalue of the leading 2×2 block that is nearer its first entry.
				first, e := rows[m.low].d[lane], rows[m.low].e[lane]
				half := (rows[m.low+1].d[lane] - first) / 2
				w.g[lane] = rows[m.high].d[lane] - first + e*e/(half+math.Copysign(math.Sqrt(half*half+e*e), half))
			}
		}
		if high == 0 {
			return
		}

		w.top = float64(high)
		chase(rows, &w, low, high)
		for lane := range matrices {
			if m := &matrices[lane]; w.high[lane] > 0 {
				rows[m.low].d[lane] -= w.p[lane]
				rows[m.low].e[lane], rows[m.high].e[lane] = w.g[lane], 0
				if m.z != nil {
					rotateRows(m.z[m.low*stride:], stride, len(rows), rows[m.low:m.high], lane)
				}
			}
		}
	}
}

// aim finds the first block of T that is not yet diagonal, and reports whether there is one.
func (m *reduced) aim(rows []band, lane int) bool {
	lane &= chaseLanes - 1
	for ; !m.failed && m.low < len(rows)-1; m.low, m.steps = m.low+1, 0 {
		floor := 0x1p-400
		if m.steps > patientSteps {
			floor = negligible
		}
		splits := func(i int) bool {
			e := rows[i].e[lane]
			return e*e <= math.Abs(rows[i].d[lane]*rows[i+1].d[lane])*negligible+floor
		}
		if splits(m.low) {
			continue
		}

		// A step across a split is only wasted, so the search for one waits until progress is slow.
		if m.high <= m.low || m.steps >= 3 {
			m.high = m.low + 1
			for m.high < len(rows)-1 && !splits(m.high) {
				m.high++
			}
		}
		m.steps, m.failed = m.steps+1, m.steps > maxSteps
		return true
	}
	return false
}

// chaseGo makes one implicit QL step in each window, all of which lie between low and high.
func chaseGo(rows []band, w *window, _, _ int) {
	for lane := range chaseLanes {
		g, p := w.g[lane], 0.0
		c, s := 1.0, 1.0
		for i := int(w.high[lane]) - 1; i >= int(w.low[lane]); i-- {
			row, next := &rows[i], &rows[i+1]
			f, b := s*row.e[lane], c*row.e[lane]
			next.e[lane] = 0
			c, s = 1, 0
			if square := f*f + g*g; square > tiny {
				r := math.Sqrt(square)
				next.e[lane] = r
				c, s = g/r, f/r
			}
			row.c[lane], row.s[lane] = c, s

			lower := next.d[lane] - p
			r := (row.d[lane]-lower)*s + 2*b*c
			p, g = s*r, c*r-b
			next.d[lane] = lower + p
		}
		w.g[lane], w.p[lane] = g, p
	}
}

// rotateRowsGo applies one lane's rotations to the rows of z, from the last up. The vector versions
// also rotate the padding that makes cols a whole number of registers.
func rotateRowsGo(z []float64, stride, cols int, rows []band, lane int) {
	for i := len(rows) - 1; i >= 0; i-- {
		c, s := rows[i].c[lane], rows[i].s[lane]
		upper, lower := z[i*stride:][:cols], z[(i+1)*stride:][:cols]
		for j, x := range upper {
			upper[j], lower[j] = c*x-s*lower[j], s*x+c*lower[j]
		}
	}
}

// store writes the results in ascending order. It sorts by insertion, with the rows' numbers in order.
func (m *reduced) store(out spectra, rows []band, lane, stride int, order []float64) {
	if m.failed {
		out.fail()
		return
	}

	d, scale := out.d, math.Ldexp(1, m.exponent)
	for i := range d {
		v, j := rows[i].d[lane]*scale, i
		for ; j > 0 && out.values[j-1] > v; j-- {
			out.values[j], order[j] = out.values[j-1], order[j-1]
		}
		out.values[j], order[j] = v, float64(i)
	}
	for i := 0; m.z != nil && i < d; i++ {
		copy(out.vectors[i*d:][:d], m.z[int(order[i])*stride:])
	}
}
