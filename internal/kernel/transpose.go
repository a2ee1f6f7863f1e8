package kernel

import "github.com/spdopt/spdopt/internal/work"

// Transpose transposes each of the n rows×cols matrices of x into dst, which is other memory.
func Transpose(dst, x []float64, n, rows, cols int) {
	need(n*rows*cols, dst, x)
	transpose(dst, x, n, rows, cols, rows, cols)
}

// transpose takes the distances between the rows of dst and of x.
func transpose(dst, x []float64, n, rows, cols, dstStride, stride int) {
	if rows < 4 || cols < 4 {
		transposeBlocksGo(dst, x, n, rows, cols, dstStride, stride)
		return
	}
	transposeBlocks(dst, x, n, rows, cols, dstStride, stride)
}

func transposeBlocksGo(dst, x []float64, n, rows, cols, dstStride, stride int) {
	for t := range n {
		for i := range rows {
			at := t*cols*dstStride + i
			for _, v := range x[(t*rows+i)*stride:][:cols] {
				dst[at] = v
				at += dstStride
			}
		}
	}
}

// mirrorGo copies the lower triangle of each of n matrices to the upper.
func mirrorGo(x []float64, n, d int) {
	for t := range n {
		m := x[t*d*d:][:d*d]
		for i := 1; i < d; i++ {
			for j, v := range m[i*d:][:i] {
				m[j*d+i] = v
			}
		}
	}
}

// Symmetrize sets each of the n d×d matrices of dst to (x + xᵀ)/2. The two may be the same slice.
func Symmetrize(dst, x []float64, n, d int) {
	size := d * d
	need(n*size, dst, x)
	if d == 2 {
		for i := 0; i < 4*n; i += 4 {
			to, m := (*[4]float64)(dst[i:]), (*[4]float64)(x[i:])
			mean := m[1]/2 + m[2]/2
			to[0], to[3] = m[0], m[3]
			to[1], to[2] = mean, mean
		}
		return
	}

	s := work.Borrow()
	step := min(n, chunk(size))
	turned := s.Floats(step * size)
	for from := 0; from < n; from += step {
		count := min(step, n-from)
		transpose(turned, x[from*size:], count, d, d, d, d)
		average(dst[from*size:][:count*size], x[from*size:], turned)
	}
	s.Release()
}

// averageGo halves first, so that the sum cannot overflow.
func averageGo(dst, a, b []float64) {
	a, b = a[:len(dst)], b[:len(dst)]
	for i := range dst {
		dst[i] = float64(a[i]/2) + float64(b[i]/2)
	}
}
