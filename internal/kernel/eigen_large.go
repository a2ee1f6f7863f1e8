package kernel

import (
	"context"
	"math"

	"github.com/spdopt/spdopt/internal/work"
)

// Above blockedLimit, most of the work is in products: the reflections are gathered in blocks, and the tridiagonal
// matrix is solved by divide and conquer.
const (
	blockedLimit = 128
	reduceBlock  = 32
	reflectBlock = 96

	// Divide and conquer finds each eigenvalue only to within rounding of the largest. Where the diagonal is
	// graded more than this, QL finds the small ones better.
	mostGrading = 1e4
)

// A reduction is a [householder] for one large matrix, of which it reads and keeps the lower triangle.
type reduction struct {
	d, stride     int
	a             []float64
	diagonal, off []float64
	tau           []float64
}

// symEigLarge reports whether x is finite and the work was done.
func symEigLarge(ctx context.Context, out spectra, x []float64) bool {
	s := work.Borrow()
	defer s.Release()

	d, stride := out.d, paddedStride(out.d)
	r := reduction{
		d: d, stride: stride, a: s.Floats(d * stride),
		diagonal: s.Floats(d), off: s.Floats(d), tau: s.Floats(d),
	}
	for i := range d {
		copy(r.row(i), x[i*d:][:i+1])
		clear(r.row(i)[i+1:])
	}
	exponent := normalize(r.a)
	if exponent > 1023 {
		return false
	}

	leaf := leafSize
	if out.vectors == nil || r.graded() {
		leaf = d
	}
	r.reduce(ctx, s)

	t := conquest{ctx: ctx, values: r.diagonal, off: r.off, stride: stride}
	if out.vectors != nil {
		t.z = s.Floats(d * stride)
		t.spare, t.mixing = s.Floats(d*stride), s.Floats(d*stride)
		clear(t.z)
	}
	if !t.solve(0, d, leaf) {
		return false
	}

	if out.vectors != nil {
		r.reflect(ctx, t.z, t.spare, s)
	}
	for i, at := range ascending(t.values) {
		out.values[i] = math.Ldexp(t.values[at], exponent)
		if out.vectors != nil {
			copy(out.vectors[i*d:][:d], t.z[at*stride:])
		}
	}
	return ctx.Err() == nil
}

func (r *reduction) row(i int) []float64 { return r.a[i*r.stride:][:r.stride] }

func (r *reduction) graded() bool {
	least, most := math.Inf(1), 0.0
	positive := true
	for i := range r.d {
		if v := r.row(i)[i]; v != 0 {
			least, most = min(least, math.Abs(v)), max(most, math.Abs(v))
			positive = positive && v > 0
		}
	}
	if !positive { // then an entry may be small by chance
		least *= mostGrading
	}
	return most > mostGrading*least
}

// reduce puts off the updates A + v wᵀ + w vᵀ of a block of rows, to make them as one product.
func (r *reduction) reduce(ctx context.Context, s *work.Scratch) {
	stride := r.stride
	p := postponed{
		pairs:   s.Floats(2 * reduceBlock * stride),
		swapped: s.Floats(2 * reduceBlock * stride),
		dots:    s.Floats(2 * reduceBlock),
		sums:    s.Floats(mostBands * stride),
	}

	for k := r.d - 1; k >= 0 && ctx.Err() == nil; {
		for p.held = 0; p.held < 2*reduceBlock && k >= 0; k-- {
			r.reduceRow(k, &p)
		}
		if k >= 0 {
			update := layout{
				n: 1, rows: k + 1, cols: k + 1, inner: p.held,
				cRow: stride, aRow: 1, aCol: stride, bRow: stride, add: true,
			}
			update.blocks(r.a, p.pairs, p.swapped, false, true)
		}
	}
}

// postponed has the updates that a reduction has not yet made.
type postponed struct {
	pairs, swapped []float64 // with the rows v, w, v, w, …, and w, v, w, v, …
	held           int       // rows of each
	dots, sums     []float64 // working memory
}

// reduceRow finds the reflection of row k, and adds its update to p. With q = tau·A v, that has w = q + tau/2·(qᵀv)·v.
func (r *reduction) reduceRow(k int, p *postponed) {
	stride, row := r.stride, r.row(k)
	if p.held > 0 {
		ofRow := layout{n: 1, rows: 1, cols: k + 1, inner: p.held, aCol: stride, bRow: stride, add: true}
		ofRow.mul(row, p.pairs[k:], p.swapped)
	}

	v, w := row[:k], p.pairs[(p.held+1)*stride:][:k]
	r.diagonal[k], r.tau[k] = row[k], 0
	clear(row[k:])
	if k > 0 {
		r.off[k-1], r.tau[k] = reflection(v)
	}

	r.times(w, v, p.sums)
	if p.held > 0 && k > 0 {
		for j := range p.held {
			p.dots[j] = Dot(v, p.pairs[j*stride:])
		}
		ofProduct := layout{n: 1, rows: 1, cols: k, inner: p.held, aCol: 1, bRow: stride, add: true}
		ofProduct.mul(w, p.dots, p.swapped)
	}
	Scale(w, r.tau[k], w)
	Axpy(w, r.tau[k]/2*Dot(w, v), v)

	copy(p.pairs[p.held*stride:], v)
	copy(p.swapped[p.held*stride:], w)
	copy(p.swapped[(p.held+1)*stride:], v)
	p.held += 2
}

const mostBands = 8

// times sets w to A v, for the leading block of A. Its triangle is cut into bands of equal area, by its size alone.
func (r *reduction) times(w, v, sums []float64) {
	k := len(v)
	bands := min(mostBands, 1+k*k/(512*512))
	edge := func(band int) int { return int(float64(k)*math.Sqrt(float64(band)/float64(bands))) &^ 3 }
	sum := func(band int) []float64 { return sums[band*r.stride:][:k] }

	together(bands, func(band int) {
		to := edge(band + 1)
		if band == bands-1 {
			to = k
		}
		clear(sum(band))
		r.band(sum(band), v, edge(band), to)
	})

	copy(w, sum(0))
	for band := 1; band < bands; band++ {
		Add(w, w, sum(band))
	}
}

// band adds to w the part of A v that some rows of the triangle give, as rows and as columns.
func (r *reduction) band(w, v []float64, from, to int) {
	for i := from; i < to; i++ {
		corner := i &^ 3
		if corner+4 > to {
			corner = 0
		} else if i == corner {
			fourRows(w[:i], v, r.a[i*r.stride:], r.stride)
		}

		row := r.row(i)
		sum := row[i] * v[i]
		for j := corner; j < i; j++ {
			sum += row[j] * v[j]
			w[j] += row[j] * v[i]
		}
		w[i] += sum
	}
}

// fourRowsGo adds Rᵀ v[n:n+4] to w and R v[:n] to the four values after w, for four rows R of n = len(w) columns.
func fourRowsGo(w, v, a []float64, stride int) {
	n := len(w)
	for i := range 4 {
		row := a[i*stride:][:n]
		axpy(w, v[n+i], row)
		w[:n+4][n+i] += Dot(row, v)
	}
}

// reflect multiplies the rows of z by all the reflections. The product of a block of those is I + Vᵀ T V, for a
// triangle T.
func (r *reduction) reflect(ctx context.Context, z, spare []float64, s *work.Scratch) {
	const b = reflectBlock
	stride := r.stride
	gram, triangle := s.Floats(b*b), s.Floats(b*b)
	u := s.Floats(b * stride)

	for from := 0; from < r.d && ctx.Err() == nil; from += b {
		n, v := min(b, r.d-from), r.a[from*stride:]
		k := from + n

		// gram = V Vᵀ, from which T follows column by column.
		l := layout{n: 1, rows: n, cols: n, inner: k, cRow: b, aRow: stride, aCol: 1, bRow: stride}
		l.blocks(gram, v, v, true, true)
		clear(triangle)
		for j, tau := range r.tau[from:k] {
			for i := range j {
				triangle[i*b+j] = tau * Dot(triangle[i*b+i:i*b+j], gram[j*b+i:])
			}
			triangle[j*b+j] = tau
		}

		// Z gains (Z Vᵀ)(T V).
		l = layout{n: 1, rows: n, cols: k, inner: n, cRow: stride, aRow: b, aCol: 1, bRow: stride}
		l.mul(u, triangle, v)
		l = layout{n: 1, rows: r.d, cols: n, inner: k, cRow: b, aRow: stride, aCol: 1, bRow: stride}
		l.blocks(spare, z, v, true, false)
		l = layout{n: 1, rows: r.d, cols: k, inner: n, cRow: stride, aRow: b, aCol: 1, bRow: stride, add: true}
		l.mul(z, spare, u)
	}
}
