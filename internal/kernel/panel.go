package kernel

import "runtime"

// panelGo computes products that are at most one strip wide. Each entry is summed in order from
// zero, and only then added to C.
func panelGo[T float](p *layout, c, a, b []T) {
	for t := range p.n {
		c := c[t*p.cStep:]
		a, b := a[t*p.aStep:], b[t*p.bStep:]

		// A tile is 3×2, the most that amd64's registers hold. At an edge it repeats a row or column.
		for i0 := 0; i0 < p.rows; i0 += 3 {
			i1, i2 := min(i0+1, p.rows-1), min(i0+2, p.rows-1)
			a2 := a[i2*p.aRow:][:(p.inner-1)*p.aCol+1]
			a0, a1 := a[i0*p.aRow:][:len(a2)], a[i1*p.aRow:][:len(a2)]
			c0 := c[i0*p.cRow:][:p.cols]
			c1 := c[i1*p.cRow:][:p.cols]
			c2 := c[i2*p.cRow:][:p.cols]

			for j0 := 0; j0 < p.cols; j0 += 2 {
				j1 := min(j0+1, p.cols-1)
				u0, v0, u1, v1, u2, v2 := tile(a0, a1, a2, b[j0:], b[j1:], uint(p.aCol), uint(p.bRow))
				if p.add {
					u0, v0 = u0+c0[j0], v0+c0[j1]
					u1, v1 = u1+c1[j0], v1+c1[j1]
					u2, v2 = u2+c2[j0], v2+c2[j1]
				}
				c0[j0], c0[j1] = u0, v0
				c1[j0], c1[j1] = u1, v1
				c2[j0], c2[j1] = u2, v2
			}
		}
	}
}

// tile multiplies three rows of A by two columns of B.
func tile[T float](a0, a1, a2, b0, b1 []T, aCol, bRow uint) (u0, v0, u1, v1, u2, v2 T) {
	a1, a2 = a1[:len(a0)], a2[:len(a0)]
	b0 = b0[:len(b1)]
	for i, k := uint(0), uint(0); i < uint(len(a0)); i, k = i+aCol, k+bRow {
		u, v := b0[k], b1[k]
		u0, v0 = u0+a0[i]*u, v0+a0[i]*v
		u1, v1 = u1+a1[i]*u, v1+a1[i]*v
		u2, v2 = u2+a2[i]*u, v2+a2[i]*v
	}
	return u0, v0, u1, v1, u2, v2
}

func mul2x2Go(p *Product, c, a, b []float64) {
	aStep, bStep := step(p.SharedA, 4), step(p.SharedB, 4)
	cStep := step(p.SharedC, 4)
	if !p.Add {
		clear(c[:4*p.count(p.SharedC)])
	}

	for t := range p.N {
		x, y := (*[4]float64)(a[t*aStep:]), (*[4]float64)(b[t*bStep:])
		x1, x2 := x[1], x[2]
		y1, y2 := y[1], y[2]
		if p.TransA {
			x1, x2 = x2, x1
		}
		if p.TransB {
			y1, y2 = y2, y1
		}

		z := (*[4]float64)(c[t*cStep:])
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
