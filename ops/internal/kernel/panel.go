package kernel

import "runtime"

// panelGo computes products that are at most one strip wide. Each entry is summed in order from
// zero, and only then added to C.
func panelGo(p *layout, c, a, b []float64) {
	for t := range p.n {
		c, a, b := c[t*p.cStep:], a[t*p.aStep:], b[t*p.bStep:]
		for i := 0; i < p.rows; i += 2 {
			next := min(i+1, p.rows-1) // an odd last row is its own partner
			upper, lower := c[i*p.cRow:][:p.cols], c[next*p.cRow:][:p.cols]
			j := 0
			for ; j+4 <= p.cols; j += 4 {
				p.tile((*[4]float64)(upper[j:]), (*[4]float64)(lower[j:]), a[i*p.aRow:], b[j:], (next-i)*p.aRow)
			}
			for ; j < p.cols; j++ {
				var u, v float64
				for k := range p.inner {
					y := b[k*p.bRow+j]
					u += a[i*p.aRow+k*p.aCol] * y
					v += a[next*p.aRow+k*p.aCol] * y
				}
				if p.add {
					u, v = u+upper[j], v+lower[j]
				}
				upper[j], lower[j] = u, v
			}
		}
	}
}

// tile computes four entries in each of two rows, whose rows of A are below apart.
func (p *layout) tile(upper, lower *[4]float64, a, b []float64, below int) {
	var u0, u1, u2, u3, v0, v1, v2, v3 float64
	aCol, bRow := p.aCol, p.bRow
	for i, k, end := 0, 0, p.inner*bRow; k < end; i, k = i+aCol, k+bRow {
		row, x, y := b[k:k+4:k+4], a[i], a[i+below]
		u0, v0 = u0+x*row[0], v0+y*row[0]
		u1, v1 = u1+x*row[1], v1+y*row[1]
		u2, v2 = u2+x*row[2], v2+y*row[2]
		u3, v3 = u3+x*row[3], v3+y*row[3]
	}
	if p.add {
		u0, u1, u2, u3 = u0+upper[0], u1+upper[1], u2+upper[2], u3+upper[3]
		v0, v1, v2, v3 = v0+lower[0], v1+lower[1], v2+lower[2], v3+lower[3]
	}
	upper[0], upper[1], upper[2], upper[3] = u0, u1, u2, u3
	lower[0], lower[1], lower[2], lower[3] = v0, v1, v2, v3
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
