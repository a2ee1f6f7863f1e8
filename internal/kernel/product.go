package kernel

import "github.com/spdopt/spdopt/internal/work"

// Product describes N matrix products C = A B, where C is Rows×Cols and A is Rows×Inner.
type Product struct {
	N, Rows, Cols, Inner      int
	SharedC, SharedA, SharedB bool // one matrix serves the batch; a shared C gets the sum
	TransA, TransB            bool // the operand is stored transposed
	Add                       bool // add to C
	Symmetric                 bool // compute the lower triangle of C, and mirror it
	Unfinished                bool // put the mirroring off, as another symmetric product will be added
}

// Mul computes the products. The result c shares no memory with a or b.
func (p *Product) Mul(c, a, b []float64) {
	results := p.count(p.SharedC)
	need(results*p.Rows*p.Cols, c)
	need(p.count(p.SharedA)*p.Rows*p.Inner, a)
	need(p.count(p.SharedB)*p.Inner*p.Cols, b)
	if p.Symmetric && p.Rows != p.Cols {
		panic("kernel: a symmetric product is not square")
	}

	if p.Rows == 2 && p.Cols == 2 && p.Inner == 2 {
		mul2x2(p, c, a, b)
		return
	}
	if p.Rows == 1 && p.Cols == 1 && !p.Add && results == p.N {
		p.dots(c[:p.N], a, b)
		return
	}

	p.multiply(c, a, b)
	if p.Symmetric && !p.Unfinished {
		mirror(c, results, p.Rows)
	}
}

// dots computes products of a row and a column, of which a panel would use one lane.
func (p *Product) dots(c, a, b []float64) {
	if !p.SharedA && !p.SharedB {
		dotEach(c, a, b, p.Inner)
		return
	}
	for i := range c {
		dotEach(c[i:i+1], a[i*step(p.SharedA, p.Inner):], b[i*step(p.SharedB, p.Inner):], p.Inner)
	}
}

func (p *Product) count(shared bool) int {
	if shared {
		return 1
	}
	return p.N
}

func step(shared bool, size int) int {
	if shared {
		return 0
	}
	return size
}

// multiply is Mul without the checks, and leaves junk above the diagonal of a symmetric result.
func (p *Product) multiply(c, a, b []float64) {
	if p.N <= 0 || p.Rows <= 0 || p.Cols <= 0 || p.Inner <= 0 {
		if !p.Add {
			clear(c[:p.count(p.SharedC)*p.Rows*p.Cols])
		}
		return
	}

	l := layout{
		n: p.N, rows: p.Rows, cols: p.Cols, inner: p.Inner,
		cRow: p.Cols, cStep: step(p.SharedC, p.Rows*p.Cols),
		aRow: p.Inner, aCol: 1, aStep: step(p.SharedA, p.Rows*p.Inner),
		bRow: p.Cols, bStep: step(p.SharedB, p.Inner*p.Cols),
		add: p.Add,
	}
	if p.TransA {
		l.aRow, l.aCol = 1, p.Rows
	}
	if p.TransB {
		l.bRow = p.Inner
	}

	lower := p.Symmetric && p.Cols > tiling[path].stair
	switch {
	case p.N == 1:
	case p.SharedC && p.TransA && !p.TransB && !p.SharedA && !p.SharedB: // one deep product
		l.n, l.inner = 1, p.N*p.Inner
	case p.SharedC && !p.Add:
		clear(c[:p.Rows*p.Cols])
		l.add = true
	case p.SharedB && !p.TransA && !p.SharedA && !p.SharedC && !lower: // one tall product
		l.n, l.rows = 1, p.N*p.Rows
	}

	if p.TransB || lower {
		l.blocks(c, a, b, p.TransB, lower)
	} else {
		l.mul(c, a, b)
	}
}

// A layout places n products in memory. Entry (i, k) of matrix t of A is at t·aStep + i·aRow + k·aCol;
// the rows of B and C are contiguous.
type layout struct {
	n, rows, cols, inner int
	cRow, cStep          int
	aRow, aCol, aStep    int
	bRow, bStep          int
	add                  bool
}

// tiling cuts B into strips of at most width columns and depth rows, which fit in the first-level
// cache. Of a symmetric result, the first stair rows of a strip stop after stair columns.
var tiling = [...]struct{ lanes, width, depth, stair int }{
	avx512: {8, 32, 128, 8},
	avx2:   {4, 12, 256, 8},
	neon:   {4, 8, 256, 4},
	plain:  {4, 8, 256, 4},
}

// mul computes products that have no empty dimension. It checks no lengths.
func (l *layout) mul(c, a, b []float64) {
	if t := &tiling[path]; l.cols <= t.width && l.inner <= t.depth {
		panel(l, c, a, b)
	} else {
		l.blocks(c, a, b, false, false)
	}
}

// blocks is mul for a B that may be stored transposed, with rows bRow apart, and a C of which only the lower
// triangle may be wanted.
func (l *layout) blocks(c, a, b []float64, transB, lower bool) {
	if l.isLarge() {
		l.tiles(c, a, b, transB, lower)
	} else {
		l.strips(c, a, b, transB, lower)
	}
}

// strips works through B strip by strip, copying a strip first if it is transposed or spread out.
func (l *layout) strips(c, a, b []float64, transB, lower bool) {
	t := &tiling[path]
	count := min(l.n, chunk(l.inner*max(l.cols, l.rows)))
	var packed []float64
	if transB || l.cols > t.width && l.rows >= 24 && l.inner*l.cols > 2*cacheFloats {
		s := work.Borrow()
		defer s.Release()
		packed = s.Floats(count * min(l.inner, t.depth) * t.width)
	}

	for first := 0; first < l.n; first += count {
		for k := 0; k < l.inner; {
			part := *l
			part.n = min(count, l.n-first)
			part.inner, part.add = share(l.inner-k, t.depth, 4), l.add || k > 0

			for j := 0; j < l.cols; j += part.cols {
				part.cols = share(l.cols-j, t.width, t.lanes)
				strip := packed
				switch from := b[first*l.bStep:]; {
				case transB:
					part.bRow = roundUp(part.cols, t.lanes)
					part.bStep = step(l.bStep == 0, part.inner*part.bRow)
					l.turn(&part, packed, from[j*l.bRow+k:])
				case packed != nil:
					part.bRow = part.cols
					pack(packed, from[k*l.bRow+j:], part.inner, part.cols, l.bRow)
				default:
					strip = from[k*l.bRow+j:]
				}

				to, left := c[first*l.cStep+j:], a[first*l.aStep+k*l.aCol:]
				if lower {
					part.stairs(to, left, strip, j)
				} else {
					panel(&part, to, left, strip)
				}
			}
			k += part.inner
		}
	}
}

// share is how much of what is left to take next: most, unless that leaves a sliver.
func share(left, most, multiple int) int {
	switch {
	case left <= most:
		return left
	case left < 2*most:
		return ((left+1)/2 + multiple - 1) &^ (multiple - 1)
	}
	return most
}

// turn transposes the strip of each B that part needs.
func (l *layout) turn(part *layout, dst, b []float64) {
	switch {
	case l.bStep == 0:
		transpose(dst, b, 1, part.cols, part.inner, part.bRow, l.bRow)
	case part.cols == l.cols && part.inner == l.inner:
		transpose(dst, b, part.n, part.cols, part.inner, part.bRow, l.bRow)
	default:
		for i := range part.n {
			transpose(dst[i*part.bStep:], b[i*l.bStep:], 1, part.cols, part.inner, part.bRow, l.bRow)
		}
	}
}

// stairs computes a strip from the row where it meets the diagonal down, widening as it goes.
func (l *layout) stairs(c, a, b []float64, diagonal int) {
	t, part := &tiling[path], *l
	for top, cols := diagonal, t.stair; top < l.rows; cols += t.lanes {
		part.cols, part.rows = cols, diagonal+cols-top
		if cols >= l.cols {
			part.cols, part.rows = l.cols, l.rows-top
		}
		panel(&part, c[top*l.cRow:], a[top*l.aRow:], b)
		top += part.rows
	}
}

func packGo(dst, x []float64, rows, cols, stride int) {
	for i := range rows {
		copy(dst[i*cols:], x[i*stride:][:cols])
	}
}
