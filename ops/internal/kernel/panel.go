package kernel

import (
	"runtime"
	"unsafe"
)

// panelGo computes products that are at most one strip wide. Each entry is summed from zero, and only then added to C.
func panelGo[T float](p *layout, c, a, b []T) {
	for t := range p.n {
		b := b[t*p.bStep:][:(p.inner-1)*p.bRow+p.cols]
		for i := range p.rows {
			a, c := a[t*p.aStep+i*p.aRow:][:(p.inner-1)*p.aCol+1], c[t*p.cStep+i*p.cRow:][:p.cols]
			if !p.add {
				clear(c)
			}
			for j := 0; j < len(c); j += 4 {
				if len(c) < 4 {
					narrowRow(c, a, b, p.aCol, p.bRow)
					break
				}
				first := min(j, len(c)-4) // the last four may overlap those before
				var sums [4]T
				sums[0], sums[1], sums[2], sums[3] = fourSums(&a[0], &b[first], p.inner, p.aCol, p.bRow)
				for k := j; k < first+4; k++ {
					c[k] += sums[k-first]
				}
			}
		}
	}
}

func narrowRow[T float](c, a, b []T, aCol, bRow int) {
	for j := range c {
		var sum T
		for i, k := 0, j; i < len(a); i, k = i+aCol, k+bRow {
			sum += a[i] * b[k]
		}
		c[j] += sum
	}
}

// fourSums multiplies a row of A by four columns of B, four terms at a time: the block that Go's compiler keeps in
// registers best. Its caller has checked the bounds.
func fourSums[T float](a, b *T, inner, aCol, bRow int) (s0, s1, s2, s3 T) {
	size := int(unsafe.Sizeof(*a))
	aCol, bRow = size*aCol, size*bRow
	left := func(i int) T { return *(*T)(unsafe.Add(unsafe.Pointer(a), i)) }
	right := func(k int) *[4]T { return (*[4]T)(unsafe.Add(unsafe.Pointer(b), k)) }
	i, k := 0, 0
	for ; inner >= 4; inner, i, k = inner-4, i+4*aCol, k+4*bRow {
		w, x, y, z := left(i), left(i+aCol), left(i+2*aCol), left(i+3*aCol)
		p, q, r, s := right(k), right(k+bRow), right(k+2*bRow), right(k+3*bRow)
		s0 += w*p[0] + x*q[0] + y*r[0] + z*s[0]
		s1 += w*p[1] + x*q[1] + y*r[1] + z*s[1]
		s2 += w*p[2] + x*q[2] + y*r[2] + z*s[2]
		s3 += w*p[3] + x*q[3] + y*r[3] + z*s[3]
	}
	for ; inner > 0; inner, i, k = inner-1, i+aCol, k+bRow {
		w, p := left(i), right(k)
		s0, s1, s2, s3 = s0+w*p[0], s1+w*p[1], s2+w*p[2], s3+w*p[3]
	}
	return s0, s1, s2, s3
}

func mul2x2Go(p *Product, c, a, b []float64) {
	aStep, bStep, cStep := step(p.SharedA, 4), step(p.SharedB, 4), step(p.SharedC, 4)
	if !p.Add {
		clear(c[:4*p.count(p.SharedC)])
	}
	for t := range p.N {
		x, y, z := (*[4]float64)(a[t*aStep:]), (*[4]float64)(b[t*bStep:]), (*[4]float64)(c[t*cStep:])
		x1, x2, y1, y2 := x[1], x[2], y[1], y[2]
		if p.TransA {
			x1, x2 = x2, x1
		}
		if p.TransB {
			y1, y2 = y2, y1
		}
		z[0] += x[0]*y[0] + x1*y2
		z[1] += x[0]*y1 + x1*y[3]
		z[2] += x2*y[0] + x[3]*y2
		z[3] += x2*y1 + x[3]*y[3]
	}
	for i := 0; p.Symmetric && i < p.count(p.SharedC); i++ {
		c[4*i+1] = c[4*i+2]
	}
}

// peakGo does nothing but twelve multiply-adds a round, as a yardstick for the benchmarks.
func peakGo(rounds int) {
	x := float64(rounds)
	a, b, c, d, e, f := x+1, x+2, x+3, x+4, x+5, x+6
	g, h, i, j, k, l := x+7, x+8, x+9, x+10, x+11, x+12
	x = 1 / x
	for range rounds {
		a, b, c, d, e, f = a*x+x, b*x+x, c*x+x, d*x+x, e*x+x, f*x+x
		g, h, i, j, k, l = g*x+x, h*x+x, i*x+x, j*x+x, k*x+x, l*x+x
	}
	runtime.KeepAlive(a + b + c + d + e + f + g + h + i + j + k + l)
}
