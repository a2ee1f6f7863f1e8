package kernel

import (
	"math"

	"github.com/spdopt/spdopt/internal/work"
)

const (
	scalarLimit = 20 // up to this size, rows are too short for vectors to pay
	factorRows  = 6  // rows that take what they need of all earlier rows in one product
	largeRows   = 96 // likewise, and before those, in a large matrix
)

// Cholesky sets each of the n d×d matrices of dst to the lower triangular L with a = L Lᵀ, reading the
// lower triangle of a. The two may be the same slice. A matrix that is not positive definite gets NaN
// throughout; the result is the index of the first such, or −1.
func Cholesky(dst, a []float64, n, d int) (failed int) {
	size := d * d
	need(n*size, dst, a)
	var upper []float64
	if d > scalarLimit {
		s := work.Borrow()
		defer s.Release()
		upper = s.Floats(size)
	}

	failed = -1
	for t := n - 1; t >= 0; t-- {
		l, x := dst[t*size:][:size], a[t*size:][:size]
		if upper == nil && !choleskySmall(l, x, d) || upper != nil && !choleskyRows(l, x, upper, d) {
			fill(l, math.NaN())
			failed = t
		}
	}
	return failed
}

func isPivot(x float64) bool { return x > 0 && x <= math.MaxFloat64 }

// choleskySmall goes column by column, so that the sums and divisions of one do not wait for each other.
func choleskySmall(l, a []float64, d int) bool {
	for j := range d {
		top, pivot := l[j*d:][:j], a[j*d+j]
		for _, v := range top {
			pivot -= v * v
		}
		if !isPivot(pivot) {
			return false
		}

		root := math.Sqrt(pivot)
		l[j*d+j] = root
		for i := j + 1; i < d; i++ {
			sum := a[i*d+j]
			for k, v := range l[i*d:][:len(top)] {
				sum -= v * top[k]
			}
			l[i*d+j], l[j*d+i] = sum/root, 0
		}
	}
	return true
}

// catchUp has row i of d take what it needs of all earlier rows. A call of take gives some rows, from i on, what
// they need of those from a first one up to i.
func catchUp(i, d int, take func(i, rows, first int)) {
	first := 0
	if d > largeSize {
		first = i - i%largeRows
		if first == i {
			take(i, min(largeRows, d-i), 0)
		}
	}
	if i%factorRows == 0 {
		take(i, min(factorRows, d-i), first)
	}
	take(i, 1, i-i%factorRows)
}

// choleskyRows builds u = Lᵀ row by row. Rows still to come are held negated, as products only add.
func choleskyRows(l, a, u []float64, d int) bool {
	transpose(u, a, 1, d, d, d, d)
	Scale(u, -1, u)
	eliminate := func(i, rows, from int) {
		if i > from {
			p := layout{n: 1, rows: rows, cols: d - i, inner: i - from, cRow: d, aRow: 1, aCol: d, bRow: d, add: true}
			p.mul(u[i*d+i:], u[from*d+i:], u[from*d+i:])
		}
	}

	for i := range d {
		catchUp(i, d, eliminate)
		row := u[i*d+i : (i+1)*d]
		if !isPivot(-row[0]) {
			return false
		}

		root := math.Sqrt(-row[0])
		Scale(row, -1/root, row)
		row[0] = root
		clear(u[i*d:][:i])
	}
	transpose(l, u, 1, d, d, d, d)
	return true
}

// InvertLower sets dst, which is other memory, to the inverses of the n lower triangular d×d matrices l.
func InvertLower(dst, l []float64, n, d int) {
	size := d * d
	need(n*size, dst, l)
	clear(dst[:n*size])
	for t := range n {
		if w, x := dst[t*size:][:size], l[t*size:][:size]; d <= scalarLimit {
			invertSmall(w, x, d)
		} else {
			invertRows(w, x, d)
		}
	}
}

func invertSmall(w, l []float64, d int) {
	for i := range d {
		row, inverse := l[i*d:][:i], 1/l[i*d+i]
		for j := range row {
			sum := 0.0
			for k := j; k < len(row); k++ {
				sum -= row[k] * w[k*d+j]
			}
			w[i*d+j] = sum * inverse
		}
		w[i*d+i] = inverse
	}
}

func invertRows(w, l []float64, d int) {
	substitute := func(i, rows, from int) {
		if i > from {
			p := layout{n: 1, rows: rows, cols: i, inner: i - from, cRow: d, aRow: d, aCol: 1, bRow: d, add: true}
			p.mul(w[i*d:], l[i*d+from:], w[from*d:])
		}
	}

	for i := range d {
		catchUp(i, d, substitute)
		inverse := 1 / l[i*d+i]
		Scale(w[i*d:][:i], -inverse, w[i*d:])
		w[i*d+i] = inverse
	}
}
