package kernel

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// byDefinition adds the products to c.
func (p *Product) byDefinition(c, a, b []float64) {
	m := p.Rows
	n := p.Cols
	k := p.Inner
	ai := k
	ak := 1
	bk := n
	bj := 1
	if p.TransA {
		ai, ak = 1, m
	}
	if p.TransB {
		bk, bj = 1, k
	}
	for t := range p.N {
		c := c[t*step(p.SharedC, m*n):]
		a := a[t*step(p.SharedA, m*k):]
		b := b[t*step(p.SharedB, k*n):]
		for i := range m {
			for j := range n {
				sum := 0.0
				for l := range k {
					sum += a[i*ai+l*ak] * b[l*bk+j*bj]
				}
				c[i*n+j] += sum
			}
		}
	}
	if p.Symmetric {
		mirrorGo(c, p.count(p.SharedC), m)
	}
}

func checkProduct(t *testing.T, r *rand.Rand, n, rows, cols, inner, options int) {
	t.Helper()
	set := func(bit int) bool { return options>>bit&1 == 1 }
	p := Product{n, rows, cols, inner, set(0), set(1), set(2), set(3), set(4), set(5), set(6) && rows == cols, false}
	a, b := normal(r, p.count(p.SharedA)*rows*inner), normal(r, p.count(p.SharedB)*inner*cols)
	got := junk(t, p.count(p.SharedC)*rows*cols)
	want := make([]float64, len(got))
	if p.Add {
		want = normal(r, len(got))
		copy(got, want)
	}
	p.byDefinition(want, a, b)
	p.Mul(got, a, b)
	near(t, want, got, 16*epsilon*float64(n*inner+1), p)
}

func TestProductsMatchTheirDefinition(t *testing.T) {
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		for options := range 128 {
			for _, d := range sizes(9, 0, 13, 19) {
				checkProduct(t, r, r.IntN(5), d, d, d, options)
			}
			checkProduct(t, r, r.IntN(4), 1, 1, r.IntN(40), options)
			checkProduct(t, r, 37, 2, 2, 2, options)
			checkProduct(t, r, 90, 5, 5, 5, options)
			checkProduct(t, r, 3, 3, 3, 300, options)
			checkProduct(t, r, 9, 35, 35, 4, options)
			for range 4 {
				checkProduct(t, r, 1+r.IntN(3), r.IntN(30), r.IntN(70), r.IntN(20), options)
			}
		}
		for _, d := range sizes(70, 97, 131) {
			checkProduct(t, r, 2, d, d, d, r.IntN(64))
			checkProduct(t, r, 2, d, d, d, 64+r.IntN(64))
		}
		for _, options := range []int{0, 8, 16, 9, 64 + 8, 64 + 16 + 32} {
			checkProduct(t, r, 2, 40, 40, 600, options)
			checkProduct(t, r, 1, 500, 96, 40, options)
		}
	})
}

func TestTransposeAndSymmetrize(t *testing.T) {
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		const n = 3
		for _, rows := range sizes(20, 33, 64) {
			for _, cols := range sizes(20, 33, 64) {
				x, turned := normal(r, n*rows*cols), junk(t, n*rows*cols)
				want, mean := slices.Clone(x), slices.Clone(x)
				for at, v := range x {
					to := at - at%(rows*cols) + at%cols*rows + at/cols%rows
					want[to], mean[to] = v, (v+x[to])/2
				}
				Transpose(turned, x, n, rows, cols)
				near(t, want, turned, 0, rows, cols)
				if rows == cols {
					Symmetrize(turned, x, n, rows)
					Symmetrize(x, x, n, rows)
					near(t, mean, turned, 0, rows)
					near(t, mean, x, 0, rows)
				}
			}
		}
	})
}

func TestShortSlicesPanic(t *testing.T) {
	long, short := make([]float64, 9), make([]float64, 8, 9)
	p := Product{N: 1, Rows: 3, Cols: 3, Inner: 3}
	for name, call := range map[string]func(){
		"mul c":     func() { p.Mul(short, long, long) },
		"mul a":     func() { p.Mul(long, short, long) },
		"mul b":     func() { p.Mul(long, long, short) },
		"add":       func() { Add(long, long, short) },
		"exp":       func() { Exp(short, long) },
		"dot":       func() { Dot(long, short) },
		"transpose": func() { Transpose(short, long, 1, 3, 3) },
		"expm":      func() { Expm(short, long, 1, 3) },
	} {
		require.Panics(t, call, name)
	}
}
