package kernel

import (
	"unsafe"

	"github.com/spdopt/spdopt/internal/work"
)

// A SingleCell is the matrix LSTM of N symmetric matrices of size Dim, computed in single precision. Gate k is driven
// by W[k]ᵀ X W[k] for each of two inputs, and the rest is as in [LSTM]. Its operands and results are float64.
type SingleCell struct{ N, Dim int }

// A Drive is an input of a cell with its four weights as Prepare leaves them, or the gradients of the input and the
// plain weights.
type Drive struct{ X, W []float64 }

// Kept is the length of the memory in which Forward leaves what Backward needs: the gates and tanh(c), as float32.
func (s SingleCell) Kept() int { return (5*s.N*s.Dim*s.Dim + 1) / 2 }

// Prepare sets dst, which is as long as the four weights, to those and then their transposes, in float32.
func (s SingleCell) Prepare(dst, w []float64) {
	scratch := work.Borrow()
	defer scratch.Release()
	n := 4 * s.Dim * s.Dim
	turned := scratch.Floats(n)
	Transpose(turned, w, 4, s.Dim, s.Dim)
	narrowGroups(asSingles(dst)[:n], w[:n])
	narrowGroups(asSingles(dst)[n:2*n], turned)
}

func asSingles(x []float64) []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(x))), 2*len(x))
}

func singles(s *work.Scratch, n int) []float32 { return asSingles(s.Floats((n + 1) / 2))[:n] }

// narrowed keeps nil as it is.
func narrowed(s *work.Scratch, x []float64, n int) []float32 {
	if x == nil {
		return nil
	}
	dst := singles(s, n)
	narrowGroups(dst, x[:n])
	narrowGroupsGo(dst[n&^3:], x[n&^3:n])
	return dst
}

func widen(dst []float64, x []float32) {
	need(len(x), dst)
	widenGroups(dst, x)
	widenGroupsGo(dst[len(x)&^3:], x[len(x)&^3:])
}

// The vector forms of these two leave out the last len(x)%4 values.

func narrowGroupsGo(dst []float32, x []float64) {
	for i, v := range x {
		dst[i] = float32(v)
	}
}

func widenGroupsGo(dst []float64, x []float32) {
	for i, v := range x {
		dst[i] = float64(v)
	}
}

// Forward sets the next state c and h. Its products are whole, not triangles, which in wide registers costs little
// more.
func (s SingleCell) Forward(c, h, kept []float64, drives [2]Drive, cPrev []float64) {
	scratch := work.Borrow()
	defer scratch.Release()
	d, size := s.Dim, s.N*s.Dim*s.Dim
	gates, tanhC := asSingles(kept)[:4*size], asSingles(kept)[4*size:][:size]

	half := singles(scratch, size)
	for i, drive := range drives {
		x, w := narrowed(scratch, drive.X, size), asSingles(drive.W)[:4*d*d]
		for k := range 4 {
			s.tall(half, x, w[k*d*d:], false)
			s.each(gates[k*size:], w[k*d*d:], half, i > 0)
		}
	}

	sigmoid32(gates[:3*size], gates[:3*size])
	tanh32(gates[3*size:], gates[3*size:])
	next := singles(scratch, size)
	cell32(next, half, tanhC, gates, narrowed(scratch, cPrev, size))
	s.symmetric(c, next)
	s.symmetric(h, half)
}

// Backward takes symmetric dc and dh, either of which may be nil for zero. It leaves out a gradient that is nil.
func (s SingleCell) Backward(gradients [2]Drive, dcPrev, dc, dh, kept []float64, drives [2]Drive, cPrev []float64) {
	scratch := work.Borrow()
	defer scratch.Release()
	d, size := s.Dim, s.N*s.Dim*s.Dim
	dz := singles(scratch, 4*size)
	q, sum := singles(scratch, size), singles(scratch, size)
	twice, dw := scratch.Floats(size), singles(scratch, d*d)

	cellBackward32(dz, sum, narrowed(scratch, dc, size), narrowed(scratch, dh, size),
		asSingles(kept)[:4*size], asSingles(kept)[4*size:][:size], narrowed(scratch, cPrev, size))
	s.symmetric(dcPrev, sum)

	for i, drive := range drives {
		to := gradients[i]
		if to.X == nil && to.W == nil {
			continue
		}

		Scale(twice, 2, drive.X)
		x, wT := narrowed(scratch, twice, size), asSingles(drive.W)[4*d*d:8*d*d]
		for k := range 4 { // with q = W dz, the gradients are q Wᵀ and 2 X q
			s.each(q, wT[k*d*d:], dz[k*size:], false)
			if to.X != nil {
				s.tall(sum, q, wT[k*d*d:], k > 0)
			}
			if to.W != nil {
				mulSingle(layout{n: 1, rows: d, cols: d, inner: s.N * d, cRow: d, aRow: 1, aCol: d, bRow: d}, dw, x, q)
				widen(to.W[k*d*d:], dw)
			}
		}
		if to.X != nil {
			s.symmetric(to.X, sum)
		}
	}
}

func (s SingleCell) symmetric(dst []float64, x []float32) {
	widen(dst, x[:s.N*s.Dim*s.Dim])
	mirror(dst, s.N, s.Dim)
}

// tall multiplies each matrix of a by the one b.
func (s SingleCell) tall(c, a, b []float32, add bool) {
	d := s.Dim
	mulSingle(layout{n: 1, rows: s.N * d, cols: d, inner: d, cRow: d, aRow: d, aCol: 1, bRow: d, add: add}, c, a, b)
}

// each multiplies the transpose of the one a by each matrix of b.
func (s SingleCell) each(c, a, b []float32, add bool) {
	d := s.Dim
	l := layout{
		n: s.N, rows: d, cols: d, inner: d,
		cRow: d, cStep: d * d, aRow: 1, aCol: d, bRow: d, bStep: d * d, add: add,
	}
	mulSingle(l, c, a, b)
}

// mulSingle is [layout.mul] on strips that hold twice the columns.
func mulSingle(l layout, c, a, b []float32) {
	t, part := &tiling[path], l
	depth := t.depth * 2 * t.width / max(min(l.cols, 2*t.width), t.width)
	if l.cols <= 2*t.width && l.inner <= depth {
		panel32(&l, c, a, b)
		return
	}

	s := work.Borrow()
	defer s.Release()
	packed := singles(s, depth*2*t.width)
	for i := range l.n {
		for k := 0; k < l.inner; k += part.inner {
			part.n = 1
			part.inner, part.add = share(l.inner-k, depth, 4), l.add || k > 0
			for j := 0; j < l.cols; j += part.cols {
				part.cols = share(l.cols-j, 2*t.width, 2*t.lanes)
				strip := b[i*l.bStep+k*l.bRow+j:]
				part.bRow = part.cols
				if part.cols < l.cols {
					for row := range part.inner {
						copy(packed[row*part.cols:][:part.cols], strip[row*l.bRow:])
					}
					strip = packed
				}
				panel32(&part, c[i*l.cStep+j:], a[i*l.aStep+k*l.aCol:], strip)
			}
		}
	}
}
