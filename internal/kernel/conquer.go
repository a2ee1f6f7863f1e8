package kernel

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/spdopt/spdopt/internal/work"
)

const leafSize = 32

// A conquest diagonalizes a tridiagonal matrix by Cuppen's method: it solves the two halves, and then joins them.
type conquest struct {
	ctx           context.Context
	values, off   []float64 // the diagonal becomes the eigenvalues, in no order
	z             []float64 // their vectors as rows; nil if those are not wanted
	spare, mixing []float64 // of the size of z; a block uses its own rows
	stride        int
}

func ascending(values []float64) []int {
	order := make([]int, len(values))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(values[a], values[b]) })
	return order
}

// solve reports whether it has diagonalized the block of some rows.
func (t *conquest) solve(from, to, leaf int) bool {
	if to-from <= leaf {
		return t.leaf(from, to)
	}

	middle := (from + to) / 2
	t.values[middle-1] -= math.Abs(t.off[middle-1])
	t.values[middle] -= math.Abs(t.off[middle-1])
	ends, solved := [3]int{from, middle, to}, [2]bool{}
	together(2, func(i int) { solved[i] = t.solve(ends[i], ends[i+1], leaf) })
	if !solved[0] || !solved[1] || t.ctx.Err() != nil {
		return false
	}
	t.join(from, middle, to)
	return true
}

func (t *conquest) leaf(from, to int) bool {
	s := work.Borrow()
	defer s.Release()

	n := to - from
	rows := newBands(s, n)
	clear(rows)
	for i := range rows {
		rows[i].d[0] = t.values[from+i]
		if i < n-1 {
			rows[i].e[0] = t.off[from+i]
		}
	}

	matrix, stride := []reduced{{}}, paddedStride(n)
	if t.z != nil {
		matrix[0].z = s.Floats(n * stride)
		clear(matrix[0].z)
		for i := range n {
			matrix[0].z[i*stride+i] = 1
		}
	}

	diagonalize(t.ctx, matrix, rows, stride)
	for i := range rows {
		t.values[from+i] = rows[i].d[0]
		if t.z != nil {
			copy(t.z[(from+i)*t.stride+from:][:n], matrix[0].z[i*stride:])
		}
	}
	return !matrix[0].failed
}

// A part is an eigenpair of one half, or a mixture of two.
type part struct {
	row           int
	value, weight float64
	side          int // where its vector is not zero: -1 on the left, 1 on the right, 0 on both
}

// join solves the halves' eigenvalues plus a matrix of rank one, and mixes their vectors by the result.
func (t *conquest) join(from, middle, to int) {
	n, left := to-from, middle-from
	stride, coupling := t.stride, t.off[middle-1]
	z, values := t.z[from*stride+from:], t.values[from:to]

	// The weights are the last entries of the left half's vectors, and the first of the right half's.
	parts := make([]part, n)
	for i, row := range ascending(values) {
		parts[i] = part{row: row, value: values[row]}
		if row < left {
			parts[i].weight, parts[i].side = z[row*stride+left-1]/math.Sqrt2, -1
		} else {
			parts[i].weight, parts[i].side = z[row*stride+left]*math.Copysign(1/math.Sqrt2, coupling), 1
		}
	}

	rho := 2 * math.Abs(coupling)
	parts = deflate(parts, rho, values, func(i int) []float64 { return z[i*stride:][:n] })
	if len(parts) == 0 {
		return
	}

	roots := solveSecular(parts, rho)
	slices.SortStableFunc(parts, func(a, b part) int { return a.side - b.side })
	t.mix(from, middle, to, parts, roots)
	for j, p := range parts {
		values[p.row] = roots[j].origin + roots[j].shift
	}
}

// mix puts the new vectors in the parts' rows. That of a root is Σ weight/(value − root) times each part's vector, made
// a unit long. The parts are in order of side, so each half of the result needs only a range of them.
func (t *conquest) mix(from, middle, to int, parts []part, roots []root) {
	n, left := to-from, middle-from
	k, stride := len(parts), t.stride
	z := t.z[from*stride+from:]
	old, mixing := t.spare[from*stride:], t.mixing[from*stride:]

	poles, weights := make([]float64, k), make([]float64, k)
	var onSide [3]int // how many parts lie on the left, on both sides, and on the right
	for i, p := range parts {
		poles[i], weights[i] = p.value, p.weight
		onSide[p.side+1]++
		copy(old[i*stride:][:n], z[p.row*stride:])
	}
	spans(k, rootsPerJob, func(first, last int) {
		for j := first; j < last; j++ {
			row := mixing[j*stride:][:k]
			quotients(row, weights, poles, roots[j].origin, roots[j].shift)
			Scale(row, 1/math.Sqrt(Dot(row, row)), row)
		}
	})

	s := work.Borrow()
	defer s.Release()
	mixed := s.Floats(k * (n | 8))
	for _, half := range [2]struct{ col, cols, part, parts int }{
		{0, left, 0, k - onSide[2]},
		{left, n - left, onSide[0], k - onSide[0]},
	} {
		if half.parts == 0 {
			continue
		}
		l := layout{n: 1, rows: k, cols: half.cols, inner: half.parts, cRow: n | 8, aRow: stride, aCol: 1, bRow: stride}
		l.mul(mixed[half.col:], mixing[half.part:], old[half.part*stride+half.col:])
		for j, p := range parts {
			copy(z[p.row*stride+half.col:][:half.cols], mixed[j*l.cRow+half.col:])
		}
	}
}

// deflate drops the parts that are eigenpairs already: those of no weight, and one of two with nearly the same value,
// once a rotation has given the other all their weight. The parts ascend, and the matrix has a norm of about 1 or more.
func deflate(parts []part, rho float64, values []float64, vector func(row int) []float64) []part {
	tolerance := 0x1p-50 * max(1, rho, -parts[0].value, parts[len(parts)-1].value)
	kept := parts[:0]
	for _, p := range parts {
		if rho*math.Abs(p.weight) <= tolerance {
			continue
		}
		if len(kept) == 0 {
			kept = append(kept, p)
			continue
		}

		last := kept[len(kept)-1]
		length, gap := math.Hypot(p.weight, last.weight), p.value-last.value
		c, s := p.weight/length, -last.weight/length
		if math.Abs(gap*c*s) <= tolerance {
			x, y := vector(last.row), vector(p.row)
			for i := range x {
				x[i], y[i] = c*x[i]+s*y[i], c*y[i]-s*x[i]
			}

			values[last.row] = last.value + s*s*gap
			p.value, p.weight = p.value-s*s*gap, length
			if p.side != last.side {
				p.side = 0
			}
			kept = kept[:len(kept)-1]
		}
		kept = append(kept, p)
	}
	return kept
}
