package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack/gonum"
	"gonum.org/v1/gonum/mat"
)

// race times a kernel on each path, and then its peer, on n items that take flops operations each.
func race(b *testing.B, name string, n, flops int, kernel, peer func()) {
	b.Helper()
	run := func(path string, f func()) {
		b.Run(name+"/"+path, func(b *testing.B) {
			for b.Loop() {
				f()
			}
			each := float64(b.Elapsed().Nanoseconds()) / float64(b.N*n)
			b.ReportMetric(each, "ns/item")
			if flops > 0 {
				b.ReportMetric(float64(flops)/each, "GFLOP/s")
			}
		})
	}
	for _, path := range Paths() {
		restore := Use(path)
		run(path, kernel)
		restore()
	}
	run("gonum", peer)
}

// BenchmarkPeak is the most arithmetic that one core can do on each path.
func BenchmarkPeak(b *testing.B) {
	for _, name := range Paths() {
		b.Run(name, func(b *testing.B) {
			defer Use(name)()
			const rounds = 10000
			for b.Loop() {
				peak(rounds)
			}
			lanes := [...]int{avx512: 8, avx2: 4, neon: 1, plain: 1}[path]
			b.ReportMetric(float64(2*12*lanes*rounds*b.N)/float64(b.Elapsed().Nanoseconds()), "GFLOP/s")
		})
	}
}

// A stack is n positive definite matrices of norm near 1, with room for results.
type stack struct {
	n, d   int
	x, dst []float64
}

// stacks runs body for each size, with as many matrices as make a small batch.
func stacks(sizes []int, body func(name string, s stack)) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, d := range sizes {
		s := stack{n: min(512, max(1, 12800/(d*d))), d: d}
		for range s.n {
			s.x = append(s.x, withSpectrum(orthogonal(r, d), normal(r, d), func(v float64) float64 {
				return logistic(v) / math.Sqrt(math.Sqrt(float64(d)))
			})...)
		}
		s.dst = make([]float64, len(s.x))
		body(fmt.Sprint(d), s)
	}
}

// each calls f with gonum's view of each matrix.
func (s stack) each(f func(dst, x *mat.Dense, sym *mat.SymDense)) func() {
	var calls []func()
	for i := range s.n {
		x := s.x[i*s.d*s.d:][:s.d*s.d]
		dst := mat.NewDense(s.d, s.d, s.dst[i*len(x):][:len(x)])
		dense := mat.NewDense(s.d, s.d, x)
		sym := mat.NewSymDense(s.d, x)
		calls = append(calls, func() { f(dst, dense, sym) })
	}
	return func() {
		for _, call := range calls {
			call()
		}
	}
}

var benchSizes = []int{2, 3, 5, 8, 12, 13, 22, 32, 64, 128, 256}

func BenchmarkMul(b *testing.B) {
	stacks(benchSizes, func(name string, s stack) {
		p := Product{N: s.n, Rows: s.d, Cols: s.d, Inner: s.d}
		race(b, name, s.n, 2*s.d*s.d*s.d, func() { p.Mul(s.dst, s.x, s.x) },
			s.each(func(dst, x *mat.Dense, _ *mat.SymDense) { dst.Mul(x, x) }))
	})
	r := rand.New(rand.NewPCG(1, 2))
	for _, p := range []Product{
		{Rows: 4000, Cols: 24, Inner: 24},
		{Rows: 24, Cols: 24, Inner: 4000, TransA: true},
		{Rows: 64, Cols: 96, Inner: 40},
	} {
		p.N = 1
		x := normal(r, p.Rows*p.Inner)
		y := normal(r, p.Inner*p.Cols)
		z := mat.NewDense(p.Rows, p.Cols, nil)
		left, right := mat.Matrix(mat.NewDense(p.Rows, p.Inner, x)), mat.NewDense(p.Inner, p.Cols, y)
		if p.TransA {
			left = mat.NewDense(p.Inner, p.Rows, x).T()
		}
		race(b, fmt.Sprintf("%dx%dx%d", p.Rows, p.Inner, p.Cols), 1, 2*p.Rows*p.Cols*p.Inner,
			func() { p.Mul(z.RawMatrix().Data, x, y) }, func() { z.Mul(left, right) })
	}
}

// BenchmarkGram, like BenchmarkCongruence, counts the operations of full products.
func BenchmarkGram(b *testing.B) {
	stacks(benchSizes, func(name string, s stack) {
		p, gram := Product{N: s.n, Rows: s.d, Cols: s.d, Inner: s.d, TransB: true,
			Symmetric: true}, mat.NewSymDense(s.d, nil)
		race(b, name, s.n, 2*s.d*s.d*s.d, func() { p.Mul(s.dst, s.x, s.x) },
			s.each(func(_, x *mat.Dense, _ *mat.SymDense) { gram.SymOuterK(1, x) }))
	})
}

func BenchmarkCongruence(b *testing.B) {
	stacks(benchSizes, func(name string, s stack) {
		p := Product{N: s.n, Rows: s.d, Cols: s.d, Inner: s.d, SharedA: true, TransA: true}
		w, half := mat.NewDense(s.d, s.d, s.x[:s.d*s.d]), mat.NewDense(s.d, s.d, nil)
		race(b, name, s.n, 4*s.d*s.d*s.d, func() { p.Congruence(s.dst, s.x, s.x) },
			s.each(func(dst, x *mat.Dense, _ *mat.SymDense) {
				half.Mul(x, w)
				dst.Mul(w.T(), half)
			}))
	})
}

func BenchmarkTranspose(b *testing.B) {
	stacks(benchSizes, func(name string, s stack) {
		race(b, name, s.n, 0, func() { Transpose(s.dst, s.x, s.n, s.d, s.d) },
			s.each(func(dst, x *mat.Dense, _ *mat.SymDense) { dst.Copy(x.T()) }))
	})
}

func BenchmarkExpm(b *testing.B) {
	stacks(benchSizes, func(name string, s stack) {
		race(b, name, s.n, 0, func() { Expm(s.dst, s.x, s.n, s.d) },
			s.each(func(dst, x *mat.Dense, _ *mat.SymDense) { dst.Exp(x) }))
	})
}

func BenchmarkSymEig(b *testing.B) {
	stacks(benchSizes, func(name string, s stack) {
		values := make([]float64, s.n*s.d)
		var eigen mat.EigenSym
		race(b, name, s.n, 0, func() { SymEig(values, s.dst, s.x, s.n, s.d) },
			s.each(func(_, _ *mat.Dense, x *mat.SymDense) { eigen.Factorize(x, true) }))
	})
}

func BenchmarkCholesky(b *testing.B) {
	stacks(benchSizes, func(name string, s stack) {
		race(b, name, s.n, s.d*s.d*s.d/3, func() { Cholesky(s.dst, s.x, s.n, s.d) },
			s.each(func(dst, x *mat.Dense, _ *mat.SymDense) {
				dst.Copy(x)
				gonum.Implementation{}.Dpotrf(blas.Upper, s.d, dst.RawMatrix().Data, s.d)
			}))
	})
}

func BenchmarkInvertLower(b *testing.B) {
	stacks(benchSizes, func(name string, s stack) {
		race(b, name, s.n, s.d*s.d*s.d/3, func() { InvertLower(s.dst, s.x, s.n, s.d) },
			s.each(func(dst, x *mat.Dense, _ *mat.SymDense) {
				dst.Copy(x)
				gonum.Implementation{}.Dtrtri(blas.Lower, blas.NonUnit, s.d, dst.RawMatrix().Data, s.d)
			}))
	})
}

// BenchmarkElementwise has the standard library as its peer where gonum has no such function.
func BenchmarkElementwise(b *testing.B) {
	const n = 1024
	r := rand.New(rand.NewPCG(1, 2))
	x := normal(r, n)
	y := normal(r, n)
	dst := make([]float64, n)
	Exp(y, y)
	apply := func(f func(float64) float64, x []float64) func() {
		return func() {
			for i, v := range x {
				dst[i] = f(v)
			}
		}
	}
	race(b, "exp", n, 0, func() { Exp(dst, x) }, apply(math.Exp, x))
	race(b, "log", n, 0, func() { Log(dst, y) }, apply(math.Log, y))
	race(b, "sigmoid", n, 0, func() { Sigmoid(dst, x) }, apply(logistic, x))
	race(b, "tanh", n, 0, func() { Tanh(dst, x) }, apply(math.Tanh, x))
	race(b, "add", n, 1, func() { Add(dst, x, y) }, func() { floats.AddTo(dst, x, y) })
	race(b, "dot", n, 2, func() { Dot(x, y) }, func() { floats.Dot(x, y) })
}
