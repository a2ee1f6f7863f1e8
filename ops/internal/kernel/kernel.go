// Package kernel holds the arithmetic that the rest of the library spends its time in.
package kernel

import (
	"math"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/lapack"
	"gonum.org/v1/gonum/lapack/gonum"
)

// Paths lists the implementations this processor can run, widest first.
func Paths() []string { return []string{"go"} }

// Path names the implementation in use.
func Path() string { return "go" }

// Use switches to one of Paths until restore is called. It is for tests.
func Use(path string) (restore func()) { return func() {} }

func apply(dst, x []float64, f func(float64) float64) {
	for i, v := range x {
		dst[i] = f(v)
	}
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

// Sigmoid sets dst to 1/(1+exp(-x)).
func Sigmoid(dst, x []float64) { apply(dst, x, sigmoid) }

// Tanh sets dst to tanh(x).
func Tanh(dst, x []float64) { apply(dst, x, math.Tanh) }

// Exp sets dst to exp(x).
func Exp(dst, x []float64) { apply(dst, x, math.Exp) }

// Log sets dst to log(x).
func Log(dst, x []float64) { apply(dst, x, math.Log) }

// Add sets dst to a + b.
func Add(dst, a, b []float64) {
	for i := range dst {
		dst[i] = a[i] + b[i]
	}
}

// Hadamard sets dst to the elementwise product of a and b.
func Hadamard(dst, a, b []float64) {
	for i := range dst {
		dst[i] = a[i] * b[i]
	}
}

// Scale sets dst to alpha x.
func Scale(dst []float64, alpha float64, x []float64) {
	for i := range dst {
		dst[i] = alpha * x[i]
	}
}

// Axpy adds alpha x to dst.
func Axpy(dst []float64, alpha float64, x []float64) {
	for i := range dst {
		dst[i] += alpha * x[i]
	}
}

// Dot returns the inner product of a and b.
func Dot(a, b []float64) (sum float64) {
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}

// ScaleEach multiplies block i of x by factors[i].
func ScaleEach(dst, factors, x []float64) {
	for i, f := range factors {
		n := len(x) / len(factors)
		Scale(dst[i*n:][:n], f, x[i*n:][:n])
	}
}

// DotEach sets dst[i] to the inner product of block i of a and of b.
func DotEach(dst, a, b []float64) {
	for i := range dst {
		n := len(a) / len(dst)
		dst[i] = Dot(a[i*n:][:n], b[i*n:][:n])
	}
}

// LSTM is the elementwise part of a cell.
func LSTM(gates, c, h, tanhC, zx, zh, cPrev []float64) {
	n := len(c)
	Add(gates, zx, zh)
	Sigmoid(gates[:3*n], gates[:3*n])
	Tanh(gates[3*n:], gates[3*n:])
	for j := range c {
		c[j] = gates[j]*cPrev[j] + gates[n+j]*gates[3*n+j]
		tanhC[j] = math.Tanh(c[j])
		h[j] = gates[2*n+j] * tanhC[j]
	}
}

// LSTMBackward is the backward pass of LSTM; dc or dh may be nil for zero.
func LSTMBackward(dz, dcPrev, dc, dh, gates, tanhC, cPrev []float64) {
	n := len(cPrev)
	for j, t := range tanhC {
		f, i, o, u := gates[j], gates[n+j], gates[2*n+j], gates[3*n+j]
		var gc, gh float64
		if dc != nil {
			gc = dc[j]
		}
		if dh != nil {
			gh = dh[j]
		}
		gc += gh * o * (1 - t*t)
		dz[j] = gc * cPrev[j] * f * (1 - f)
		dz[n+j] = gc * u * i * (1 - i)
		dz[2*n+j] = gh * t * o * (1 - o)
		dz[3*n+j] = gc * i * (1 - u*u)
		dcPrev[j] = gc * f
	}
}

// Transpose transposes each of the n rows×cols matrices of x.
func Transpose(dst, x []float64, n, rows, cols int) {
	for o := 0; o < n*rows*cols; o += rows * cols {
		for i := range rows {
			for j := range cols {
				dst[o+j*rows+i] = x[o+i*cols+j]
			}
		}
	}
}

// Product describes N matrix products.
type Product struct {
	N, Rows, Cols, Inner      int
	SharedC, SharedA, SharedB bool
	TransA, TransB            bool
	Add, Symmetric            bool
}

// Mul computes the products.
func (p *Product) Mul(c, a, b []float64) {
	m, n, k := p.Rows, p.Cols, p.Inner
	if !p.Add {
		clear(c)
	}
	ai, ak, bk, bj := k, 1, n, 1
	if p.TransA {
		ai, ak = 1, m
	}
	if p.TransB {
		bk, bj = 1, k
	}
	at := func(x []float64, shared bool, i int) []float64 {
		if shared {
			return x
		}
		return x[i:]
	}
	for t := range p.N {
		c, a, b := at(c, p.SharedC, t*m*n), at(a, p.SharedA, t*m*k), at(b, p.SharedB, t*k*n)
		for i := range m {
			row := c[i*n:][:n]
			for l := range k {
				f := a[i*ai+l*ak]
				for j := range row {
					row[j] += f * b[l*bk+j*bj]
				}
			}
		}
		if p.Symmetric {
			for i := range m {
				for j := range i {
					c[j*n+i] = c[i*n+j]
				}
			}
		}
	}
}

func expm(dst, x []float64, d int) {
	norm := math.Sqrt(Dot(x, x))
	squarings := 0
	for ; norm > 0.5 && squarings < 1100; norm /= 2 {
		squarings++
	}
	p := Product{N: 1, Rows: d, Cols: d, Inner: d}
	tmp := make([]float64, d*d)
	clear(dst)
	for k := 17; k > 0; k-- {
		p.Mul(tmp, x, dst)
		Scale(dst, math.Ldexp(1/float64(k), -squarings), tmp)
		for i := range d {
			dst[i*d+i]++
		}
	}
	for range squarings {
		p.Mul(tmp, dst, dst)
		copy(dst, tmp)
	}
}

// Expm sets dst to the exponentials of the n symmetric d×d matrices of x.
func Expm(dst, x []float64, n, d int) {
	for t := range n {
		o := dst[t*d*d:][:d*d]
		expm(o, x[t*d*d:][:d*d], d)
		for i := range d {
			for j := range i {
				o[j*d+i] = o[i*d+j]
			}
		}
	}
}

// ExpmDerivative sets dst to the Fréchet derivative of expm at symmetric x in the symmetric direction e.
func ExpmDerivative(dst, x, e []float64, n, d int) {
	block, out := make([]float64, 4*d*d), make([]float64, 4*d*d)
	for t := range n {
		o := t * d * d
		scale := 1 + math.Sqrt(Dot(e[o:][:d*d], e[o:][:d*d]))
		for i := range d {
			copy(block[i*2*d:], x[o+i*d:][:d])
			Scale(block[i*2*d+d:][:d], 1/scale, e[o+i*d:][:d])
			copy(block[(i+d)*2*d+d:], x[o+i*d:][:d])
		}
		expm(out, block, 2*d)
		for i := range d {
			for j := range i + 1 {
				dst[o+i*d+j] = scale * out[i*2*d+d+j]
				dst[o+j*d+i] = dst[o+i*d+j]
			}
		}
	}
}

// SymEig decomposes n symmetric matrices; a failed one gets NaN.
func SymEig(values, vectors, a []float64, n, d int) {
	v, work := make([]float64, d*d), make([]float64, 40*d)
	for t := range n {
		copy(v, a[t*d*d:])
		w := values[t*d:][:d]
		finite := true
		for _, x := range v {
			finite = finite && x-x == 0
		}
		if !finite || !(gonum.Implementation{}).Dsyev(lapack.EVCompute, blas.Lower, d, v, d, w, work, len(work)) {
			Scale(w, math.NaN(), w)
			Scale(v, math.NaN(), v)
		}
		if vectors != nil {
			Transpose(vectors[t*d*d:], v, 1, d, d)
		}
	}
}
